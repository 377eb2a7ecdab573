// An endpoint's destinations, and how each is doing.

import { call } from "../lib/api.js";
import { loadCatalog } from "../lib/catalog.js";
import { h, redraw, syncList } from "../lib/dom.js";
import { brief } from "../lib/format.js";
import { badge, button } from "../ui/controls.js";
import { deleteDestination, editDestination } from "./destination-form.js";

/** @typedef {import("../lib/api.js").Destination} Destination */

const COLOURS = { active: "delivered", paused: "pending", down: "dead" };

/** @param {Destination} destination @returns {string} */
function rules({ filter, ordered, maxConcurrency, maxPerSecond, holdWhenDown, signing }) {
  return [
    filter && `only ${filter.eventTypes?.join(", ") ?? "what its filter matches"}`,
    ordered && "in order",
    maxConcurrency && `${maxConcurrency} at once`,
    maxPerSecond && `${maxPerSecond} a second`,
    holdWhenDown && "holds when down",
    signing === "refresh" && "signed anew",
  ]
    .filter(Boolean)
    .join(" · ");
}

/** @param {Destination} destination @returns {string} */
function figures({ pending, recent, nextProbeAt }) {
  return [
    `${pending.toLocaleString("en")} waiting`,
    recent.attempts ? `${recent.delivered} of the last ${recent.attempts} attempts accepted` : "no attempt yet",
    nextProbeAt && `next probe at ${brief(nextProbeAt)}`,
  ]
    .filter(Boolean)
    .join(" · ");
}

/** @param {Destination} destination @returns {import("../lib/dom.js").Child} */
function card(destination) {
  const { id, endpointId, name, url, state, paused } = destination;
  const toggle = () => call("PATCH", `destinations/${id}`, { paused: !paused }).then(loadCatalog);
  return [
    h(
      "div.row",
      null,
      destination.setAside ? badge("dead", "set aside") : badge(COLOURS[state], state),
      h("strong", null, name),
      button(paused ? "Resume" : "Pause", toggle),
      button("Edit", () => editDestination(endpointId, destination), { "aria-label": `Edit ${name}` }),
      button("Delete", () => deleteDestination(destination), { class: "risky", "aria-label": `Delete ${name}` }),
    ),
    h("code", null, url ?? "Pulled by hookshelf listen"),
    h("p.muted", null, destination.setAside ?? rules(destination)),
  ];
}

/** The figures change apart from the buttons, so that traffic cannot swallow a click. @param {HTMLElement} list @param {Destination[]} destinations */
export function drawDestinations(list, destinations) {
  syncList(
    list,
    destinations,
    () => h("div.destination", null, h("div"), h("p.muted")),
    (node, destination) => {
      redraw(node.firstChild, { ...destination, pending: 0, recent: 0, nextProbeAt: 0 }, () => card(destination));
      node.lastChild.textContent = figures(destination);
    },
  );
}
