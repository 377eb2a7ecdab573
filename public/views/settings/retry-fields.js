// The fields of a retry policy.
import { h } from "../../lib/dom.js";
import { durationInput, readDuration } from "../../ui/duration.js";
import { field, numberInput, numberOf } from "../../ui/form.js";

/** @param {Record<string, number> | null | undefined} policy @returns {HTMLElement} */
export function retryFields(policy) {
  return h(
    "div.columns",
    null,
    field("Attempts", numberInput("retry.maxAttempts", policy?.maxAttempts, { placeholder: 8 })),
    field("First wait", durationInput("retry.baseMs", policy?.baseMs, "1 s")),
    field("Growth", numberInput("retry.factor", policy?.factor, { placeholder: 5 })),
    field("Longest wait", durationInput("retry.maxDelayMs", policy?.maxDelayMs, "5 min")),
  );
}

/** @param {Record<string, string>} values @returns {object | null} Null if all are empty. */
export function readRetry(values) {
  const given = Object.entries({
    maxAttempts: numberOf(values["retry.maxAttempts"]),
    baseMs: readDuration(values, "retry.baseMs"),
    factor: numberOf(values["retry.factor"]),
    maxDelayMs: readDuration(values, "retry.maxDelayMs"),
  }).filter(([, value]) => value !== null);
  return given.length ? Object.fromEntries(given) : null;
}
