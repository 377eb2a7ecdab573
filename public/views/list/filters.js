// Search and filters. They only change the URL; the list follows that.

import { on } from "../../lib/bus.js";
import { byId, fill, h, redraw } from "../../lib/dom.js";
import { TIME_ZONE } from "../../lib/format.js";
import { FILTERS, go, href, route } from "../../lib/route.js";
import { button } from "../../ui/controls.js";
import { field, input, select } from "../../ui/form.js";

const SHOW = {
  "": "Any status",
  unresolved: "Dead letters",
  refused: "Refused",
  pending: "Pending",
  delivered: "Delivered",
  failed: "Failed",
  dead: "Dead",
  duplicate: "Duplicate",
  captured: "Captured",
};
const RARER = ["eventType", "eventId", "since", "until"];
const HOUR = 3_600_000;
/** Each gives the earliest time to show. */
const PRESETS = {
  "Last hour": () => Date.now() - HOUR,
  Today: () => new Date().setHours(0, 0, 0, 0),
  "24 hours": () => Date.now() - 24 * HOUR,
  "7 days": () => Date.now() - 7 * 24 * HOUR,
  "Any time": () => Number.NaN,
};
const SYNTAX = 'All terms must match: a word, a "quoted phrase", /json/pointer=value, /**=value or header:name=value';
const MOST_SUGGESTIONS = 200;

const eventTypes = h("datalist", { id: "event-types" });

/** Offers their event types in the filter. @param {import("../../lib/api.js").Summary[]} deliveries */
export function suggestEventTypes(deliveries) {
  const known = new Set([...eventTypes.options].map(({ value }) => value));
  for (const { eventType } of deliveries) {
    if (!eventType || known.has(eventType) || known.size >= MOST_SUGGESTIONS) continue;
    known.add(eventType);
    eventTypes.append(h("option", { value: eventType }));
  }
}

/** @returns {boolean} */
export const isFiltered = () => FILTERS.some((name) => route[name]);

/** @returns {Record<string, unknown>} The API's parameters for the present filters. */
export function filterParameters() {
  const { show, search, q, failure, eventType, eventId, account, subject, since, until } = route;
  const which = show === "unresolved" || show === "refused" ? { [show]: true } : { status: show };
  const given = Object.entries({ ...which, search, q, failure, eventType, eventId, account, subject, since, until });
  return Object.fromEntries(given.filter(([, value]) => value));
}

export function clearFilters() {
  go(href({ endpoint: route.endpoint, delivery: route.delivery }, {}));
}

/** The URL has times in UTC, and their fields in local time. @param {HTMLInputElement} control @returns {string} */
function read({ type, value }) {
  if (type === "datetime-local") return value && (new Date(value).toJSON() ?? "");
  return value.trim();
}

/** @param {HTMLInputElement} control @param {string} value */
function write(control, value) {
  const date = control.type === "datetime-local" && value && new Date(value);
  control.value = date ? (new Date(date - date.getTimezoneOffset() * 60_000).toJSON()?.slice(0, 19) ?? "") : value;
}

/** A filter that comes from a link, and has no field. @param {string} name @param {string} label @returns {HTMLElement} */
function chip(name, label) {
  return button(`${label} ×`, () => go(href({ [name]: undefined })), { "aria-label": `Remove the filter: ${label}` });
}

export function startFilters() {
  const search = input("search", "", { type: "search", placeholder: "Search", "aria-label": "Search", title: SYNTAX });
  const show = select("show", SHOW);
  show.ariaLabel = "Status";
  const presets = Object.entries(PRESETS).map(([label, earliest]) =>
    button(label, () => {
      // The field shows whole seconds.
      const since = new Date(Math.floor(earliest() / 1000) * 1000).toJSON();
      go(href({ since, until: undefined, before: undefined }));
    }),
  );
  const rarer = h(
    "div.columns",
    null,
    field("Event type", input("eventType", "", { list: eventTypes.id, placeholder: "invoice.*" })),
    field("Event id", input("eventId")),
    field("From", input("since", "", { type: "datetime-local", step: 1 })),
    field("Before", input("until", "", { type: "datetime-local", step: 1 })),
    h("div.row.wide", null, presets, h("span.muted", null, TIME_ZONE)),
    h("p.hint.wide", null, SYNTAX, "."),
  );
  const unfold = (isOpen) => {
    rarer.hidden = !isOpen;
    more.ariaExpanded = isOpen;
  };
  const more = button("More", () => unfold(rarer.hidden), { "aria-label": "More filters" });
  unfold(false);
  const root = byId("filters");
  const chips = h("div.row.chips");
  fill(root, h("div.row", null, search, show, more), rarer, chips, eventTypes);

  const controls = [...root.querySelectorAll("[name]")];
  const apply = () => {
    const values = Object.fromEntries(controls.map((control) => [control.name, read(control)]));
    go(href({ ...values, before: undefined }), { replace: true });
  };
  let typing;
  root.addEventListener("input", () => {
    clearTimeout(typing);
    typing = setTimeout(apply, 200);
  });
  show.addEventListener("change", apply);
  let suggestingFor = route.endpoint;
  const draw = () => {
    if (suggestingFor !== route.endpoint) fill(eventTypes);
    suggestingFor = route.endpoint;
    redraw(chips, [route.failure, route.q, route.account, route.subject], () => [
      route.account && chip("account", `Account ${route.account}`),
      route.subject && chip("subject", `Subject ${route.subject}`),
      route.failure && chip("failure", "One failure group"),
      route.q && chip("q", `Contains ${route.q}`),
    ]);
    for (const control of controls) {
      if (read(control) !== (route[control.name] ?? "")) write(control, route[control.name] ?? "");
    }
    if (RARER.some((name) => route[name])) unfold(true);
  };
  on("route", draw);
  draw();
}
