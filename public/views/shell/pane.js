// Chooses what stands beside the list. A view lives until the URL names another.

import { may } from "../../lib/account.js";
import { on } from "../../lib/bus.js";
import { findEndpoint } from "../../lib/catalog.js";
import { byId, fill, h } from "../../lib/dom.js";
import { deliveryHref, route } from "../../lib/route.js";
import { comparison } from "../delivery/compare.js";
import { deliveryView } from "../delivery/delivery.js";
import { cluesPage } from "../health/clues.js";
import { overview } from "../health/overview.js";
import { settingsPage } from "../settings/settings.js";
import { activityPage } from "../team/activity.js";
import { tokensPage } from "../team/tokens.js";

const ADMIN_PAGES = new Map([
  ["settings", settingsPage],
  ["tokens", tokensPage],
  ["activity", activityPage],
]);

let shownKey = "";
let life = new AbortController();
const back = h("a");

function draw() {
  const { endpoint, delivery, compare, page } = route;
  back.textContent = `← ${findEndpoint(endpoint)?.name ?? "All endpoints"}`;
  back.href = deliveryHref(undefined);
  // On a narrow screen the pane takes the list's place.
  byId("app").classList.toggle("is-reading", Boolean(delivery ? compare !== "pick" : route.overview));
  const key = JSON.stringify(delivery ? [delivery, compare] : [endpoint, page, page === "clues" && route.failure]);
  if (key === shownKey) return;
  shownKey = key;
  life.abort();
  life = new AbortController();
  const view = () => {
    if (!delivery && page === "clues" && route.failure && may("read")) return cluesPage(endpoint);
    if (!delivery || !may("read"))
      return ((may("administer") && ADMIN_PAGES.get(page)) || overview)(endpoint, life.signal);
    return compare ? comparison(delivery, compare) : deliveryView(delivery, life.signal);
  };
  const pane = byId("pane");
  const hadFocus = pane.contains(document.activeElement);
  fill(pane, h("h1.back", null, back), view());
  pane.scrollTop = 0;
  if (hadFocus) pane.focus();
}

export function startPane() {
  on("route", draw);
  draw();
}
