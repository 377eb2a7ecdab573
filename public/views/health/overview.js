// The health of one endpoint, or of all: what is wrong first, and then the figures.

import { on } from "../../lib/bus.js";
import { endpoints, findEndpoint } from "../../lib/catalog.js";
import { h, redraw, withCode } from "../../lib/dom.js";
import { short } from "../../lib/format.js";
import { href } from "../../lib/route.js";
import { awaitedSecret } from "../settings/awaited-secret.js";
import { catchUpWarnings } from "../settings/connect.js";

import { destinationsSection } from "./destinations.js";
import { statsSection } from "./stats.js";
import { trouble } from "./trouble.js";

/** @typedef {import("../../lib/dom.js").Child} Child */

const TILES = [
  { count: "delivered", label: "Delivered", outcome: "delivered" },
  { count: "pending", label: "Pending", outcome: "pending" },
  { count: "unresolved", label: "Dead letters", outcome: "dead" },
  { count: "refused", label: "Refused", outcome: "refused" },
];

/** @param {string | undefined} endpoint @param {number[]} totals One for each tile. @returns {Child} */
function tiles(endpoint, totals) {
  return TILES.map(({ count, label, outcome }, place) => {
    const attributes = { href: href({ endpoint, show: count }, {}), "data-outcome": totals[place] > 0 && outcome };
    return h("a.tile", attributes, h("strong", null, short(totals[place])), label);
  });
}

/** @param {string | undefined} id Absent for all endpoints. @param {AbortSignal} life @returns {Child} */
export function overview(id, life) {
  if (id && !findEndpoint(id)) return h("p.placeholder", null, "There is no such endpoint. It may have been deleted.");
  const [counts, warnings, secret, stats] = [h("div.tiles"), h("div"), h("div"), statsSection(id, life)];
  const draw = () => {
    const shown = endpoints.filter((endpoint) => !id || endpoint.id === id);
    const totals = TILES.map(({ count }) => shown.reduce((sum, { counts }) => sum + counts[count], 0));
    const texts = findEndpoint(id) ? [...findEndpoint(id).warnings, ...catchUpWarnings(findEndpoint(id))] : [];
    const { provider, awaitingSecret, canRevealSecret } = findEndpoint(id) ?? {};
    redraw(secret, [provider, awaitingSecret, canRevealSecret], () => provider && awaitedSecret(findEndpoint(id)));
    redraw(counts, totals, () => tiles(id, totals));
    redraw(warnings, texts, () =>
      texts.map((text) => h("p.callout", { "data-tone": "warn" }, h("span", null, withCode(text)))),
    );
  };
  on("endpoints", draw, life);
  draw();
  const { verdict, details } = trouble(id, life);
  return [verdict, counts, secret, details, warnings, id && destinationsSection(id, life), stats];
}
