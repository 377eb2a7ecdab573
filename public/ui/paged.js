// Draws long things a piece at a time, so that no input can freeze the page.

import { h } from "../lib/dom.js";

/** @typedef {import("../lib/dom.js").Child} Child */

/** @param {number} total @param {number} step @param {(from: number, to: number) => Child} draw @param {number} [from] @returns {Child} */
export function paged(total, step, draw, from = 0) {
  const to = Math.min(from + step, total);
  if (to === total) return draw(from, to);
  const showMore = () => {
    const rest = h("span", null, paged(total, step, draw, to));
    const next = rest.querySelector(":scope > .more");
    more.replaceWith(...rest.childNodes);
    next?.focus({ preventScroll: true });
  };
  const more = h("button.more", { type: "button", onclick: showMore }, "Show more");
  return [draw(from, to), more];
}

/** @param {string} text @param {number} [step] @returns {Child} */
export const longText = (text, step = 2000) => paged(text.length, step, (from, to) => text.slice(from, to));
