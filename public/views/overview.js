// An endpoint's settings, beside its list.

import { on } from "../lib/bus.js";
import { findEndpoint, findProvider } from "../lib/catalog.js";
import { h, redraw } from "../lib/dom.js";
import { shellWord, short } from "../lib/format.js";
import { href } from "../lib/route.js";
import { button, copyButton, factList, section } from "../ui/controls.js";
import { editDestination } from "./destination-form.js";
import { drawDestinations } from "./destinations.js";
import { clearEndpoint, deleteEndpoint, editEndpoint } from "./endpoint-form.js";
import { sampleButtons } from "./sample.js";

/** @typedef {import("../lib/api.js").Endpoint} Endpoint */
/** @typedef {import("../lib/dom.js").Child} Child */

/** The count, its label and its colour. */
const TILES = [
  ["delivered", "Delivered", "delivered"],
  ["pending", "Pending", "pending"],
  ["unresolved", "Missed", "dead"],
  ["refused", "Refused", "refused"],
];

/** @param {Endpoint} endpoint @returns {Child} */
export function tryIt(endpoint) {
  const { url, provider } = endpoint;
  const command = `curl ${shellWord(url)} \\\n  -H 'content-type: application/json' \\\n  -d '{"hello":"world"}'`;
  return [
    h(
      "p.muted",
      null,
      "Give the URL to the sender, or try it from a terminal.",
      provider && " This line has no signature, so it is refused, and kept.",
    ),
    h("pre.code", null, command),
    h(
      "div.row",
      null,
      copyButton("Copy curl line", () => command),
      sampleButtons(endpoint),
    ),
  ];
}

/** @param {Endpoint} endpoint @returns {Child} */
function tiles({ id, counts }) {
  return TILES.map(([name, label, outcome]) =>
    h(
      "a.tile",
      { href: href({ endpoint: id, show: name }, {}), "data-outcome": counts[name] > 0 && outcome },
      h("strong", null, short(counts[name])),
      label,
    ),
  );
}

/** @param {Endpoint} endpoint @returns {Child} */
function settings(endpoint) {
  const present = () => findEndpoint(endpoint.id);
  return [
    section(
      "Settings",
      button("Edit endpoint", () => editEndpoint(present())),
      factList({
        URL: h("code", null, endpoint.url),
        Verifies: findProvider(endpoint.provider)?.name ?? "Nothing: every request is accepted",
      }),
    ),
    section("Try it", null, tryIt(endpoint)),
    section(
      "Delete",
      null,
      h(
        "div.row",
        null,
        button("Delete its deliveries", () => clearEndpoint(endpoint), { class: "risky" }),
        button("Delete endpoint", () => deleteEndpoint(endpoint), { class: "risky" }),
      ),
    ),
  ];
}

/** @returns {Child} */
function hints() {
  const key = (name) => h("kbd", null, name);
  return h(
    "div.placeholder",
    null,
    h("p", null, "Choose a delivery to inspect it, or an endpoint to see its settings."),
    h(
      "p",
      null,
      key("j"),
      " and ",
      key("k"),
      " move through the list, ",
      key("/"),
      " searches, ",
      key("Esc"),
      " closes.",
    ),
  );
}

/** @param {string | undefined} id @param {AbortSignal} life @returns {Child} */
export function overview(id, life) {
  const [counts, warnings, list, rest] = [h("div.tiles"), h("div"), h("div.destinations"), h("div")];
  const none = h("p.muted", null, "None: requests are only kept.");
  const destinations = section(
    "Destinations",
    button("Add destination", () => editDestination(id)),
    list,
    none,
  );
  const draw = () => {
    const endpoint = findEndpoint(id);
    redraw(counts, endpoint?.counts, () => endpoint && tiles(endpoint));
    redraw(warnings, endpoint?.warnings, () =>
      endpoint?.warnings.map((text) => h("p.callout", { "data-tone": "warn" }, text)),
    );
    destinations.hidden = !endpoint;
    none.hidden = endpoint?.destinations.length > 0;
    drawDestinations(list, endpoint?.destinations ?? []);
    redraw(rest, { ...endpoint, counts: null, destinations: null }, () => (endpoint ? settings(endpoint) : hints()));
  };
  on("endpoints", draw, life);
  draw();
  return [counts, warnings, destinations, rest];
}
