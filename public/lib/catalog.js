// The endpoints and the providers, which most views need.

import { loadAccount } from "./account.js";
import { get } from "./api.js";
import { coalesced, emit, on, sleep } from "./bus.js";
import { go, href, route } from "./route.js";

/** @type {import("./api.js").Endpoint[]} */
export let endpoints = [];
/** @type {Record<string, any>[]} */
export let providers = [];

/** @type {Map<string, import("./api.js").Endpoint>} By id, and by the alias with which alerts name them. */
let named = new Map();

/** @param {string | undefined} id @returns {import("./api.js").Endpoint | undefined} */
export const findEndpoint = (id) => named.get(id);

/** @param {import("./api.js").Endpoint} endpoint @returns {boolean} */
export const isTroubled = ({ health }) => health === "failing" || health === "refusing";

/** @param {string | undefined} id @returns {Record<string, any> | undefined} */
export const findProvider = (id) => providers.find((provider) => provider.id === id);

/** @param {string} endpointId @param {string | null} id @returns {import("./api.js").Destination | undefined} */
export const findDestination = (endpointId, id) =>
  findEndpoint(endpointId)?.destinations.find((destination) => destination.id === id);

/** @param {Record<string, number>} counts An endpoint's. @returns {number} */
export const storedCount = (counts) =>
  counts.captured + counts.pending + counts.duplicate + counts.delivered + counts.failed + counts.dead;

let newestAsked = 0;
let newestShown = 0;

/** @returns {Promise<void>} */
export async function loadCatalog() {
  await loadAccount();
  if (!providers.length) ({ providers } = await get("providers"));
  const turn = ++newestAsked;
  const response = await get("endpoints");
  if (turn < newestShown) return;
  newestShown = turn;
  endpoints = response.endpoints;
  named = new Map(endpoints.flatMap((it) => [it.alias ?? it.id, it.id].map((name) => [name, it])));
  emit("endpoints");
}

/** An alert names an endpoint by its alias, and so does the link in it. */
function followAlias() {
  const id = findEndpoint(route.endpoint)?.id;
  if (id && id !== route.endpoint) go(href({ endpoint: id }), { replace: true });
}

on("endpoints route", followAlias);
/** Thousands of endpoints take a while to load, so they are loaded less often. */
async function loadAtLeisure() {
  const began = performance.now();
  await loadCatalog();
  await sleep(Math.min((performance.now() - began) * 5, 5000));
}

on("activity", coalesced(400, loadAtLeisure));

/** The first load does not wait for the event stream, which may be refused. */
export async function loadUntilDone() {
  while (!newestShown) {
    const error = await loadCatalog().catch((error) => error);
    if (error?.status === 401) return;
    await sleep(2000);
  }
}
