// What is wrong now, each with the way to its fix.

import { may } from "../../lib/account.js";
import { get } from "../../lib/api.js";
import { keepCurrent } from "../../lib/bus.js";
import { h, redraw } from "../../lib/dom.js";
import { moment } from "../../lib/format.js";
import { href } from "../../lib/route.js";
import { spaced } from "../../lib/words.js";
import { badge, timeLabel } from "../../ui/controls.js";
import { paged } from "../../ui/paged.js";

/** The status filter that shows the deliveries which an alert is about. */
const SHOWN_BY = {
  missed: "unresolved",
  refused: "refused",
  down: "pending",
  backlog: "pending",
  failing: "pending",
  expiring: "pending",
};

/** @param {Record<string, any>} alert @returns {HTMLElement} */
function alertView({ kind, endpointId, since, text }) {
  const outcome = kind === "refused" ? "refused" : "dead";
  const link =
    endpointId &&
    may("read") &&
    h("a", { href: href({ endpoint: endpointId, show: SHOWN_BY[kind] }, {}) }, "Show them");
  return h(
    "div.callout",
    { "data-outcome": outcome },
    h(
      "div.row",
      null,
      badge(outcome, spaced(kind)),
      h("span.muted.grow", null, "since ", timeLabel(since, moment)),
      link,
    ),
    // A chat shows what is between backticks as code, and so does this page.
    h(
      "p",
      null,
      text.split("`").map((part, place) => (place % 2 ? h("code", null, part) : part)),
    ),
  );
}

/** @param {string | undefined} endpoint @param {AbortSignal} life @returns {HTMLElement} */
export function alertList(endpoint, life) {
  const root = h("div.alerts");
  keepCurrent({ topics: "endpoints", rest: 1000, interval: 5000, life }, async () => {
    const { alerts } = await get("alerts", { endpoint });
    redraw(root, alerts, () =>
      alerts.length
        ? paged(alerts.length, 5, (from, to) => alerts.slice(from, to).map(alertView))
        : h("p.callout", { "data-tone": "good" }, "No alert is firing."),
    );
  });
  return root;
}
