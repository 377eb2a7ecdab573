// Banners for what is wrong with the whole service.

import { on } from "../../lib/bus.js";
import { byId, h, redraw } from "../../lib/dom.js";

/** @type {Record<string, string | null>} */
const notices = {};

/** @param {string} about @param {string | null} message Null takes it down. */
export function setNotice(about, message) {
  notices[about] = message;
  const shown = Object.values(notices).filter(Boolean);
  redraw(byId("notices"), shown, () => shown.map((text) => h("p", null, text)));
}

export function startNotices() {
  on("connection", (problem) => setNotice("connection", problem && `${problem} Reconnecting…`));
}
