// Starts the views. Each draws one region of the page, and hears of changes on the bus.

import { may } from "./lib/account.js";
import { emit, on } from "./lib/bus.js";
import { endpoints, loadUntilDone } from "./lib/catalog.js";
import { byId, fill, h } from "./lib/dom.js";
import { follow } from "./lib/live.js";
import { startChart } from "./views/health/chart.js";
import { startFilters } from "./views/list/filters.js";
import { startList } from "./views/list/list.js";
import { startToolbar } from "./views/list/toolbar.js";
import { startHeading } from "./views/shell/heading.js";
import { startKeys } from "./views/shell/keys.js";
import { startNotices } from "./views/shell/notices.js";
import { startPalette } from "./views/shell/palette.js";
import { startPane } from "./views/shell/pane.js";
import { startSidebar } from "./views/shell/sidebar.js";
import { returnToWantedPage, signIn } from "./views/shell/sign-in.js";
import { welcome } from "./views/shell/welcome.js";

/** @param {HTMLElement | null} content Shown in place of the app; null shows the app. */
function showGate(content) {
  fill(byId("gate"), content);
  byId("gate").hidden = !content;
  byId("app").hidden = Boolean(content);
}

let isStarted = false;
on("endpoints", () => {
  if (endpoints.length || !may("administer")) showGate(null);
  else if (byId("gate").hidden) showGate(welcome());
  if (isStarted) return;
  isStarted = true;
  const forDeliveries = may("read") ? [startFilters, startToolbar, startList, startKeys] : [];
  for (const start of [startSidebar, startHeading, startChart, ...forDeliveries, startPane, startPalette]) start();
});

on("signed-out", () => {
  if (!byId("gate").querySelector("[name=token]")) showGate(signIn());
});

on("account", () => {
  if (may("read")) return follow();
  // The event stream carries deliveries, so a monitor has to poll.
  const polling = setInterval(() => document.hidden || emit("activity"), 3000);
  on("signed-out", () => clearInterval(polling));
  byId("filters").hidden = true;
  byId("toolbar").hidden = true;
  fill(byId("list"), h("p.placeholder", null, "A monitor sees counts and alerts, and no deliveries."));
});

returnToWantedPage();
startNotices();
loadUntilDone();
