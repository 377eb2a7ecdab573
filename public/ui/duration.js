// Fields for a length of time, which people write as "30s" or "2 days". The API has a number, in the unit that ends
// the field's name.
import { ApiError } from "../lib/api.js";
import { exactDuration, UNITS } from "../lib/format.js";
import { input } from "./form.js";

const SPELLINGS = {
  ms: /^(ms|millis(econds?)?)$/,
  s: /^(s|secs?|seconds?)$/,
  min: /^(m|mins?|minutes?)$/,
  h: /^(h|hrs?|hours?)$/,
  d: /^(d|days?)$/,
};
const PART = /(\d+(?:\.\d+)?)\s*([a-z]+)[\s,]*/g;

/** @param {string} name @returns {number} */
const unitOf = (name) => (name.endsWith("Seconds") ? UNITS.s : UNITS.ms);

/** @param {string} name @param {number | null | undefined} value @param {string} [placeholder] @returns {HTMLInputElement} */
export function durationInput(name, value, placeholder) {
  return input(name, value == null ? "" : exactDuration(value * unitOf(name)), { placeholder });
}

/** @param {Record<string, string>} values @param {string} name @returns {number | null} */
export function readDuration(values, name) {
  const text = values[name].trim().toLowerCase();
  if (!text || text === "0") return text ? 0 : null;
  const length = ([, count, word]) => count * UNITS[Object.keys(SPELLINGS).find((unit) => SPELLINGS[unit].test(word))];
  const total = Math.round([...text.matchAll(PART)].reduce((sum, part) => sum + length(part), 0)) / unitOf(name);
  if (text.replace(PART, "") || !Number.isInteger(total)) {
    const examples = unitOf(name) === UNITS.s ? "30s, 15 min or 7 days" : "500ms, 30s or 5 min";
    throw new ApiError(400, { field: name, message: `write it with a unit, such as ${examples}` });
  }
  return total;
}
