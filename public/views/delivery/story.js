// Gathers the deliveries of one event: the request that arrived, and its recoveries, replays and duplicates.

import { get } from "../../lib/api.js";

/** @typedef {import("../../lib/api.js").Details} Details */

/** A story with more deliveries shows these and says so. */
const MOST_DELIVERIES = 30;

export class Story {
  /** @type {Map<string, Details | null>} Null for one that was deleted. */
  #known = new Map();
  isCut = false;

  /** @param {Partial<Details>} other @returns {boolean} Whether it belongs to the story. If so, the next `load` reads it again. */
  noteChange({ id, replayOf, duplicateOf }) {
    return [id, replayOf, duplicateOf].filter((related) => this.#known.delete(related)).length > 0;
  }

  forget() {
    this.#known.clear();
  }

  /** @param {Details} start @returns {Promise<Details[]>} Oldest first. */
  async load(start) {
    this.#known.set(start.id, start);
    const [wanted, found] = [new Set([start.id]), []];
    for (const id of wanted) {
      if (found.length === MOST_DELIVERIES) break;
      const delivery = this.#known.has(id)
        ? this.#known.get(id)
        : await get(`deliveries/${id}/details`).catch(() => null);
      this.#known.set(id, delivery);
      if (!delivery) continue;
      found.push(delivery);
      const { replayOf, duplicateOf, replays, duplicates } = delivery;
      // The newest replays decide the final result, so they come before the rest.
      const related = [replayOf, duplicateOf, ...replays.toReversed(), ...duplicates.slice(-3)];
      for (const other of related.filter(Boolean)) wanted.add(other);
    }
    this.isCut = found.length === MOST_DELIVERIES || found.some(({ duplicates }) => duplicates.length > 3);
    return found.sort((one, other) => (one.id < other.id ? -1 : 1));
  }
}

/** @param {Details[]} deliveries One event's. @returns {Details} The one that says how the event stands. */
export function deciding(deliveries) {
  // An edited copy, or one sent to another URL, did not get this event to the app.
  const counts = ({ edited, status, forwards }) =>
    !edited && status !== "duplicate" && forwards.every(({ destinationId }) => destinationId);
  const own = deliveries.filter(counts);
  const open = own.findLast(({ unresolved, status }) => unresolved || status === "pending");
  return open ?? own.at(-1) ?? deliveries.at(-1);
}
