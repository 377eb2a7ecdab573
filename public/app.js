// Starts the views. Each draws one region of the page, and hears of changes on the bus.

import { on } from "./lib/bus.js";
import { endpoints, loadUntilDone } from "./lib/catalog.js";
import { byId, fill } from "./lib/dom.js";
import { follow } from "./lib/live.js";
import { startChart } from "./views/chart.js";
import { startDeadLetters } from "./views/dead-letters.js";
import { startFilters } from "./views/filters.js";
import { startHeading } from "./views/heading.js";
import { startList } from "./views/list.js";
import { startNotices } from "./views/notices.js";
import { startPane } from "./views/pane.js";
import { startSidebar } from "./views/sidebar.js";
import { signIn } from "./views/sign-in.js";
import { welcome } from "./views/welcome.js";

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
  for (const start of [startSidebar, startHeading, startChart, startFilters, startDeadLetters, startList, startPane])
    start();
});

on("signed-out", () => {
  if (!byId("gate").querySelector("[name=token]")) showGate(signIn());
});

startNotices();
follow();
loadUntilDone();
