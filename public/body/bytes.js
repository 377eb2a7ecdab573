// Bytes as text, as hex, and unpacked.

/** Of a body that is unpacked, or loaded without asking. */
export const LARGEST_SHOWN = 4 * 2 ** 20;

/** @param {Uint8Array} bytes @returns {string | null} Null unless they are UTF-8. A BOM is kept. */
export function utf8(bytes) {
  try {
    return new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(bytes);
  } catch {
    return null;
  }
}

/** @param {Uint8Array} bytes @returns {string} One character for each byte. */
export const latin1 = (bytes) => new TextDecoder("latin1").decode(bytes);

/** @param {Uint8Array} bytes @returns {string} */
export const toBase64 = (bytes) => btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""));

/** @param {Uint8Array} bytes @returns {boolean} */
export const isGzip = (bytes) => bytes[0] === 0x1f && bytes[1] === 0x8b && bytes[2] === 0x08;

/** @param {Uint8Array} packed @returns {Promise<{bytes: Uint8Array, isCut: boolean}>} Rejects if it is damaged. */
export async function gunzip(packed) {
  // Fed in small pieces: each is unpacked whole, and may grow a thousandfold.
  let at = 0;
  const pull = (stream) => {
    stream.enqueue(packed.subarray(at, at + 4096));
    at += 4096;
    if (at >= packed.length) stream.close();
  };
  const reader = new ReadableStream({ pull }).pipeThrough(new DecompressionStream("gzip")).getReader();
  const chunks = [];
  let length = 0;
  while (length <= LARGEST_SHOWN) {
    const { done, value } = await reader.read();
    if (done) break;
    chunks.push(value);
    length += value.length;
  }
  await reader.cancel();
  const bytes = new Uint8Array(await new Blob(chunks).slice(0, LARGEST_SHOWN).arrayBuffer());
  return { bytes, isCut: length > LARGEST_SHOWN };
}

/** @param {Uint8Array} bytes @param {number} row Of 16 bytes. @returns {string} */
export function hexRow(bytes, row) {
  const part = [...bytes.subarray(row * 16, row * 16 + 16)];
  const hex = part.map((byte) => byte.toString(16).padStart(2, "0")).join(" ");
  const text = part.map((byte) => (byte >= 32 && byte < 127 ? String.fromCharCode(byte) : ".")).join("");
  return `${(row * 16).toString(16).padStart(6, "0")}  ${hex.padEnd(47)}  ${text}`;
}
