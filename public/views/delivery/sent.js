// The request that a transform made.

import { h } from "../../lib/dom.js";
import { size } from "../../lib/format.js";
import { pairs } from "../../ui/controls.js";
import { longText } from "../../ui/paged.js";

/** @typedef {import("../../lib/dom.js").Child} Child */

/** @param {string[]} logs @returns {Child} */
export const logLines = (logs) =>
  logs.length > 0 && [h("p.muted", null, "console.log"), h("pre.code.logs", null, logs.join("\n"))];

/** @param {Record<string, any>} sent @returns {Child} */
export function sentRequest({ method, path, query, headers, bodyText, cancelled, logs, size: bytes }) {
  if (cancelled) return [h("p", null, "Cancelled by the transform: nothing is sent."), logLines(logs)];
  const isCut = bodyText !== null && new Blob([bodyText]).size < bytes;
  return [
    h("code", null, `${method} ${path || "/"}${query && `?${query}`}`),
    pairs(headers),
    bodyText === null
      ? h("p.muted", null, `${size(bytes)} that are not text`)
      : h("pre.code", null, longText(bodyText)),
    isCut && h("p.muted", null, `That is the start of ${size(bytes)}.`),
    logLines(logs),
  ];
}
