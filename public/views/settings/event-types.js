// The event types that an endpoint has stored, each with its schema.
import { get, query } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { deliveries, moment } from "../../lib/format.js";
import { href } from "../../lib/route.js";
import { section } from "../../ui/controls.js";
import { paged } from "../../ui/paged.js";

/** @param {string} endpoint @returns {HTMLElement} */
export function eventTypesSection(endpoint) {
  const root = h("div");
  const row = ({ eventType, count, lastAt, sampleId }) =>
    h(
      "div.row",
      null,
      h("a", { href: href({ endpoint, eventType, delivery: sampleId }, {}) }, eventType.slice(0, 200)),
      h("span.muted.grow", null, `${deliveries(count)} · last ${moment(lastAt)}`),
      h(
        "a",
        { href: `api/endpoints/${endpoint}/schema${query({ eventType })}`, "aria-label": `Schema of ${eventType}` },
        "Schema",
      ),
    );
  const draw = ({ eventTypes: all }) =>
    fill(
      root,
      all.length > 0 &&
        section(
          "Event types",
          null,
          paged(all.length, 10, (from, to) => all.slice(from, to).map(row)),
        ),
    );
  get(`endpoints/${endpoint}/event-types`).then(draw, (error) => fill(root, h("p.error", null, error.message)));
  return root;
}
