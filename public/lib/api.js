// Calls to the API. Paths are relative, so the page works under a proxy's path prefix.

import { emit } from "./bus.js";

/** @typedef {Record<string, any>} Endpoint These four are as `api/openapi.json` describes them. */
/** @typedef {Record<string, any>} Destination */
/** @typedef {Record<string, any>} Summary */
/** @typedef {Record<string, any>} Details */

export class ApiError extends Error {
  name = "ApiError";

  /** @param {number} status 0 if there was no response. @param {{message: string, field?: string}} error */
  constructor(status, { message, field }) {
    super(message);
    this.status = status;
    this.field = field;
  }
}

/** @returns {never} */
function unreachable() {
  throw new ApiError(0, { message: "hookshelf does not respond. Check that the receiver is running." });
}

/** @param {string} path After `api/`. @param {RequestInit} [options] @returns {Promise<Response>} */
export async function request(path, options) {
  const response = await fetch(`api/${path}`, options).catch(unreachable);
  if (response.ok) return response;
  if (response.status === 401 && !(path === "session" && options?.method === "POST")) emit("signed-out");
  const body = await response.json().catch(() => ({}));
  throw new ApiError(response.status, body.error ?? { message: `The server responded with ${response.status}.` });
}

/**
 * A reviver. A number that JavaScript would round, such as an id in a filter, keeps its digits.
 * @param {string} _key @param {unknown} value @param {{source?: string}} [written] @returns {unknown}
 */
export function keepDigits(_key, value, { source = "" } = {}) {
  const isLong = typeof value === "number" && /^-?[\d.]{16,}$/.test(source);
  return isLong && String(value) !== source ? JSON.rawJSON(source) : value;
}

/** @param {string} method @param {string} path @param {object} [fields] @returns {Promise<any>} */
export async function call(method, path, fields) {
  const response = await request(path, { method, body: fields && JSON.stringify(fields) });
  if (response.status === 204) return null;
  return response
    .text()
    .then((text) => JSON.parse(text, keepDigits))
    .catch(unreachable);
}

/** @param {Record<string, unknown>} parameters @returns {string} Empty values are left out. */
export function query(parameters) {
  const given = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value));
  return given.size ? `?${given}` : "";
}

/** @param {string} path @param {Record<string, unknown>} [parameters] @returns {Promise<any>} */
export const get = (path, parameters = {}) => call("GET", path + query(parameters));

/** @param {string} id @returns {Promise<Uint8Array>} */
export async function getBody(id) {
  return new Uint8Array(await (await request(`deliveries/${id}/body`)).arrayBuffer().catch(unreachable));
}
