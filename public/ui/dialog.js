// Modal forms and confirmations.

import { h } from "../lib/dom.js";
import { button } from "./controls.js";
import { form } from "./form.js";

/**
 * Stays open, with the error shown, if `submit` fails.
 * @param {{title: string, fields: import("../lib/dom.js").Child, action: string, isDangerous?: boolean,
 *   submit: (values: Record<string, string>) => Promise<unknown>}} options
 */
export function openDialog({ title, fields, action, isDangerous, submit }) {
  const buttons = [
    button("Cancel", () => dialog.close()),
    h(isDangerous ? "button.danger" : "button.primary", { type: "submit" }, action),
  ];
  const content = form(fields, buttons, async (values) => {
    await submit(values);
    dialog.close();
  });
  const dialog = showModal(title, content);
}

/** @param {string} title @param {import("../lib/dom.js").Child} content @returns {HTMLDialogElement} */
export function showModal(title, content) {
  const dialog = h("dialog", { "aria-label": title, onclose: () => dialog.remove() }, h("h2", null, title), content);
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/** @param {string} title @param {import("../lib/dom.js").Child} content */
export function openMessage(title, content) {
  const close = button("Close", () => dialog.close());
  const dialog = showModal(title, h("div.form", null, content, h("div.row.end", null, close)));
}

/** @param {string} title @param {string} consequence @param {() => Promise<unknown>} remove */
export function confirmDeletion(title, consequence, remove) {
  openDialog({ title, fields: h("p", null, consequence), action: "Delete", isDangerous: true, submit: remove });
}
