// An event's whole story on one timeline: each arrival, recovery and replay, with its attempts.

import { findDestination } from "../../lib/catalog.js";
import { h } from "../../lib/dom.js";
import { brief, counted, duration } from "../../lib/format.js";
import { deliveryHref } from "../../lib/route.js";
import { outcome, RECOVERABLE, spaced } from "../../lib/words.js";
import { badge, pairs, section, timeLabel } from "../../ui/controls.js";
import { paged } from "../../ui/paged.js";
import { sentRequest } from "./sent.js";
import { deciding } from "./story.js";

/** @typedef {Record<string, any>} Attempt */
/** @typedef {import("../../lib/api.js").Details} Details */
/** @typedef {import("../../lib/dom.js").Child} Child */

/** Of each forward's attempts. The earlier ones are folded. */
const SHOWN_ATTEMPTS = 2;
const ENDINGS = { cancelled: "Cancelled", superseded: "Superseded by a newer event", dismissed: "Dismissed" };

/** @param {string} due @returns {string} */
function countdown(due) {
  const left = new Date(due) - Date.now();
  return left > 0 ? `Next attempt in ${duration(Math.ceil(left / 1000) * 1000)}` : "The next attempt is due";
}

/** @param {HTMLElement} root */
export function tickCountdowns(root) {
  for (const node of root.querySelectorAll("[data-due]")) node.textContent = countdown(node.dataset.due);
}

/** @param {Attempt} attempt @returns {boolean} */
const isRunning = ({ durationMs, error }) => durationMs === null && !error;

/** @param {Attempt} attempt @param {string} key Tells it from all others on the page. @param {string} target @returns {Child} */
function attemptView(attempt, key, target) {
  const { startedAt, statusCode, durationMs, error, message, responseHeaders, responseBody, sent } = attempt;
  const about = [`attempt ${attempt.attempt}`, durationMs !== null && duration(durationMs), target];
  const response = [h("summary", null, "The response"), responseBody && h("pre.code", null, responseBody)];
  return [
    h(
      "div.row",
      null,
      h(
        "strong",
        null,
        statusCode ??
          (isRunning(attempt)
            ? "Sending…"
            : error
              ? "No response"
              : sent?.cancelled
                ? "Cancelled by its transform"
                : "Not sent"),
      ),
      h("span.muted.grow", null, about.filter(Boolean).join(" · ")),
      timeLabel(startedAt, brief),
    ),
    message ? h("code", null, message) : error && h("p", null, error),
    sent &&
      h(
        "details",
        { "data-key": `${key} ${attempt.attempt} sent` },
        h("summary", null, "What the transform made"),
        sentRequest(sent),
      ),
    statusCode && h("details", { "data-key": `${key} ${attempt.attempt}` }, response, pairs(responseHeaders)),
  ];
}

/** @param {Details} delivery @param {Record<string, any>} forward @returns {Child} */
function forwardSteps({ id, endpointId, attemptHistory }, { destinationId, url, nextAttemptAt, reason }) {
  const name = findDestination(endpointId, destinationId)?.name ?? "default";
  const [target, key] = [name === "default" ? url?.slice(0, 200) : name, `${id} ${destinationId}`];
  const own = attemptHistory.filter((attempt) => attempt.destinationId === destinationId);
  const earlier = own.slice(0, -SHOWN_ATTEMPTS);
  const drawEarlier = (from, to) =>
    earlier.slice(from, to).map((one) => h("div.form", null, attemptView(one, key, target)));
  const folded = [
    h("summary", null, counted(earlier.length, "earlier attempt")),
    paged(earlier.length, 10, drawEarlier),
  ];
  const step = (attempt) => {
    const result = isRunning(attempt)
      ? "pending"
      : attempt.error
        ? "dead"
        : attempt.sent?.cancelled
          ? "captured"
          : "delivered";
    return h("li", { "data-outcome": result }, attemptView(attempt, key, target));
  };
  const next = [h("span", { "data-due": nextAttemptAt }, countdown(nextAttemptAt)), h("span.muted", null, target)];
  return [
    earlier.length > 0 && h("li", { "data-outcome": "dead" }, h("details", { "data-key": key }, folded)),
    own.slice(-SHOWN_ATTEMPTS).map(step),
    reason &&
      !own.at(-1)?.sent?.cancelled &&
      h(
        "li",
        { "data-outcome": "captured" },
        h("div.row", null, h("strong", null, ENDINGS[reason]), h("span.muted", null, target)),
      ),
    nextAttemptAt && !own.some(isRunning) && h("li", { "data-outcome": "pending" }, h("div.row", null, next)),
  ];
}

/** @param {Details} delivery @param {Details | undefined} source What it is a copy of. @returns {string} */
function happening({ replayOf, status, reason, verification, edited }, source) {
  if (status === "duplicate") return "Arrived again, and was not forwarded";
  if (RECOVERABLE.includes(reason))
    return `Refused: ${spaced(reason === "verification_failed" ? verification : reason)}`;
  if (!replayOf)
    return reason && reason !== "no_destination" && !ENDINGS[reason] ? `Received: ${spaced(reason)}` : "Received";
  if (edited) return "Edited and resent";
  return RECOVERABLE.includes(source?.reason) && verification === "valid" ? "Recovered" : "Replayed";
}

/** @param {Details[]} deliveries Oldest first. @param {string} openId @param {boolean} isCut @returns {Child} */
export function timeline(deliveries, openId, isCut) {
  const steps = (delivery) => {
    const { id, replayOf, reason, receivedAt, forwards } = delivery;
    const what = happening(
      delivery,
      deliveries.find((other) => other.id === replayOf),
    );
    const link =
      id === openId
        ? h("span.muted.grow", null, deliveries.length > 1 && "this delivery")
        : h("a.mono.grow", { href: deliveryHref(id) }, id);
    const heading = h("div.row", null, h("strong", null, what), link, timeLabel(receivedAt, brief));
    return [
      h("li", { "data-outcome": RECOVERABLE.includes(reason) ? "refused" : "captured" }, heading),
      forwards.map((forward) => forwardSteps(delivery, forward)),
    ];
  };
  const result = outcome(deciding(deliveries));
  return section(
    "Timeline",
    h("span.row.final", null, result === "pending" ? "Still" : "In the end", badge(result)),
    h("ol.timeline", null, deliveries.map(steps)),
    isCut && h("p.muted", null, "This event has more replays or duplicates than are shown."),
  );
}
