// The only place that makes nodes. Text goes in as text nodes, so nothing a stranger wrote is parsed as markup.

/** @typedef {Node | string | number | null | undefined | false | Child[]} Child */
/** @typedef {Record<string, any>} Attributes `onclick` and the like are listeners; false and null are left out. */

/** @param {Child[]} children @returns {(Node | string)[]} */
function nodes(children) {
  const present = children.flat(8).filter((child) => child != null && child !== false && child !== "");
  return present.map((child) => (child instanceof Node ? child : String(child)));
}

/** @template {Element} E @param {E} element @param {Attributes | null} attributes @param {Child[]} children @returns {E} */
function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...nodes(children));
  return element;
}

/** @param {string} tag As in `"span.muted.small"`. @param {Attributes | null} [attributes] @param {...Child} children @returns {any} */
export function h(tag, attributes = null, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = build(document.createElement(name), attributes, children);
  element.classList.add(...classes);
  return element;
}

/** @param {string} tag @param {Attributes | null} attributes @param {...Child} children @returns {SVGElement} */
export function svg(tag, attributes, ...children) {
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** The server writes commands between backticks, as a chat does. @param {string} text @returns {Child} */
export const withCode = (text) =>
  text.split(/`([^`]+)`/).map((part, place) => (place % 2 ? h("code", null, part) : part));

/** @param {string} id @returns {HTMLElement} */
export const byId = (id) => document.getElementById(id);

/** @param {Element} parent @param {...Child} children */
export function fill(parent, ...children) {
  parent.replaceChildren(...nodes(children));
}

/** @param {Element} parent @returns {Element[]} */
const focusable = (parent) => [...parent.querySelectorAll("a, button, summary, input, select")];

/** @type {WeakMap<Element, string>} */
const drawnFrom = new WeakMap();

/**
 * Redraws only if `data` has changed, and keeps the keyboard's place and what was unfolded.
 * @param {Element} parent @param {unknown} data @param {() => Child} draw
 */
export function redraw(parent, data, draw) {
  const signature = JSON.stringify(data ?? null);
  if (drawnFrom.get(parent) === signature) return;
  drawnFrom.set(parent, signature);
  const place = parent.contains(document.activeElement) ? focusable(parent).indexOf(document.activeElement) : -1;
  const unfolded = [...parent.querySelectorAll("details[data-key][open]")].map((details) => details.dataset.key);
  fill(parent, draw());
  for (const details of parent.querySelectorAll("details[data-key]")) {
    details.open ||= unfolded.includes(details.dataset.key);
  }
  focusable(parent)[place]?.focus({ preventScroll: true });
}

/**
 * Keeps one child for each item, moving none that stays, so focus and clicks survive an update.
 * @template {{id: string}} T
 * @param {Element} parent @param {T[]} items @param {() => HTMLElement} create @param {(node: any, item: T) => void} update
 */
export function syncList(parent, items, create, update) {
  const wanted = new Set(items.map((item) => item.id));
  const kept = new Map();
  for (const child of [...parent.children]) {
    if (wanted.has(child.dataset.id)) kept.set(child.dataset.id, child);
    else child.remove();
  }
  let next = parent.firstElementChild;
  for (const item of items) {
    const node = kept.get(item.id) ?? create();
    node.dataset.id = item.id;
    update(node, item);
    if (node === next) next = next.nextElementSibling;
    else parent.insertBefore(node, next);
  }
}
