// What each status and reason means.

/** @typedef {import("./api.js").Summary} Summary */

export const OUTCOMES = ["delivered", "captured", "duplicate", "pending", "failed", "dead", "refused"];
export const RECOVERABLE = ["verification_failed", "address_denied", "key_unavailable"];
const REFUSALS = [...RECOVERABLE, "body_too_large", "loop"];

const STATUSES = {
  pending: "It is stored, and is waiting for an attempt or is in one.",
  duplicate: "This event had already arrived, so the copy was kept and not forwarded.",
  delivered: "The app accepted it.",
  failed: "The app rejected it in a way that a retry would not fix.",
  dead: "It ran out of attempts before the app accepted it.",
};

const REASONS = {
  no_destination: "It was kept and not forwarded, because the endpoint had no destination.",
  filtered: "It was kept and not forwarded, because no destination's filter matched it.",
  cancelled: "It was cancelled, by an operator or by a transform, before an app accepted it. A replay sends it.",
  superseded: "A newer event of the same subject and type took its place. A replay sends it.",
  split: "It is a batch. Each of its items became a delivery of its own.",
  handshake: "The provider was testing the URL. It got the response that it needs, and nothing was forwarded.",
  body_too_large: "Its body was over the limit, so the sender got an error and only the headers were kept.",
  address_denied: "Its address is not among the endpoint's allowed ones, so the sender got 403. Allow it, and recover.",
  key_unavailable: "The provider's key could not be fetched, so the sender got 503. Recover it unless it comes again.",
  loop: "It had been relayed more than 8 times, so the sender got 508. A destination points back at an endpoint.",
};

const REJECTIONS = {
  missing_signature: "it has no signature",
  malformed_signature: "its signature is not in the provider's form",
  signature_mismatch: "its signature does not match",
  timestamp_out_of_tolerance: "the time that it signs is too far from the clock",
};

/** @param {Summary} delivery @returns {boolean} Also if it has been dismissed since. */
export const wasRefused = ({ reason, recovered }) => REFUSALS.includes(reason) && !recovered;

/** @param {Summary} delivery @returns {string} One of `OUTCOMES`. */
export const outcome = (delivery) => (wasRefused(delivery) && !delivery.dismissed ? "refused" : delivery.status);

/** @param {Summary} delivery @returns {string} */
export function explanation({ status, reason, verification, unresolved, recovered, dismissed, damaged }) {
  if (damaged) return "Its request lies in a damaged part of the database, so it cannot be shown or sent.";
  if (dismissed) return "It did not reach the app, and was dismissed. It stays stored, and a replay sends it.";
  if (recovered) return "It was refused on arrival, and has since been found to verify. Its event was taken in once.";
  if (reason === "handshake" && REJECTIONS[verification])
    return "It looked like the provider's test of the URL, but had a wrong token or offered an unwanted secret, so it was refused.";
  if (reason === "verification_failed") {
    return `The sender got 401, because ${REJECTIONS[verification]}. It was kept and not forwarded.`;
  }
  if (status !== "failed" && status !== "dead") return REASONS[reason] ?? STATUSES[status];
  return `${STATUSES[status]} ${unresolved ? "Replay it once the cause is fixed." : "It has since been replayed."}`;
}

/** @param {Summary} delivery @returns {string} */
export function title({ eventType, claimedEventType, method, path }) {
  return (eventType ?? claimedEventType ?? `${method} ${path || "/"}`).slice(0, 200);
}

/** @param {string} name As the API writes it. @returns {string} */
export const spaced = (name) => name.replaceAll("_", " ");

/** @param {Summary} delivery @returns {boolean} Whether its title is only what a refused request says of itself. */
export const isTitleUnverified = ({ eventType, claimedEventType }) => !eventType && Boolean(claimedEventType);
