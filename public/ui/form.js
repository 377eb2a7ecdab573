// Forms whose errors show at the field that the API names.

import { fill, h, withCode } from "../lib/dom.js";

/** @typedef {import("../lib/dom.js").Child} Child */
/** @typedef {import("../lib/dom.js").Attributes} Attributes */

let fieldsMade = 0;

/** @param {string} label @param {HTMLElement} control Its `name` is the API's field. @param {Child} [hint] @returns {HTMLElement} */
export function field(label, control, hint) {
  const id = `field-${++fieldsMade}`;
  control.id = id;
  control.setAttribute("aria-describedby", `${id}-error ${id}-hint`);
  return h(
    control.type === "checkbox" ? "div.field.check" : "div.field",
    null,
    h("label", { for: id }, label),
    control,
    h("p.error", { id: `${id}-error`, role: "alert" }),
    h("p.hint", { id: `${id}-hint` }, typeof hint === "string" ? withCode(hint) : hint),
  );
}

/** @param {string} name @param {unknown} [value] @param {Attributes} [attributes] @returns {HTMLInputElement} */
export function input(name, value, attributes = {}) {
  return h("input", { name, value, autocomplete: "off", autocapitalize: "off", spellcheck: "false", ...attributes });
}

/** @param {string} name @param {unknown} [value] @param {Attributes} [attributes] @returns {HTMLInputElement} */
export const numberInput = (name, value, attributes) => input(name, value, { inputmode: "decimal", ...attributes });

/** @param {string} name @param {string} [text] @param {Attributes} [attributes] @returns {HTMLTextAreaElement} */
export const textArea = (name, text, attributes) =>
  h("textarea", { name, rows: 2, spellcheck: "false", ...attributes }, text);

/** @param {string} name @param {string} [value] @returns {HTMLInputElement} Read it with `urlOf`. */
export const urlInput = (name, value) =>
  input(name, value, { placeholder: "http://localhost:4000/hooks", inputmode: "url" });

/** Takes a URL as people type one: without its scheme, or as a bare port. @param {string} typed @returns {string} */
export function urlOf(typed) {
  const text = typed.trim();
  if (!text || text.includes("://")) return text;
  return /^\d+(\/|$)/.test(text) ? `http://localhost:${text}` : `http://${text}`;
}

/** @param {string} name @param {boolean} [checked] @returns {HTMLInputElement} */
export const checkbox = (name, checked) => h("input", { name, type: "checkbox", checked });

/** @param {string} name @param {Record<string, string>} labels By value. @param {unknown} [chosen] @returns {HTMLSelectElement} */
export function select(name, labels, chosen) {
  const option = ([value, label]) => h("option", { value, selected: value === String(chosen ?? "") }, label);
  return h("select", { name }, Object.entries(labels).map(option));
}

/** Text that is no number is sent as it is, for the API to name. @param {string} text @returns {number | string | null} */
export function numberOf(text) {
  if (!text.trim()) return null;
  return Number.isFinite(Number(text)) ? Number(text) : text;
}

/** @param {HTMLFormElement} form @param {{field?: string, message: string}} error */
function showError(form, { field = "", message }) {
  const named = ({ name }) => name && (field === name || field.startsWith(`${name}.`) || field.startsWith(`${name}[`));
  const control = [...form.elements].find((control) => named(control) && !control.closest("[hidden]"));
  if (!control) return fill(form.querySelector(":scope > .error"), withCode(message));
  const problem = field === control.name ? message.replace(`${field}: `, "") : message;
  fill(control.closest(".field").querySelector(".error"), withCode(problem[0].toUpperCase() + problem.slice(1)));
  control.ariaInvalid = "true";
  for (const details of form.querySelectorAll("details")) details.open ||= details.contains(control);
  control.focus();
}

/**
 * @param {Child} fields @param {Child} buttons
 * @param {(values: Record<string, string>) => Promise<unknown>} submit @returns {HTMLFormElement}
 */
export function form(fields, buttons, submit) {
  const onsubmit = async (event) => {
    event.preventDefault();
    if (node.ariaBusy) return;
    node.ariaBusy = "true";
    for (const error of node.querySelectorAll("p.error")) fill(error);
    for (const control of node.elements) control.ariaInvalid = null;
    await submit(Object.fromEntries(new FormData(node))).catch((error) => showError(node, error));
    node.ariaBusy = null;
  };
  const general = h("p.error", { role: "alert" });
  const node = h("form.form", { novalidate: true, onsubmit }, fields, general, h("div.row.end", null, buttons));
  return node;
}
