// Where an endpoint's events name their account, subject and time, and how its batches are split.

import { call } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { exact } from "../../lib/format.js";
import { button, pairs } from "../../ui/controls.js";
import { field, input, textArea } from "../../ui/form.js";

const LABELS = { account: "Account", subject: "Subject", eventTime: "Event time" };
/** An empty field follows the provider, so this word stands for no selector at all. */
const NONE = "none";
const WHOLE_BODY = '""';

/** @param {string | string[] | null | undefined} selectors @returns {string} */
const lines = (selectors) => (selectors?.length === 0 ? NONE : [selectors ?? []].flat().join("\n"));

/** @param {string} text @returns {string | string[] | null} */
function readSelectors(text) {
  const selectors = text
    .split("\n")
    .map((line) => line.trim())
    .filter(Boolean);
  if (selectors.length > 1) return selectors;
  return selectors[0] === NONE ? [] : (selectors[0] ?? null);
}

/** @param {Record<string, string>} values @returns {object} */
const readAllSelectors = (values) =>
  Object.fromEntries(Object.keys(LABELS).map((name) => [name, readSelectors(values[name])]));

/** @param {Record<string, string>} values @returns {object} */
export function readSubjects(values) {
  const words = new Map([
    ["", false],
    ["false", false],
    ["true", true],
    [WHOLE_BODY, ""],
  ]);
  return { ...readAllSelectors(values), split: words.get(values.split.trim()) ?? values.split };
}

/** @param {Record<string, any>} found @returns {[string, string]} */
function previewRow({ id, eventType, account, subject, eventTime }) {
  const parts = [account && `account ${account}`, subject && `subject ${subject}`, eventTime && exact(eventTime)];
  return [eventType ?? id, parts.filter(Boolean).join(" · ") || "nothing found"];
}

/** @param {import("../../lib/api.js").Endpoint} endpoint @returns {HTMLElement} */
export function subjectFields(endpoint) {
  const controls = Object.keys(LABELS).map((name) =>
    textArea(name, lines(endpoint[name]), { placeholder: "The provider's" }),
  );
  const result = h("div", { "aria-live": "polite" });
  const preview = async () => {
    const values = Object.fromEntries(controls.map(({ name, value }) => [name, value]));
    const { deliveries } = await call("POST", `endpoints/${endpoint.id}/preview`, readAllSelectors(values));
    fill(
      result,
      deliveries.length ? pairs(deliveries.map(previewRow)) : h("p.muted", null, "No event has arrived yet."),
    );
  };
  const split = endpoint.split === "" ? WHOLE_BODY : endpoint.split || "";
  return h(
    "details",
    null,
    h("summary", null, "Accounts, subjects and batches"),
    h("p.hint", null, `A /json/pointer or header:Name on each line, or ${NONE}. The first that has a value counts.`),
    controls.map((control) => field(LABELS[control.name], control)),
    endpoint.id && [h("div.row", null, button("Try on recent events", preview)), result],
    field(
      "Split batches",
      input("split", String(split), { placeholder: "No" }),
      `true for the provider's own, a pointer such as /events, ${WHOLE_BODY} for the whole body, or lines.`,
    ),
  );
}
