// The endpoints, with their counts.

import { may } from "../../lib/account.js";
import { on } from "../../lib/bus.js";
import { endpoints, findProvider, isTroubled, storedCount } from "../../lib/catalog.js";
import { byId, fill, h, redraw, syncList } from "../../lib/dom.js";
import { short } from "../../lib/format.js";
import { href, route } from "../../lib/route.js";
import { badge, button } from "../../ui/controls.js";
import { input, select } from "../../ui/form.js";
import { editEndpoint } from "../settings/endpoint-form.js";
import { showKeys } from "./keys.js";
import { serviceStatus } from "./service.js";

/** Up to this many, the list needs no filter. */
const FEW = 8;
const MOST_SHOWN = 50;
const byName = new Intl.Collator(undefined, { numeric: true }).compare;
const rank = (endpoint) => (isTroubled(endpoint) ? 0 : { ok: 1, idle: 2 }[endpoint.health]);
const ORDERS = {
  health: (one, other) => rank(one) - rank(other) || byName(one.name, other.name),
  name: (one, other) => byName(one.name, other.name),
};

/** @returns {HTMLElement} */
export const brand = () =>
  h("div.brand", null, h("img", { src: "icon.svg", alt: "", width: 24, height: 24 }), "hookshelf");

/** @returns {HTMLElement} */
function themePicker() {
  const picker = select("theme", { "": "System theme", light: "Light", dark: "Dark" }, localStorage.getItem("theme"));
  picker.ariaLabel = "Theme";
  const apply = () => {
    document.documentElement.dataset.theme = picker.value;
    localStorage.setItem("theme", picker.value);
  };
  picker.addEventListener("change", apply);
  apply();
  return picker;
}

/** @param {HTMLAnchorElement} link @param {import("../../lib/api.js").Endpoint} endpoint */
function drawEndpoint(link, { id, name, provider, counts, destinations, health }) {
  const isDown = destinations.some(({ state }) => state === "down");
  link.href = href({ endpoint: id }, {});
  link.ariaCurrent = id === route.endpoint ? "page" : null;
  const flag = (outcome, count, word) => count > 0 && badge(outcome, `${short(count)} ${word}`);
  const flags = () => [
    isDown ? badge("dead", "down") : health === "failing" && !counts.unresolved && badge("dead", "failing"),
    flag("dead", counts.unresolved, counts.unresolved === 1 ? "dead letter" : "dead letters"),
    flag("refused", counts.refused, "refused"),
    flag("pending", counts.pending, "pending"),
  ];
  redraw(link, [name, provider, counts, isDown, health], () => [
    h("span.name", null, name),
    h("span.count", null, short(storedCount(counts))),
    h("span.flags", null, h("span.muted", null, findProvider(provider)?.name ?? "Not verified"), flags()),
  ]);
}

/** @param {string} label @param {string} page @returns {HTMLElement} */
const pageLink = (label, page) => h("a", { href: href({ page, overview: "1" }, {}) }, label);

export function startSidebar() {
  const all = h("a.endpoint", { href: "#/" }, h("span.name", null, "All endpoints"));
  const list = h("div.endpoints");
  const filter = input("endpointFilter", "", {
    type: "search",
    placeholder: "Filter",
    "aria-label": "Filter the endpoints",
  });
  const order = select("endpointOrder", { health: "By health", name: "By name" });
  order.ariaLabel = "Order of the endpoints";
  const [controls, rest] = [h("div.finder", { oninput: () => draw() }, filter, order), h("p.muted.rest")];
  fill(
    byId("sidebar"),
    brand(),
    may("administer") && button("New endpoint", () => editEndpoint(), { class: "primary" }),
    controls,
    h("div.scroller", null, all, list, rest),
    h(
      "footer",
      null,
      may("administer") && h("div.row", null, pageLink("Tokens", "tokens"), pageLink("Activity", "activity")),
      serviceStatus(),
      themePicker(),
      h("a", { href: "api/openapi.json" }, "API"),
      may("read") && button("?", showKeys, { "aria-label": "Keyboard shortcuts" }),
    ),
  );
  const draw = () => {
    all.ariaCurrent = route.endpoint ? null : "page";
    controls.hidden = endpoints.length <= FEW;
    const words = filter.value.toLowerCase().split(/\s+/);
    const fits = ({ id, name, provider, health }) => {
      const text = `${name} ${provider ?? ""} ${health}`.toLowerCase();
      return words.every((word) => text.includes(word) || word === id);
    };
    const found = controls.hidden ? endpoints : endpoints.filter(fits).sort(ORDERS[order.value]);
    const shown = found.filter(({ id }, place) => place < MOST_SHOWN || id === route.endpoint);
    syncList(list, shown, () => h("a.endpoint"), drawEndpoint);
    const more = found.length - shown.length;
    fill(
      rest,
      more > 0
        ? `${more.toLocaleString("en")} more. Filter to find them.`
        : !found.length && !controls.hidden && "None matches.",
    );
  };
  on("endpoints route", draw);
  draw();
}
