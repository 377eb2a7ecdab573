// Creating the webhook at the provider from an API token, and catching up with it.

import { may } from "../../lib/account.js";
import { call } from "../../lib/api.js";
import { findEndpoint, findProvider, loadCatalog } from "../../lib/catalog.js";
import { h } from "../../lib/dom.js";
import { counted, moment } from "../../lib/format.js";
import { button, factList, section, timeLabel } from "../../ui/controls.js";
import { openDialog } from "../../ui/dialog.js";
import { field, input, textArea } from "../../ui/form.js";
import { toast } from "../../ui/toast.js";
import { secretInput } from "./provider-fields.js";

/** @typedef {import("../../lib/api.js").Endpoint} Endpoint */
/** @typedef {import("../../lib/dom.js").Child} Child */

/** @param {Endpoint} endpoint @returns {Child} */
function connectFields({ provider, providerApi, hasSecret }) {
  const { api } = findProvider(provider);
  const url = field("The server's address", input("providerApi.url", providerApi?.url, { inputmode: "url" }));
  const app = provider === "github" && [
    field("A GitHub App's id", input("providerApi.appId", providerApi?.appId), "In place of the token and the target."),
    field("Its private key", textArea("providerApi.privateKey", providerApi?.privateKey)),
  ];
  return [
    field("API token", secretInput("providerApi.token", Boolean(providerApi?.token)), api.rights),
    api.target && field("Target", input("providerApi.target", providerApi?.target), `Give ${api.target}.`),
    api.needsUrl && url,
    provider === "shopify" && !hasSecret && field("Your app's client secret", secretInput("secret")),
    field(
      "Events",
      input("events", "", { placeholder: provider === "shopify" ? "orders/create, orders/paid" : "All" }),
      "Separated by commas. A webhook that exists keeps its own if this is empty.",
    ),
    !api.needsUrl && h("details", null, h("summary", null, "More options"), url, app),
  ];
}

/** @param {Endpoint} endpoint */
function openConnect(endpoint) {
  const { name } = findProvider(endpoint.provider);
  const submit = async (values) => {
    const typed = (key) => values[`providerApi.${key}`]?.trim() || undefined;
    const [appId, url] = [typed("appId"), typed("url")];
    const providerApi = {
      token: typed("token") ?? (appId ? undefined : findEndpoint(endpoint.id).providerApi?.token),
      target: typed("target"),
      url: url && !url.includes("://") ? `https://${url}` : url,
      appId,
      privateKey: typed("privateKey"),
    };
    await call("PATCH", `endpoints/${endpoint.id}`, { providerApi, secret: values.secret || undefined });
    const events = values.events.split(/[\s,]+/).filter(Boolean);
    const connecting = call("POST", `endpoints/${endpoint.id}/connect`, events.length ? { events } : {});
    const { created } = await connecting.finally(loadCatalog);
    toast(created ? `Created the webhook at ${name}.` : `The webhook at ${name} is up to date.`);
  };
  openDialog({ title: `Connect to ${name}`, action: "Connect", fields: connectFields(endpoint), submit });
}

/** @param {Endpoint} endpoint @param {import("../../lib/dom.js").Attributes} [attributes] @returns {Child} */
export function connectButton({ id, provider, providerApi, hasSecret }, attributes) {
  const known = may("administer") && findProvider(provider);
  const label = providerApi && hasSecret ? "Connect again…" : `Connect to ${known?.name}…`;
  return known?.api && button(label, () => openConnect(findEndpoint(id)), attributes);
}

/** @param {string} id @returns {Promise<void>} */
async function catchUpNow(id) {
  const { listed, missing, requested } = await call("POST", `endpoints/${id}/catch-up`).finally(loadCatalog);
  const result = missing ? `${missing} never arrived, and ${requested} of those were asked for` : "none is missing";
  toast(`Compared ${counted(listed, "event")}: ${result}.`);
}

/** @param {Endpoint} endpoint @returns {string[]} What someone should know at once. */
export function catchUpWarnings({ catchUp }) {
  const givenUp =
    catchUp?.givenUp > 0 && `${counted(catchUp.givenUp, "event")} never arrived, though asked for five times.`;
  return [catchUp?.error && `Catching up failed. ${catchUp.error}`, givenUp].filter(Boolean);
}

/** @param {Endpoint} endpoint @returns {Child} */
export function connectionSection(endpoint) {
  const { id, provider, providerApi, catchUp } = endpoint;
  const forget = () => call("PATCH", `endpoints/${id}`, { providerApi: null }).then(loadCatalog);
  return section(
    `${findProvider(provider).name}'s API`,
    connectButton(endpoint),
    factList({
      Target: providerApi.target ?? (providerApi.appId && `The App ${providerApi.appId}`),
      Server: providerApi.url,
      "Last caught up": catchUp && (catchUp.lastAt ? timeLabel(catchUp.lastAt, moment) : "Not yet"),
      Recovered: catchUp && counted(catchUp.recovered, "event"),
      Problem: catchUpWarnings(endpoint).join(" "),
    }),
    h("div.row", null, catchUp && button("Catch up now", () => catchUpNow(id)), button("Remove the token", forget)),
  );
}
