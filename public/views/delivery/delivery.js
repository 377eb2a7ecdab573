// One delivery: how it stands, what happened to it, and what it holds.

import { bodyViewer } from "../../body/viewer.js";
import { get } from "../../lib/api.js";
import { coalesced, on } from "../../lib/bus.js";
import { findEndpoint } from "../../lib/catalog.js";
import { fill, h, redraw } from "../../lib/dom.js";
import { exact, size } from "../../lib/format.js";
import { href } from "../../lib/route.js";
import { explanation, isTitleUnverified, outcome, spaced, title } from "../../lib/words.js";
import { badge, factList, pairs, section } from "../../ui/controls.js";
import { longText } from "../../ui/paged.js";
import { actions } from "./actions.js";
import { diagnosis } from "./diagnosis.js";
import { Story } from "./story.js";
import { tickCountdowns, timeline } from "./timeline.js";

/** @typedef {import("../../lib/api.js").Details} Details */
/** @typedef {import("../../lib/dom.js").Child} Child */

/** @param {Details} delivery @returns {string[]} What each destination that has not accepted it said last. */
function errors({ forwards, attemptHistory }) {
  const describe = ({ destinationId, error }) => {
    const last = attemptHistory.findLast((attempt) => attempt.destinationId === destinationId && attempt.error);
    return last?.message ? `${last.statusCode} ${last.message}` : (error ?? last?.error);
  };
  return forwards
    .filter(({ status }) => status !== "delivered")
    .map(describe)
    .filter(Boolean);
}

/** @param {Details} delivery @returns {Child} */
function standing(delivery) {
  const warning = isTitleUnverified(delivery) && h("span.muted", null, "unverified");
  return [
    h("div.row", null, badge(outcome(delivery)), h("h2", null, title(delivery)), warning),
    h("p", null, explanation(delivery)),
    errors(delivery).map((text) => h("code.callout", { "data-tone": "bad" }, text)),
  ];
}

/** @param {Details} delivery @returns {Child} */
function facts(delivery) {
  const { method, path, query, verification, eventId, endpointId: endpoint, account, subject, splitOf } = delivery;
  const link = (filters, text) =>
    h("a.mono", { href: href({ endpoint, delivery: delivery.id, ...filters }, {}) }, text);
  return factList({
    Received: [exact(delivery.receivedAt), delivery.remoteAddress && ` from ${delivery.remoteAddress}`],
    "First received": delivery.firstReceivedAt !== delivery.receivedAt && exact(delivery.firstReceivedAt),
    Endpoint: findEndpoint(delivery.endpointId)?.name,
    Request: h("code", null, longText(`${method} ${path || "/"}${query && `?${query}`}`)),
    Signature: verification === "skipped" ? "not checked" : spaced(verification),
    "Event id": eventId && h("code", null, eventId),
    Account: account && link({ account }, account),
    Subject: subject && link({ account: account ?? undefined, subject }, subject),
    "Item of": splitOf && link({ delivery: splitOf }, splitOf),
    "Not split": delivery.notSplit,
    "Delivery id": h("code", null, delivery.id),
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
  const [root, head, history, story] = [h("article"), h("header.standing"), h("div"), new Story()];
  const buttons = h("div");
  const showProblem = (message) => fill(root, h("p.placeholder", null, message));
  const draw = async (delivery) => {
    if (!root.contains(head)) {
      const isRejected = ["verification_failed", "key_unavailable"].includes(delivery.reason) && !delivery.recovered;
      fill(root, head, isRejected && diagnosis(delivery, life), buttons, facts(delivery), history, content(delivery));
    }
    redraw(head, [explanation(delivery), errors(delivery)], () => standing(delivery));
    redraw(buttons, [outcome(delivery), delivery.unresolved, delivery.attempts > 0], () => actions(delivery));
    const deliveries = await story.load(delivery);
    redraw(history, deliveries, () => timeline(deliveries, id, story.isCut));
  };
  const load = coalesced(200, async () => {
    if (life.aborted) return;
    await get(`deliveries/${id}/details`).then(draw, (error) => {
      if (error.status === 404) showProblem("There is no such delivery. It may have been deleted.");
      else if (!root.contains(head)) showProblem(error.message);
    });
  });
  const reload = () => {
    story.forget();
    load();
  };
  on("delivery", (other) => (story.noteChange(other) || other.id === id) && load(), life);
  on(
    "deleted",
    (other) => (other.id === id ? showProblem("This delivery was deleted.") : story.noteChange(other) && load()),
    life,
  );
  on("resync", reload, life);
  const ticking = setInterval(() => tickCountdowns(history), 500);
  life.addEventListener("abort", () => clearInterval(ticking));
  load();
  return root;
}
