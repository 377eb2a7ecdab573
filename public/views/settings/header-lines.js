// Headers as lines of text.

import { ApiError } from "../../lib/api.js";

/** @param {Record<string, string> | undefined} headers @returns {string} */
export const headerLines = (headers) =>
  Object.entries(headers ?? {})
    .map(([name, value]) => `${name}: ${value}`)
    .join("\n");

/** @param {Record<string, string>} values @param {string} field @returns {Record<string, string> | undefined} */
export function readHeaders(values, field) {
  const lines = values[field].split("\n").filter((line) => line.trim());
  const pairs = lines.map((line) =>
    /^([^:]*):(.*)$/s
      .exec(line)
      ?.slice(1)
      .map((part) => part.trim()),
  );
  if (pairs.includes(undefined)) throw new ApiError(400, { field, message: "write each line as Name: value" });
  return pairs.length ? Object.fromEntries(pairs) : undefined;
}
