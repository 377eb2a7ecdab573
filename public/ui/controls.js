// Small pieces that several views use.

import { h } from "../lib/dom.js";
import { exact } from "../lib/format.js";
import { longText, paged } from "./paged.js";
import { toast } from "./toast.js";

/** @typedef {import("../lib/dom.js").Child} Child */

/**
 * A second press is ignored while `action` runs, and its failure is shown.
 * @param {Child} label @param {() => unknown} action @param {import("../lib/dom.js").Attributes} [attributes]
 * @returns {HTMLButtonElement}
 */
export function button(label, action, attributes = {}) {
  const onclick = async () => {
    if (node.ariaBusy) return;
    node.ariaBusy = "true";
    try {
      await action();
    } catch (error) {
      toast(error.message, { isError: true });
    }
    node.ariaBusy = null;
  };
  const node = h("button", { type: "button", ...attributes, onclick }, label);
  return node;
}

/** @param {string} text @returns {Promise<void>} */
async function copy(text) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  // Browsers offer the clipboard only on HTTPS and localhost.
  const supply = (event) => {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", supply, { once: true });
  document.execCommand("copy");
}

/** @param {string} label @param {() => string | Promise<string>} text @returns {HTMLButtonElement} */
export function copyButton(label, text) {
  return button(label, async () => {
    await copy(await text());
    toast("Copied.");
  });
}

/** @param {string} outcome @param {string} [label] @returns {HTMLElement} */
export const badge = (outcome, label = outcome) => h("span.badge", { "data-outcome": outcome }, label);

/** @param {[string, any][]} rows @param {(value: any) => Child} [draw] @returns {HTMLElement} */
export function pairs(rows, draw = longText) {
  const pair = ([name, value]) => [h("dt", null, longText(name, 200)), h("dd", null, draw(value))];
  return h(
    "dl.pairs",
    null,
    paged(rows.length, 100, (from, to) => rows.slice(from, to).map(pair)),
  );
}

/** @param {Record<string, Child>} facts Those without a value are left out. @returns {HTMLElement} */
export function factList(facts) {
  const known = Object.entries(facts).filter(([, value]) => value);
  return h(
    "dl.facts",
    null,
    known.map(([name, value]) => [h("dt", null, name), h("dd", null, value)]),
  );
}

/** @param {Child} heading @param {Child} aside @param {...Child} content @returns {HTMLElement} */
export function section(heading, aside, ...content) {
  return h("section.section", null, h("header", null, h("h2", null, heading), aside), content);
}

/** @param {string} time @param {(time: string) => string} format @returns {HTMLElement} */
export const timeLabel = (time, format) => h("time", { datetime: time, title: exact(time) }, format(time));
