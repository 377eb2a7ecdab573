// The alerts, each with the way to its fix. Many of one kind share a card.
import { may } from "../../lib/account.js";
import { get } from "../../lib/api.js";
import { findDestination, findEndpoint } from "../../lib/catalog.js";
import { h, withCode } from "../../lib/dom.js";
import { moment } from "../../lib/format.js";
import { go, href } from "../../lib/route.js";
import { spaced } from "../../lib/words.js";
import { badge, button, timeLabel } from "../../ui/controls.js";
import { paged } from "../../ui/paged.js";
import { retryButton } from "./retry.js";

/** @typedef {Record<string, any>} Alert */
/** @typedef {import("../../lib/dom.js").Child} Child */

/** The status filter that shows the deliveries which an alert is about. */
const SHOWN_BY = { refused: "refused", down: "pending", backlog: "pending", failing: "pending", expiring: "pending" };
const SHOWN_OF_A_KIND = 3;

/** Opens a refused request, whose page says why. One that was signed is likely the real sender's. @param {string} endpoint */
async function findCause(endpoint) {
  const { deliveries } = await get(`endpoints/${endpoint}/deliveries`, { refused: true, limit: 200 });
  const signed = deliveries.find(({ verification }) => verification !== "missing_signature") ?? deliveries[0];
  go(href({ endpoint, show: "refused", delivery: signed?.id }, {}));
}

/** @param {Alert} alert @returns {Child} */
function fixes({ kind, endpointId, destinationId }) {
  const endpoint = findEndpoint(endpointId)?.id;
  if (!endpoint || !may("read")) return null;
  if (kind === "refused") return button("Find the cause", () => findCause(endpoint), { class: "primary" });
  const show = SHOWN_BY[kind];
  return [
    h(
      "a.button",
      { href: href({ endpoint, show, overview: show ? undefined : "1" }, {}) },
      show ? "Show them" : "Open",
    ),
    may("resend") && (kind === "down" || kind === "failing") && retryButton([destinationId]),
  ];
}

/** @param {Alert} alert @returns {HTMLElement} */
function alertRow(alert) {
  const error = findDestination(alert.endpointId, alert.destinationId)?.lastError;
  const words = h(
    "div",
    null,
    h("p", null, withCode(alert.text)),
    error && h("code", null, error),
    alert.since && h("p.muted", null, "Since ", timeLabel(alert.since, moment)),
  );
  return h("div.alert", null, words, h("div.row", null, fixes(alert)));
}

/** @param {Alert[]} alerts @returns {Child} */
export function alertCards(alerts) {
  return [...Map.groupBy(alerts, ({ kind }) => kind)].map(([kind, own]) => {
    const outcome = kind === "refused" ? "refused" : "dead";
    return h(
      "div.callout",
      { "data-outcome": outcome },
      h(
        "div.row",
        null,
        badge(outcome, spaced(kind)),
        own.length > 1 && h("span.muted", null, `in ${own.length.toLocaleString("en")} places`),
      ),
      paged(own.length, SHOWN_OF_A_KIND, (from, to) => own.slice(from, to).map(alertRow)),
    );
  });
}
