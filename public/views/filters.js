// Search and filters. They only change the URL; the list follows that.

import { on } from "../lib/bus.js";
import { byId, fill, h } from "../lib/dom.js";
import { FILTERS, go, href, route } from "../lib/route.js";
import { button } from "../ui/controls.js";
import { field, input, select } from "../ui/form.js";

const SHOW = {
  "": "Any status",
  unresolved: "Missed",
  refused: "Refused",
  pending: "Pending",
  delivered: "Delivered",
  failed: "Failed",
  dead: "Dead",
  duplicate: "Duplicate",
  captured: "Captured",
};
const RARER = ["eventType", "eventId", "since", "until"];

/** @returns {boolean} */
export const isFiltered = () => FILTERS.some((name) => route[name]);

/** @returns {Record<string, unknown>} The API's parameters for the present filters. */
export function filterParameters() {
  const { show, q, eventType, eventId, since, until } = route;
  const which = show === "unresolved" || show === "refused" ? { [show]: true } : { status: show };
  return { ...which, q, eventType, eventId, since, until };
}

export function clearFilters() {
  go(href({ endpoint: route.endpoint, delivery: route.delivery }, {}));
}

/** The URL has times in UTC, and their fields in local time. @param {HTMLInputElement} control @returns {string} */
function read({ type, name, value }) {
  if (type === "datetime-local") return value && (new Date(value).toJSON() ?? "");
  return name === "q" ? value : value.trim();
}

/** @param {HTMLInputElement} control @param {string} value */
function write(control, value) {
  const date = control.type === "datetime-local" && value && new Date(value);
  control.value = date ? (new Date(date - date.getTimezoneOffset() * 60_000).toJSON()?.slice(0, 19) ?? "") : value;
}

export function startFilters() {
  const search = input("q", "", { type: "search", placeholder: "Search bodies and paths", "aria-label": "Search" });
  const show = select("show", SHOW);
  show.ariaLabel = "Status";
  const rarer = h(
    "div.columns",
    null,
    field("Event type", input("eventType")),
    field("Event id", input("eventId")),
    field("From", input("since", "", { type: "datetime-local", step: 1 })),
    field("Before", input("until", "", { type: "datetime-local", step: 1 })),
  );
  const unfold = (isOpen) => {
    rarer.hidden = !isOpen;
    more.ariaExpanded = isOpen;
  };
  const more = button("More", () => unfold(rarer.hidden), { "aria-label": "More filters" });
  unfold(false);
  const root = byId("filters");
  fill(root, h("div.row", null, search, show, more), rarer);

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
  const draw = () => {
    for (const control of controls) {
      if (read(control) !== (route[control.name] ?? "")) write(control, route[control.name] ?? "");
    }
    if (RARER.some((name) => route[name])) unfold(true);
  };
  on("route", draw);
  draw();
}
