// Brief word of how an action went.

import { byId, h } from "../lib/dom.js";

/** @param {import("../lib/dom.js").Child} message @param {{isError?: boolean}} [options] */
export function toast(message, { isError } = {}) {
  const node = h("div.toast", { "data-tone": isError && "bad" }, message);
  byId("toasts").append(node);
  setTimeout(() => node.remove(), isError ? 9000 : 4000);
}
