// The rows that are ticked. They are always among those that the list holds.

import { emit } from "../../lib/bus.js";

/** @type {Map<string, string>} Each delivery's id, with its endpoint's. */
export const ticked = new Map();

/** @param {import("../../lib/api.js").Summary[]} deliveries @param {boolean} isTicked */
export function setTicks(deliveries, isTicked) {
  for (const { id, endpointId } of deliveries) {
    if (isTicked) ticked.set(id, endpointId);
    else ticked.delete(id);
  }
  emit("ticks");
}

export function clearTicks() {
  ticked.clear();
  emit("ticks");
}
