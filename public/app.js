// Starts the views. Each draws one region of the page, and hears of changes on the bus.

import { on } from "./lib/bus.js";
import { endpoints, loadUntilDone } from "./lib/catalog.js";
import { byId, fill } from "./lib/dom.js";
import { follow } from "./lib/live.js";
import { startChart } from "./views/health/chart.js";
import { startFilters } from "./views/list/filters.js";
import { startList } from "./views/list/list.js";
import { startToolbar } from "./views/list/toolbar.js";
import { startHeading } from "./views/shell/heading.js";
import { startKeys } from "./views/shell/keys.js";
import { startNotices } from "./views/shell/notices.js";
import { startPane } from "./views/shell/pane.js";
import { startSidebar } from "./views/shell/sidebar.js";
import { signIn } from "./views/shell/sign-in.js";
import { welcome } from "./views/shell/welcome.js";

/** @param {HTMLElement | null} content Shown in place of the app; null shows the app. */
function showGate(content) {
  fill(byId("gate"), content);
  byId("gate").hidden = !content;
  byId("app").hidden = Boolean(content);
}

let isStarted = false;
on("endpoints", () => {
  if (endpoints.length) showGate(null);
  else if (byId("gate").hidden) showGate(welcome());
  if (isStarted) return;
  isStarted = true;
  const views = [startSidebar, startHeading, startChart, startFilters, startToolbar, startList, startPane, startKeys];
  for (const start of views) start();
});

on("signed-out", () => {
  if (!byId("gate").querySelector("[name=token]")) showGate(signIn());
});

startNotices();
follow();
loadUntilDone();
