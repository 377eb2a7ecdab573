// One row of the list.

import { findEndpoint } from "../../lib/catalog.js";
import { h, redraw } from "../../lib/dom.js";
import { brief, counted, duration } from "../../lib/format.js";
import { deliveryHref, href, route } from "../../lib/route.js";
import { isTitleUnverified, outcome, spaced, title } from "../../lib/words.js";
import { badge, timeLabel } from "../../ui/controls.js";
import { setTicks, ticked } from "./ticks.js";

/** @typedef {import("../../lib/api.js").Summary} Summary */

/** @param {Summary} delivery @returns {string} */
function remark(delivery) {
  const { reason, verification, attempts, replayOf, endpointId, recovered, edited } = delivery;
  const why = reason === "verification_failed" ? verification : reason !== "no_destination" && reason;
  const remarks = [
    isTitleUnverified(delivery) && "unverified",
    !route.endpoint && findEndpoint(endpointId)?.name,
    delivery.account,
    delivery.subject,
    recovered ? "recovered" : why && spaced(why),
    delivery.dismissed && "dismissed",
    delivery.fetched && "fetched",
    replayOf && (edited ? "edited" : "replay"),
    attempts > 1 && counted(attempts, "attempt"),
  ];
  return remarks.filter(Boolean).join(" · ");
}

/** @param {Summary} delivery @returns {string} */
const result = ({ statusCode, durationMs }) =>
  [statusCode, durationMs !== null && duration(durationMs)].filter(Boolean).join(" · ");

/** @param {Summary} delivery @returns {HTMLElement} */
function snippet({ match, matchText }) {
  const at = match.indexOf(matchText);
  // The start is cut short, so that a narrow list still shows the match.
  const before = at > 24 ? `…${match.slice(at - 24, at)}` : match.slice(0, at);
  return h("code.snippet", null, before, h("mark", null, matchText), match.slice(at + matchText.length));
}

/** @returns {HTMLElement} */
export const newRow = () => h("div.entry", null, h("label"), h("a.delivery"));

/** @param {HTMLElement} row @param {Summary} delivery */
export function drawRow(row, delivery) {
  const [label, link] = row.children;
  const { id, receivedAt, isGone, match } = delivery;
  const onchange = ({ target }) => setTicks([delivery], target.checked);
  redraw(label, id, () => h("input", { type: "checkbox", tabindex: -1, "aria-label": `Tick ${id}`, onchange }));
  label.firstChild.checked = ticked.has(id);
  link.dataset.id = id;
  link.href = route.compare === "pick" ? href({ compare: id }) : deliveryHref(id);
  link.ariaCurrent = id === route.delivery || id === route.compare ? "true" : null;
  redraw(link, [outcome(delivery), remark(delivery), result(delivery), match, isGone], () => [
    isGone ? badge("captured", "gone") : badge(outcome(delivery)),
    h("span.what", null, h("span.title", null, title(delivery)), h("span.muted", null, remark(delivery))),
    h("span.result", null, result(delivery)),
    timeLabel(receivedAt, brief),
    match && snippet(delivery),
  ]);
}
