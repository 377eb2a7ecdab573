// The fields that say how an endpoint verifies.

import { findProvider, providers } from "../lib/catalog.js";
import { fill, h } from "../lib/dom.js";
import { field, input, select } from "../ui/form.js";

/** @param {string | null | undefined} chosen @param {Record<string, string>} [first] @returns {HTMLSelectElement} */
export function providerSelect(chosen, first = {}) {
  const sorted = providers.toSorted((one, other) => one.name.localeCompare(other.name));
  return select("provider", { ...first, ...Object.fromEntries(sorted.map(({ id, name }) => [id, name])) }, chosen);
}

/** @param {string} name @param {boolean} [isSet] @returns {HTMLInputElement} */
export function secretInput(name, isSet) {
  return input(name, "", { type: "password", autocomplete: "new-password", placeholder: isSet && "Unchanged" });
}

/** @param {import("../lib/api.js").Endpoint} endpoint @returns {import("../lib/dom.js").Child} */
export function providerFields(endpoint) {
  const provider = providerSelect(endpoint.provider, { "": "None: accept every request" });
  const hint = h("span");
  const secret = field("Secret", secretInput("secret", endpoint.hasSecret), hint);
  const update = () => {
    secret.hidden = !provider.value;
    fill(hint, findProvider(provider.value)?.secretHint);
  };
  provider.addEventListener("change", update);
  update();
  return [field("Provider", provider), secret];
}

/** @param {Record<string, string>} values @returns {object} */
export function readProvider({ provider, secret }) {
  return provider ? { provider, secret: secret || undefined } : { provider: null, secret: null };
}
