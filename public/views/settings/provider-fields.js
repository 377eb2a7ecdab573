// The fields that say how an endpoint verifies.

import { findProvider, providers } from "../../lib/catalog.js";
import { fill, h } from "../../lib/dom.js";
import { checkbox, field, input, numberOf, select, textArea } from "../../ui/form.js";

/** @typedef {import("../../lib/api.js").Endpoint} Endpoint */
/** @typedef {{name: string, label: string, hint: string, required: boolean, kind: string, choices: string[]}} Setting */

/** A provider with more settings than this shows only the first ones at once. */
const MOST_SHOWN = 4;

/** @param {Record<string, any>[]} among @returns {Record<string, string>} Their names by id, in order. */
const namesOf = (among) =>
  Object.fromEntries(
    among.toSorted((one, other) => one.name.localeCompare(other.name)).map(({ id, name }) => [id, name]),
  );

/** @param {string | null | undefined} chosen @param {Record<string, string>} [first] @returns {HTMLSelectElement} */
export const providerSelect = (chosen, first = {}) => select("provider", { ...first, ...namesOf(providers) }, chosen);

/** Narrows the list as the user types, and chooses the best match. @param {HTMLSelectElement} list @returns {HTMLElement} */
function providerSearch(list) {
  const [all, count] = [[...list.options], h("span", { role: "status" })];
  const plain = (text) => text.toLowerCase().replace(/[^a-z0-9]/g, "");
  const oninput = ({ target }) => {
    const [wanted, chosen] = [plain(target.value), list.value];
    const having = (test) => providers.filter(({ id, name, aliases }) => [id, name, ...aliases].map(plain).some(test));
    const found = having((name) => name.includes(wanted));
    const shown = found.length ? found : ["hmac", "token", "basic"].map(findProvider);
    list.replaceChildren(...all.filter(({ value }) => !wanted || shown.some(({ id }) => id === value)));
    const [best] = [...having((name) => name === wanted), ...having((name) => name.startsWith(wanted)), ...shown];
    list.value = wanted ? best.id : chosen;
    fill(
      count,
      wanted &&
        (found.length ? `${found.length} found.` : "None has that name. HMAC, a token or Basic fits most others."),
    );
    list.dispatchEvent(new Event("change", { bubbles: true }));
  };
  const onkeydown = (event) => event.key === "Enter" && event.preventDefault();
  const box = input(undefined, "", { type: "search", placeholder: "Stripe, svix, twitter…", oninput, onkeydown });
  return field("Find a sender", box, count);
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
  const provider = providerSelect(endpoint.provider, { "": "None: accept every request" });
  const [hint, remark, laterHint, settings] = [h("span"), h("span"), h("span"), h("div.form")];
  const secret = field("Secret", secretInput("secret", endpoint.hasSecret), hint);
  const later = checkbox("awaitingSecret", endpoint.awaitingSecret);
  const laterField = field("I do not have the secret yet", later, laterHint);
  const verifyToken = optionalSecret(
    "verifyToken",
    "Verify token",
    endpoint.hasVerifyToken,
    "Any text; give Meta the same.",
  );
  const update = () => {
    const known = findProvider(provider.value);
    const isSame = provider.value === endpoint.provider;
    secret.hidden = !known?.needsSecret;
    laterField.hidden = secret.hidden || Boolean(endpoint.hasSecret);
    later.checked = isSame ? endpoint.awaitingSecret : Boolean(known?.secretComesLater);
    verifyToken.hidden = provider.value !== "meta";
    fill(hint, known?.secretHint);
    fill(
      laterHint,
      known?.api
        ? "You get the URL now, and can then have hookshelf create the webhook from an API token."
        : "You get the URL now. Requests are refused and kept until the secret is set, and can be recovered then.",
    );
    fill(
      remark,
      known?.needsSecret === false && known.secretHint,
      known?.confirmed === false && " This scheme follows third-party accounts, not an official source.",
    );
    settings.hidden = !known?.settings.length;
    fill(settings, known && settingFields(known.settings, (isSame && endpoint.scheme) || {}));
  };
  provider.addEventListener("change", update);
  update();
  const choice = h("div.columns", null, providerSearch(provider), field("Provider", provider, remark));
  return [choice, secret, laterField, verifyToken, settings];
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
  const { provider, secret } = values;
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
    awaitingSecret: needsSecret && !endpoint.hasSecret && Boolean(values.awaitingSecret),
    previousSecret: readOptionalSecret(values, "previousSecret"),
    verifyToken:
      provider === "meta" ? readOptionalSecret(values, "verifyToken") : provider === "strava" ? undefined : null,
    scheme: Object.fromEntries([...kept, ...scheme]),
  };
}
