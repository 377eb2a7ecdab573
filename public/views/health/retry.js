// The button that ends a destination's waits.
import { call } from "../../lib/api.js";
import { button } from "../../ui/controls.js";
import { toast } from "../../ui/toast.js";

/** @param {string[]} destinations @param {import("../../lib/dom.js").Attributes} [attributes] @returns {HTMLButtonElement} */
export function retryButton(destinations, attributes) {
  const retry = async () => {
    for (const id of new Set(destinations)) await call("POST", `destinations/${id}/retry`);
    toast("Retrying now.");
  };
  return button("Retry now", retry, attributes);
}
