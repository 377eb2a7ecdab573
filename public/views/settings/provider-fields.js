// The fields that say how an endpoint verifies.

import { ApiError } from "../../lib/api.js";
import { findProvider, providers } from "../../lib/catalog.js";
import { fill, h, withCode } from "../../lib/dom.js";
import { checkbox, field, input, numberOf, select, textArea } from "../../ui/form.js";

/** @typedef {import("../../lib/api.js").Endpoint} Endpoint */
/** @typedef {{name: string, label: string, hint: string, required: boolean, kind: string, choices: string[]}} Setting */

/** A provider with more settings than this shows only the first ones at once. */
const MOST_SHOWN = 4;

const NO_SUCH_PROVIDER = "None has that name. HMAC, Token or Basic fits most other senders.";

/** @param {string} typed @returns {Record<string, any>[]} Those with exactly this name, or else with it in a name. */
function providersNamed(typed) {
  const plain = (text) => text.toLowerCase().replace(/[^\p{L}\d]/gu, "");
  const having = (test) => providers.filter(({ id, name, aliases }) => [id, name, ...aliases].map(plain).some(test));
  const [exact] = [findProvider(typed), ...having((name) => name === plain(typed))].filter(Boolean);
  return exact ? [exact] : having((name) => name.includes(plain(typed)));
}

/** @param {Record<string, any>[]} found @returns {string} */
const whichProvider = (found) =>
  found.length
    ? `Which one? ${found
        .slice(0, 5)
        .map(({ name }) => name)
        .join(", ")}${found.length > 5 ? "…" : ""}`
    : NO_SUCH_PROVIDER;

/** @param {string} typed @returns {string | null} Its id. */
export function readProviderName(typed) {
  if (!typed.trim()) return null;
  const found = providersNamed(typed);
  if (found.length !== 1) throw new ApiError(400, { field: "provider", message: whichProvider(found) });
  return found[0].id;
}

/** One box that suggests as the user types. @param {string | null | undefined} chosen @param {import("../../lib/dom.js").Child} [hint] @returns {HTMLElement} */
export function providerField(chosen, hint) {
  const names = providers.toSorted((one, other) => one.name.localeCompare(other.name));
  const options = names.map(({ name, aliases }) =>
    h("option", { value: name }, aliases.length > 0 && [name, ...aliases].join(", ")),
  );
  const root = field(
    "Provider",
    input("provider", findProvider(chosen)?.name, { placeholder: "Stripe, GitHub, Shopify…" }),
    hint,
  );
  const box = root.querySelector("input");
  box.setAttribute("list", `${box.id}-names`);
  root.append(h("datalist", { id: `${box.id}-names` }, options));
  return root;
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

/** @param {Setting} setting @param {Record<string, any>} scheme @returns {HTMLElement} */
function settingField({ name, label, hint, required, kind, choices }, scheme) {
  const [path, value] = [`scheme.${name}`, scheme[name]];
  const chosen = choices.find((choice) => choice.toLowerCase() === value?.toLowerCase());
  const controls = {
    boolean: () => checkbox(path, value),
    pem: () => textArea(path, value),
    // It holds the mask, which keeps the secret; emptying it removes it.
    secret: () => input(path, value, { type: "password", autocomplete: "new-password" }),
    text: () => input(path, name === "signed" ? value?.replaceAll("\n", "\\n") : value),
  };
  const control = choices.length
    ? select(path, Object.fromEntries(choices.map((choice) => [choice, choice])), chosen)
    : (controls[kind] ?? controls.text)();
  return field(required || choices.length || kind === "boolean" ? label : `${label} (optional)`, control, hint);
}

/** @param {Setting[]} settings @param {Record<string, any>} scheme @returns {import("../../lib/dom.js").Child} */
function settingFields(settings, scheme) {
  const fields = settings.map((setting) => settingField(setting, scheme));
  const open = settings.slice(MOST_SHOWN).some(({ name }) => name in scheme);
  const rest = fields.splice(MOST_SHOWN);
  return [fields, rest.length > 0 && h("details", { open }, h("summary", null, "More of the scheme"), rest)];
}

/** @param {Endpoint} endpoint @returns {import("../../lib/dom.js").Child} */
export function providerFields(endpoint) {
  const [hint, remark, settings] = [h("span"), h("span", { role: "status" }), h("div.form")];
  const choice = providerField(endpoint.provider, remark);
  const secret = field("Secret", secretInput("secret", endpoint.hasSecret), hint);
  const verifyToken = optionalSecret(
    "verifyToken",
    "Verify token",
    endpoint.hasVerifyToken,
    "Any text; give Meta the same.",
  );
  let shown = null;
  const update = () => {
    const typed = choice.querySelector("input").value.trim();
    const found = typed ? providersNamed(typed) : [];
    const known = found.length === 1 ? found[0] : undefined;
    fill(
      remark,
      typed ? !known && whichProvider(found) : "Leave it empty to accept every request, unverified.",
      known && known.name !== typed && `${known.name}. `,
      known?.needsSecret === false && withCode(known.secretHint),
      known?.confirmed === false && " This scheme follows third-party accounts, not an official source.",
    );
    if (known === shown) return;
    shown = known;
    secret.hidden = !known?.needsSecret;
    verifyToken.hidden = known?.id !== "meta";
    const later = known?.api ? "or to have hookshelf create the webhook" : "and set it later";
    fill(
      hint,
      known && withCode(known.secretHint),
      !endpoint.hasSecret && ` Leave it empty to get the URL first, ${later}.`,
    );
    settings.hidden = !known?.settings.length;
    fill(settings, known && settingFields(known.settings, (known.id === endpoint.provider && endpoint.scheme) || {}));
  };
  choice.addEventListener("input", update);
  update();
  return [choice, secret, verifyToken, settings];
}

/** @param {Setting} setting @param {string | undefined} typed @returns {unknown} Undefined where the default holds. */
function readSetting({ name, kind, choices, required }, typed) {
  if (!typed || (!required && typed === choices[0])) return required ? "" : undefined;
  if (kind === "boolean") return true;
  if (kind === "number") return numberOf(typed);
  if (name === "signed") return typed.replaceAll("\\n", "\n");
  return ["prefix", "separator"].includes(name) || kind === "secret" ? typed : typed.trim();
}

/** @param {Record<string, string>} values @param {Endpoint} endpoint @returns {object} */
export function readProvider(values, endpoint) {
  const [provider, secret] = [readProviderName(values.provider), values.secret];
  if (!provider) return { provider: null, secret: null };
  const { settings, needsSecret } = findProvider(provider);
  // Any provider can be told where an event's id and type are, though the form has fields for that only with some.
  const kept = Object.entries((provider === endpoint.provider && endpoint.scheme) || {}).filter(([name]) =>
    name.startsWith("event"),
  );
  const scheme = settings.map((setting) => [setting.name, readSetting(setting, values[`scheme.${setting.name}`])]);
  return {
    provider,
    secret: needsSecret ? secret || undefined : null,
    awaitingSecret: needsSecret && !endpoint.hasSecret && !secret,
    previousSecret: readOptionalSecret(values, "previousSecret"),
    verifyToken:
      provider === "meta" ? readOptionalSecret(values, "verifyToken") : provider === "strava" ? undefined : null,
    scheme: Object.fromEntries([...kept, ...scheme]),
  };
}
