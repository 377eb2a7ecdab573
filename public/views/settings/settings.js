// An endpoint's settings, and all that deletes.

import { on } from "../../lib/bus.js";
import { findEndpoint, findProvider } from "../../lib/catalog.js";
import { h, redraw } from "../../lib/dom.js";
import { duration } from "../../lib/format.js";
import { pageHref } from "../../lib/route.js";
import { button, factList, section } from "../../ui/controls.js";
import { destinationsSection } from "../health/destinations.js";
import { deleteSelection } from "../list/bulk.js";
import { connectButton, connectionSection } from "./connect.js";
import { deleteEndpoint, editEndpoint } from "./endpoint-form.js";
import { eventTypesSection } from "./event-types.js";
import { sampleButtons } from "./try-it.js";

/** @typedef {import("../../lib/api.js").Endpoint} Endpoint */
/** @typedef {import("../../lib/dom.js").Child} Child */

/** @param {Endpoint} endpoint @returns {Child} */
function general(endpoint) {
  const { id, url, provider, expectEverySeconds, retentionSeconds, respondFrom } = endpoint;
  return section(
    "Settings",
    button("Edit endpoint", () => editEndpoint(findEndpoint(id))),
    factList({
      URL: h("code", null, url),
      Verifies: findProvider(provider)?.name ?? "Nothing: every request is accepted",
      Addresses: endpoint.allowedAddresses.join(", "),
      Origins: endpoint.allowedOrigins.join(", "),
      Expects: expectEverySeconds && `A request at least every ${duration(expectEverySeconds * 1000)}`,
      Responds:
        respondFrom && `As ${respondFrom.destination} does, if that is within ${duration(respondFrom.withinMs)}`,
      Keeps: retentionSeconds && `Finished deliveries for ${duration(retentionSeconds * 1000)}`,
    }),
    h(
      "div.row",
      null,
      sampleButtons(endpoint),
      !endpoint.providerApi && connectButton(endpoint),
      h("a.button", { href: pageHref("activity") }, "Who changed it"),
    ),
  );
}

/** @param {string} id @returns {Child} */
function deletion(id) {
  const buttons = [
    button("Delete its deliveries", () => deleteSelection([{ endpoint: id, selection: {} }]), { class: "risky" }),
    button("Delete endpoint", () => deleteEndpoint(findEndpoint(id)), { class: "risky" }),
  ];
  return section("Delete", null, h("div.row", null, buttons));
}

/** @param {string | undefined} id @param {AbortSignal} life @returns {Child} */
export function settingsPage(id, life) {
  if (!findEndpoint(id)) return h("p.placeholder", null, "There is no such endpoint. It may have been deleted.");
  const [top, connection] = [h("div.first"), h("div")];
  const draw = () => {
    const endpoint = findEndpoint(id);
    redraw(top, { ...endpoint, counts: null, destinations: null }, () => endpoint && general(endpoint));
    const { providerApi, catchUp, hasSecret } = endpoint ?? {};
    redraw(connection, [providerApi, catchUp, hasSecret], () => providerApi && connectionSection(endpoint));
  };
  on("endpoints", draw, life);
  draw();
  return [top, destinationsSection(id, life), connection, eventTypesSection(id), deletion(id)];
}
