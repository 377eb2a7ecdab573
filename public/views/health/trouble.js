// Answers "is anything wrong, where, and what do I do?", and says each thing once.
import { may } from "../../lib/account.js";
import { get } from "../../lib/api.js";
import { keepCurrent } from "../../lib/bus.js";
import { endpoints, findDestination, findEndpoint, isTroubled } from "../../lib/catalog.js";
import { h, redraw } from "../../lib/dom.js";
import { counted, deliveries } from "../../lib/format.js";
import { alertCards } from "./alerts.js";
import { placeName } from "./destinations.js";
import { failureSections } from "./failures.js";

/** @typedef {Record<string, any>} Alert */

/** The server waits a minute before it alerts, in case the app is restarting. Someone who is looking is told at once.
 * @param {import("../../lib/api.js").Endpoint[]} shown @param {Alert[]} alerts @returns {Alert[]} */
function notYetAlerts(shown, alerts) {
  const known = new Set(alerts.filter(({ kind }) => kind !== "missed").map(({ destinationId }) => destinationId));
  const isFailing = ({ id, kind, paused, pending, lastError, recent }) =>
    kind === "push" &&
    !paused &&
    pending > 0 &&
    (lastError || recent.delivered * 2 < recent.attempts) &&
    !known.has(id);
  return shown
    .flatMap(({ destinations }) => destinations.filter(isFailing))
    .map(({ id, endpointId, pending }) => ({
      kind: "failing",
      endpointId,
      destinationId: id,
      text: `${placeName(endpointId, id)}: attempts are failing, with ${deliveries(pending)} waiting. hookshelf keeps trying.`,
    }));
}

/** @param {string | undefined} id @param {(string | null)[]} places The endpoint of each problem. @returns {HTMLElement} */
function verdict(id, places) {
  const names = [...new Set(places.map(findEndpoint).filter(Boolean))].map(({ name }) => name);
  let text = places.length ? "Something needs attention." : "Nothing is wrong.";
  if (names.length && !id) {
    text =
      names.length === 1
        ? `${names[0]} needs attention.`
        : `${names.length.toLocaleString("en")} of ${counted(endpoints.length, "endpoint")} need attention.`;
  }
  return h("h2.verdict", { "data-tone": places.length ? "bad" : "good" }, text);
}

/** @param {string | undefined} id Absent for all endpoints. @param {AbortSignal} life @returns {{verdict: HTMLElement, details: HTMLElement[]}} */
export function trouble(id, life) {
  const [top, cards, sections] = [h("div.verdict-place"), h("div.alerts"), failureSections(life)];
  keepCurrent({ topics: "endpoints reload", rest: 1000, interval: 5000, life }, async () => {
    const [{ alerts }, { failures = [], blocked = [] }] = await Promise.all([
      get("alerts", { endpoint: id }),
      may("read") ? get("failures", { endpoint: id }) : {},
    ]);
    const shown = endpoints.filter((endpoint) => !id || endpoint.id === id);
    const all = [...alerts, ...notYetAlerts(shown, alerts)];
    const places = [...all, ...failures, ...blocked].map(({ endpointId }) => endpointId);
    places.push(...shown.filter(isTroubled).map((endpoint) => endpoint.id));
    redraw(top, [places, endpoints.length], () => verdict(id, places));

    // Those have rows of their own, which say more.
    const isBlocked = new Set(blocked.map(({ destinationId }) => destinationId));
    const hasRow = ({ kind, destinationId }) =>
      kind === "missed" ? may("read") : ["blocked", "failing"].includes(kind) && isBlocked.has(destinationId);
    const left = all.filter((alert) => !hasRow(alert));
    const errors = left.map((alert) => findDestination(alert.endpointId, alert.destinationId)?.lastError);
    redraw(cards, [left, errors], () => alertCards(left));
    sections.draw(failures, blocked);
  });
  return { verdict: top, details: [cards, ...sections.nodes] };
}
