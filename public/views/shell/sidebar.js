// The endpoints, with their counts.

import { may } from "../../lib/account.js";
import { on } from "../../lib/bus.js";
import { endpoints, findProvider, storedCount } from "../../lib/catalog.js";
import { byId, fill, h, redraw, syncList } from "../../lib/dom.js";
import { short } from "../../lib/format.js";
import { href, route } from "../../lib/route.js";
import { badge, button } from "../../ui/controls.js";
import { select } from "../../ui/form.js";
import { editEndpoint } from "../settings/endpoint-form.js";
import { showKeys } from "./keys.js";
import { serviceStatus } from "./service.js";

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
function drawEndpoint(link, { id, name, provider, counts, destinations }) {
  const isDown = destinations.some(({ state }) => state === "down");
  link.href = href({ endpoint: id }, {});
  link.ariaCurrent = id === route.endpoint ? "page" : null;
  const flag = (outcome, count, word) => count > 0 && badge(outcome, `${short(count)} ${word}`);
  const flags = () => [
    isDown && badge("dead", "down"),
    flag("dead", counts.unresolved, "missed"),
    flag("refused", counts.refused, "refused"),
    flag("pending", counts.pending, "pending"),
  ];
  redraw(link, [name, provider, counts, isDown], () => [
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
  fill(
    byId("sidebar"),
    brand(),
    may("administer") && button("New endpoint", () => editEndpoint(), { class: "primary" }),
    h("div.scroller", null, all, list),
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
    syncList(list, endpoints, () => h("a.endpoint"), drawEndpoint);
  };
  on("endpoints route", draw);
  draw();
}
