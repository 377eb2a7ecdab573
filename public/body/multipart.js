// Splits a multipart body into its parts.

import { latin1, utf8 } from "./bytes.js";

/** @typedef {{name?: string, filename?: string, contentType?: string, bytes: Uint8Array}} Part */

/** @param {string} text @param {string} name @returns {string | undefined} */
function parameter(text, name) {
  const found = new RegExp(`;\\s{0,8}${name}=(?:"([^"]*)"|([^;\\s]+))`, "i").exec(text);
  return found?.[1] ?? found?.[2];
}

/** @param {Uint8Array} bytes @param {string} contentType @returns {Part[]} Empty unless it is multipart. */
export function parseMultipart(bytes, contentType) {
  const boundary = /^multipart\//i.test(contentType) && parameter(contentType, "boundary");
  if (!boundary) return [];
  const delimiter = `\r\n--${boundary}`;
  // The line break before the first delimiter is not sent, so it is put in and counted out.
  const [preamble, ...pieces] = `\r\n${latin1(bytes)}`.split(delimiter);
  let end = preamble.length - 2;
  return pieces.flatMap((piece) => {
    const start = end + delimiter.length;
    end = start + piece.length;
    const headLength = piece.indexOf("\r\n\r\n");
    if (piece.startsWith("--") || headLength < 0) return [];
    const head = utf8(bytes.subarray(start, start + headLength)) ?? piece.slice(0, headLength);
    return {
      name: parameter(head, "name"),
      filename: parameter(head, "filename"),
      contentType: /^content-type:(.*)$/im.exec(head)?.[1].trim(),
      bytes: bytes.subarray(start + headLength + 4, end),
    };
  });
}
