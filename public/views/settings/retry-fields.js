// The fields of a retry policy.

import { h } from "../../lib/dom.js";
import { field, numberInput, numberOf } from "../../ui/form.js";

const FIELDS = {
  maxAttempts: ["Attempts", 8],
  baseMs: ["First wait (ms)", 1000],
  factor: ["Growth", 5],
  maxDelayMs: ["Longest wait (ms)", 300000],
};

/** @param {Record<string, number> | null | undefined} policy @returns {HTMLElement} */
export function retryFields(policy) {
  const one = ([name, [label, placeholder]]) =>
    field(label, numberInput(`retry.${name}`, policy?.[name], { placeholder }));
  return h("div.columns", null, Object.entries(FIELDS).map(one));
}

/** @param {Record<string, string>} values @returns {object | null} Null if all are empty. */
export function readRetry(values) {
  const given = Object.keys(FIELDS)
    .map((name) => [name, numberOf(values[`retry.${name}`])])
    .filter(([, value]) => value !== null);
  return given.length ? Object.fromEntries(given) : null;
}
