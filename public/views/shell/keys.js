// The list of keyboard shortcuts, and the keys that work everywhere.

import { byId, h } from "../../lib/dom.js";
import { TIME_ZONE } from "../../lib/format.js";
import { openMessage } from "../../ui/dialog.js";

const KEYS = [
  ["Ctrl K", "Go to an endpoint, or run a command"],
  ["j", "Next delivery"],
  ["k", "Previous delivery"],
  ["Enter", "Go to the open delivery"],
  ["x", "Tick the open delivery"],
  ["/", "Search"],
  ["Esc", "Close the delivery"],
  ["?", "Show this list"],
];

export function showKeys() {
  const row = ([key, action]) => [h("dt", null, h("kbd", null, key)), h("dd", null, action)];
  openMessage("Keyboard shortcuts", [
    h("dl.facts", null, KEYS.map(row)),
    h("p.muted", null, `Times are shown in your time zone, ${TIME_ZONE}.`),
  ]);
}

/** @param {KeyboardEvent} event @returns {boolean} False while the user types, and for the browser's own shortcuts. */
export function isShortcut(event) {
  const isTyping = event.target.closest("input:not([type=checkbox]), select, textarea, dialog");
  return !(isTyping || event.ctrlKey || event.metaKey || event.altKey);
}

export function startKeys() {
  addEventListener("keydown", (event) => {
    if (!isShortcut(event)) return;
    if (event.key === "?") showKeys();
    else if (event.key === "/") byId("filters").querySelector("input").focus();
    else return;
    event.preventDefault();
  });
}
