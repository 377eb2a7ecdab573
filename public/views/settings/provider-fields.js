// The fields that say how an endpoint verifies.

import { findProvider, providers } from "../../lib/catalog.js";
import { fill, h } from "../../lib/dom.js";
import { checkbox, field, input, select } from "../../ui/form.js";

/** The providers whose scheme the user describes. */
const CUSTOM = ["hmac", "token"];

/** @param {string | null | undefined} chosen @param {Record<string, string>} [first] @returns {HTMLSelectElement} */
export function providerSelect(chosen, first = {}) {
  const sorted = providers.toSorted((one, other) => one.name.localeCompare(other.name));
  return select("provider", { ...first, ...Object.fromEntries(sorted.map(({ id, name }) => [id, name])) }, chosen);
}

/** @param {string} name @param {boolean} [isSet] @returns {HTMLInputElement} */
export function secretInput(name, isSet) {
  return input(name, "", { type: "password", autocomplete: "new-password", placeholder: isSet && "Unchanged" });
}

/** @param {string} name @param {string} label @param {boolean} isSet @param {string} hint @returns {HTMLElement} */
export function optionalSecret(name, label, isSet, hint) {
  return h(
    "div.form",
    null,
    field(label, secretInput(name, isSet), hint),
    isSet && field("Remove it", checkbox(`remove ${name}`)),
  );
}

/** @param {Record<string, string>} values @param {string} name @returns {string | null | undefined} As a PATCH takes it. */
export const readOptionalSecret = (values, name) => values[name] || (values[`remove ${name}`] ? null : undefined);

/** @param {import("../../lib/api.js").Endpoint} endpoint @returns {import("../../lib/dom.js").Child} */
export function providerFields(endpoint) {
  const provider = providerSelect(endpoint.provider, { "": "None: accept every request" });
  const [hint, scheme] = [h("span"), endpoint.scheme ?? {}];
  const secret = field("Secret", secretInput("secret", endpoint.hasSecret), hint);
  const verifyToken = optionalSecret(
    "verifyToken",
    "Verify token",
    endpoint.hasVerifyToken,
    "Any text; give Meta the same.",
  );
  const headers = h(
    "div.columns",
    null,
    field("Header", input("scheme.header", scheme.header, { placeholder: "X-Signature" })),
    field("Event id header (optional)", input("scheme.eventIdHeader", scheme.eventIdHeader)),
  );
  const digest = h(
    "div.columns",
    null,
    field(
      "Hash",
      select("scheme.algorithm", { sha256: "SHA-256", sha1: "SHA-1", sha512: "SHA-512" }, scheme.algorithm),
    ),
    field("Written as", select("scheme.encoding", { hex: "Hex", base64: "Base64" }, scheme.encoding)),
    field("Prefix (optional)", input("scheme.prefix", scheme.prefix, { placeholder: "sha256=" })),
  );
  const update = () => {
    const known = findProvider(provider.value);
    secret.hidden = !known;
    verifyToken.hidden = provider.value !== "meta";
    headers.hidden = !CUSTOM.includes(provider.value);
    digest.hidden = provider.value !== "hmac";
    fill(
      hint,
      known?.secretHint,
      known?.confirmed === false && " This scheme follows third-party accounts, not an official source.",
    );
  };
  provider.addEventListener("change", update);
  update();
  return [field("Provider", provider), secret, verifyToken, headers, digest];
}

/** @param {Record<string, string>} values @returns {object} */
export function readProvider(values) {
  const { provider, secret } = values;
  if (!provider) return { provider: null, secret: null };
  const parts = ["header", "eventIdHeader", ...(provider === "hmac" ? ["algorithm", "encoding", "prefix"] : [])];
  const scheme = Object.fromEntries(parts.map((part) => [part, values[`scheme.${part}`] || null]));
  return {
    provider,
    secret: secret || undefined,
    previousSecret: readOptionalSecret(values, "previousSecret"),
    verifyToken: provider === "meta" ? readOptionalSecret(values, "verifyToken") : null,
    scheme: CUSTOM.includes(provider) ? { ...scheme, header: values["scheme.header"].trim() } : null,
  };
}
