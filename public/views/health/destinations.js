// An endpoint's destinations, and how each is doing.

import { may } from "../../lib/account.js";
import { call } from "../../lib/api.js";
import { keepCurrent, on } from "../../lib/bus.js";
import { findDestination, findEndpoint, loadCatalog } from "../../lib/catalog.js";
import { h, redraw, syncList } from "../../lib/dom.js";
import { brief, exactDuration, moment } from "../../lib/format.js";
import { route } from "../../lib/route.js";
import { badge, button, section } from "../../ui/controls.js";

import { deleteDestination, editDestination } from "../settings/destination-form.js";
import { editTransform } from "../settings/transform.js";
import { retryButton } from "./retry.js";

/** @typedef {import("../../lib/api.js").Destination} Destination */

/** @param {string} endpointId @param {string} destinationId @returns {string} With the endpoint's name where the page does not say it. */
export function placeName(endpointId, destinationId) {
  const name = findDestination(endpointId, destinationId)?.name ?? "a deleted destination";
  const endpoint = findEndpoint(endpointId);
  if (route.endpoint || !endpoint) return name === "default" ? (endpoint?.name ?? name) : name;
  return name === "default" ? endpoint.name : `${endpoint.name} → ${name}`;
}

/** @param {Destination} destination @returns {HTMLElement} */
function stateBadge({ setAside, state, online, lastError }) {
  if (setAside) return badge("dead", "set aside");
  if (state !== "active") return badge(state === "down" ? "dead" : "pending", state);
  if (online === false) return badge("duplicate", "offline");
  return lastError ? badge("dead", "failing") : badge("delivered", "active");
}

/** @param {Record<string, any> | null} filter @returns {string[]} */
function conditions(filter) {
  const { eventTypes, headers, body, not } = filter ?? {};
  return [
    eventTypes?.join(", "),
    ...Object.entries(headers ?? {}).map(([name, value]) => `${name}: ${value}`),
    ...Object.entries(body ?? {}).map(([pointer, value]) => `${pointer} = ${JSON.stringify(value)}`),
    not && `not (${conditions(not).join(" and ")})`,
  ].filter(Boolean);
}

/** @param {Destination} destination @returns {string} */
function rules({
  filter,
  ordered,
  fair,
  delayMs,
  debounce,
  maxConcurrency,
  maxPerSecond,
  holdWhenDown,
  signing,
  transform,
}) {
  return [
    filter && `only ${conditions(filter).join(" and ").slice(0, 500)}`,
    ordered && (ordered === true ? "in order" : `in order for each ${ordered}`),
    fair && "accounts take turns",
    delayMs && `delayed ${exactDuration(delayMs)}`,
    debounce && `debounced ${exactDuration(debounce.waitMs)}`,
    maxConcurrency && `${maxConcurrency} at once`,
    maxPerSecond && `${maxPerSecond} a second`,
    holdWhenDown && "holds when down",
    signing === "refresh" && "re-signed",
    transform && "transformed",
  ]
    .filter(Boolean)
    .join(" · ");
}

/** The other reasons are settings, which the card shows already. */
const LIMIT_REASONS = {
  keeps_up: "the app keeps up",
  slower: "the app got slower with more",
  overloaded: "the app responded with 429 or 503",
  timeouts: "attempts timed out",
  batch_size: "HOOKSHELF_BATCH_SIZE is set",
};

/** @param {Destination} destination @returns {string} */
function figures({ pending, concurrency, recent, nextProbeAt, online, lastSeenAt }) {
  return [
    online === false && (lastSeenAt ? `offline since ${moment(lastSeenAt)}` : "no listener has connected yet"),
    `${pending.toLocaleString("en")} waiting`,
    recent.attempts ? `${recent.delivered} of the last ${recent.attempts} attempts accepted` : "no attempt yet",
    LIMIT_REASONS[concurrency?.reason] &&
      `up to ${concurrency.limit} at once, since ${LIMIT_REASONS[concurrency.reason]}`,
    nextProbeAt && `next probe at ${brief(nextProbeAt)}`,
  ]
    .filter(Boolean)
    .join(" · ");
}

/** @param {Destination} destination @returns {boolean} */
const canRetry = ({ paused, pending, lastError, state }) =>
  !paused && pending > 0 && (state === "down" || Boolean(lastError));

/** @param {Destination} destination @returns {import("../../lib/dom.js").Child} */
function card(destination) {
  const { id, endpointId, name, url, paused, kind, owner } = destination;
  const toggle = () => call("PATCH", `destinations/${id}`, { paused: !paused }).then(loadCatalog);

  const remove = () => deleteDestination(destination);
  return [
    h(
      "div.row",
      null,
      stateBadge(destination),
      h("strong", null, name),
      may("resend") && canRetry(destination) && retryButton([id], { class: "primary" }),
      may("resend") && button(paused ? "Resume" : "Pause", toggle),
      may("administer") &&
        button("Edit", () => editDestination(endpointId, findDestination(endpointId, id)), {
          "aria-label": `Edit ${name}`,
        }),
      may("administer") &&
        button("Transform", () => editTransform(findDestination(endpointId, id)), {
          "aria-label": `Transform for ${name}`,
        }),
      may("administer") &&
        route.page === "settings" &&
        button("Delete", remove, { class: "risky", "aria-label": `Delete ${name}` }),
    ),
    url && h("code", null, url),
    kind === "pull" && h("code", null, "Pulled by hookshelf listen", owner && `, with the token ${owner.name}`),
    h("p.muted", null, destination.setAside ?? rules(destination)),
  ];
}

/** The figures change apart from the buttons, so that traffic cannot swallow a click. @param {HTMLElement} node @param {Destination} destination */
function drawDestination(node, destination) {
  const [top, counts, error] = node.children;
  const { pending, concurrency, recent, nextProbeAt, lastSeenAt, lastError, ...steady } = destination;
  redraw(top, [steady, Boolean(lastError), canRetry(destination)], () => card(destination));
  counts.textContent = figures(destination);
  error.textContent = lastError ? `Last error: ${lastError}` : "";
}

/** @param {string} id The endpoint's. @param {AbortSignal} life @returns {HTMLElement} */
export function destinationsSection(id, life) {
  const [list, none] = [h("div.destinations"), h("p.muted", null, "None: requests are only kept.")];
  const destinations = () => findEndpoint(id)?.destinations ?? [];
  const draw = () => {
    none.hidden = destinations().length > 0;
    syncList(
      list,
      destinations(),
      () => h("div.destination", null, h("div"), h("p.muted"), h("p.error")),
      drawDestination,
    );
  };
  on("endpoints", draw, life);
  draw();
  // A listener that goes away causes no event.
  const hasListener = () => destinations().some(({ kind }) => kind === "pull");
  keepCurrent({ topics: "resync", rest: 0, interval: 5000, life }, () => hasListener() && loadCatalog());
  return section("Destinations", may("administer") && button("Add destination", () => editDestination(id)), list, none);
}
