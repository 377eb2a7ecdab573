// One delivery: how it stands, what happened to it, and what it holds.

import { bodyViewer } from "../body/viewer.js";
import { get } from "../lib/api.js";
import { coalesced, on } from "../lib/bus.js";
import { findEndpoint } from "../lib/catalog.js";
import { fill, h, redraw } from "../lib/dom.js";
import { exact, size } from "../lib/format.js";
import { deliveryHref } from "../lib/route.js";
import { explanation, outcome, spaced, title } from "../lib/words.js";
import { badge, factList, pairs, section } from "../ui/controls.js";
import { longText, paged } from "../ui/paged.js";
import { actions } from "./actions.js";
import { attempts, tickCountdowns } from "./attempts.js";
import { diagnosis } from "./diagnosis.js";

/** @typedef {import("../lib/api.js").Details} Details */
/** @typedef {import("../lib/dom.js").Child} Child */

/** @param {(string | null)[]} ids @returns {Child} */
function links(ids) {
  const link = (id) => [h("a.mono", { href: deliveryHref(id) }, id), " "];
  return ids[0] && paged(ids.length, 10, (from, to) => ids.slice(from, to).map(link));
}

/** @param {Details} delivery @returns {Child} */
function facts(delivery) {
  const { method, path, query, verification, eventId } = delivery;
  return factList({
    Received: [exact(delivery.receivedAt), delivery.remoteAddress && ` from ${delivery.remoteAddress}`],
    "First received": delivery.firstReceivedAt !== delivery.receivedAt && exact(delivery.firstReceivedAt),
    Endpoint: findEndpoint(delivery.endpointId)?.name,
    Request: h("code", null, longText(`${method} ${path || "/"}${query && `?${query}`}`)),
    Signature: verification === "skipped" ? "not checked" : spaced(verification),
    "Event id": eventId && h("code", null, eventId),
    "Delivery id": h("code", null, delivery.id),
    "Replay of": links([delivery.replayOf]),
    "Duplicate of": links([delivery.duplicateOf]),
    Replays: links(delivery.replays),
    Duplicates: links(delivery.duplicates),
  });
}

/** What never changes is drawn once, so that an update leaves the reader's place alone. @param {Details} delivery @returns {Child} */
function content(delivery) {
  const download =
    delivery.size > 0 &&
    h("a", { href: `api/deliveries/${delivery.id}/body`, download: true }, `Download ${size(delivery.size)}`);
  return [
    section("Body", download, bodyViewer(delivery)),
    section("Headers", null, pairs(delivery.headers)),
    delivery.query && section("Query", null, pairs([...new URLSearchParams(delivery.query)])),
  ];
}

/** @param {string} id @param {AbortSignal} life @returns {HTMLElement} */
export function deliveryView(id, life) {
  const [root, head, about, history] = [h("article"), h("header.standing"), h("div"), h("div")];
  const showProblem = (message) => fill(root, h("p.placeholder", null, message));
  const draw = (delivery) => {
    if (!root.contains(head)) {
      const isRejected = delivery.reason === "verification_failed" && !delivery.recovered;
      fill(root, head, isRejected && diagnosis(delivery, life), actions(delivery), about, history, content(delivery));
    }
    redraw(head, explanation(delivery), () => [
      h("div.row", null, badge(outcome(delivery)), h("h2", null, title(delivery).slice(0, 200))),
      h("p", null, explanation(delivery)),
    ]);
    redraw(about, [delivery.replays, delivery.duplicates], () => facts(delivery));
    redraw(history, [delivery.forwards, delivery.attemptHistory], () => attempts(delivery));
  };
  const load = coalesced(200, async () => {
    if (life.aborted) return;
    await get(`deliveries/${id}/details`).then(draw, (error) => {
      if (error.status === 404) showProblem("There is no such delivery. It may have been deleted.");
      else if (!root.contains(head)) showProblem(error.message);
    });
  });
  on("delivery", (other) => [other.id, other.replayOf, other.duplicateOf].includes(id) && load(), life);
  on("deleted", (other) => other.id === id && showProblem("This delivery was deleted."), life);
  on("resync", load, life);
  const ticking = setInterval(() => tickCountdowns(history), 500);
  life.addEventListener("abort", () => clearInterval(ticking));
  load();
  return root;
}
