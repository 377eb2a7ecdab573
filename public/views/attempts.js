// A delivery's attempts, as a timeline for each destination.

import { findEndpoint } from "../lib/catalog.js";
import { h } from "../lib/dom.js";
import { brief, duration, exact } from "../lib/format.js";
import { badge, pairs, section } from "../ui/controls.js";
import { paged } from "../ui/paged.js";

/** @typedef {Record<string, any>} Attempt */
/** @typedef {import("../lib/dom.js").Child} Child */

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

/** @param {Attempt} attempt @returns {HTMLElement} */
function step(attempt) {
  const { startedAt, statusCode, durationMs, error, responseHeaders, responseBody } = attempt;
  const outcome = isRunning(attempt) ? "pending" : error ? "dead" : "delivered";
  const answer = statusCode && [
    h("summary", null, "The answer"),
    responseBody && h("pre.code", null, responseBody),
    pairs(responseHeaders),
  ];
  return h(
    "li",
    { "data-outcome": outcome },
    h(
      "div.row",
      null,
      h("strong", null, statusCode ?? (isRunning(attempt) ? "Sending…" : "No answer")),
      h("span.muted", null, `attempt ${attempt.attempt}`, durationMs !== null && ` · ${duration(durationMs)}`),
      h("time.muted", { datetime: startedAt, title: exact(startedAt) }, brief(startedAt)),
    ),
    error && h("p", null, error),
    answer && h("details", { "data-key": `${attempt.destinationId} ${attempt.attempt}` }, answer),
  );
}

/** @param {import("../lib/api.js").Details} delivery @param {Record<string, any>} forward @returns {HTMLElement} */
function timeline({ endpointId, attemptHistory }, { destinationId, url, status, nextAttemptAt }) {
  const destination = findEndpoint(endpointId)?.destinations.find(({ id }) => id === destinationId);
  const own = attemptHistory.filter((attempt) => attempt.destinationId === destinationId).reverse();
  const next =
    nextAttemptAt && !own.some(isRunning) && h("span", { "data-due": nextAttemptAt }, countdown(nextAttemptAt));
  const name = destination && destination.name !== "default" && h("strong", null, destination.name);
  return h(
    "div.forward",
    null,
    h("div.row", null, badge(status), name, h("code", null, url?.slice(0, 500))),
    h(
      "ol.timeline",
      null,
      next && h("li", { "data-outcome": "pending" }, next),
      paged(own.length, 10, (from, to) => own.slice(from, to).map(step)),
    ),
  );
}

/** @param {import("../lib/api.js").Details} delivery @returns {Child} */
export function attempts(delivery) {
  return (
    delivery.forwards.length > 0 &&
    section(
      "Attempts",
      null,
      delivery.forwards.map((forward) => timeline(delivery, forward)),
    )
  );
}
