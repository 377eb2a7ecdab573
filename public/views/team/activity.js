// The audit log: who changed what.

import { get } from "../../lib/api.js";
import { keepCurrent } from "../../lib/bus.js";
import { h, redraw } from "../../lib/dom.js";
import { moment } from "../../lib/format.js";
import { button, pairs, section, timeLabel } from "../../ui/controls.js";

/** @typedef {Record<string, any>} Entry */

const DEEDS = {
  "endpoint.create": "created the endpoint",
  "endpoint.update": "changed the endpoint",
  "endpoint.delete": "deleted the endpoint",
  "destination.create": "added the destination",
  "destination.update": "changed the destination",
  "destination.delete": "deleted the destination",
  "token.create": "created the token",
  "token.revoke": "revoked the token",
  "delivery.replay": "replayed a delivery of",
  "delivery.delete": "deleted a delivery of",
  "deliveries.replay": "replayed deliveries of",
  "deliveries.recover": "recovered deliveries of",
  "deliveries.cancel": "cancelled deliveries of",
  "deliveries.dismiss": "dismissed deliveries of",
  "deliveries.delete": "deleted deliveries of",
  "deliveries.erase": "erased deliveries of",
};

/** @param {{from: unknown, to: unknown}} change @returns {string} */
function changeText({ from, to }) {
  const shown = (value) => (typeof value === "string" ? value : JSON.stringify(value));
  if (from === null) return shown(to);
  if (to === null) return `cleared, was ${shown(from)}`;
  return from === to ? "changed" : `${shown(from)} → ${shown(to)}`;
}

/** @param {Entry} entry @returns {HTMLElement} */
function entryCard({ at, actor, action, targetName, changes }) {
  const target = h("strong", null, targetName ?? "all endpoints");
  const deed = h("span.grow", null, h("strong", null, actor), ` ${DEEDS[action] ?? action} `, target);
  return h(
    "div.record",
    null,
    h("div.row", null, deed, h("span.muted", null, timeLabel(at, moment))),
    changes.length > 0 && pairs(changes.map((change) => [change.name, changeText(change)])),
  );
}

/** @param {string | undefined} endpoint @param {AbortSignal} life @returns {HTMLElement} */
export function activityPage(endpoint, life) {
  const list = h("div.entries");
  /** @type {{entries: Entry[], nextBefore: string | null}} */
  let shown = { entries: [], nextBefore: null };
  let hasPaged = false;
  const showOlder = async () => {
    hasPaged = true;
    const { entries, nextBefore } = await get("audit", { endpoint, before: shown.nextBefore });
    draw({ entries: [...shown.entries, ...entries], nextBefore });
  };
  const draw = (page) => {
    shown = page;
    redraw(list, page, () => [
      page.entries.length ? page.entries.map(entryCard) : h("p.muted", null, "Nothing yet."),
      page.nextBefore && h("div", null, button("Show older", showOlder)),
    ]);
  };
  keepCurrent({ topics: "endpoint", rest: 500, interval: 10_000, life }, async () => {
    const newest = await get("audit", { endpoint });
    if (!hasPaged) draw(newest);
  });
  return h("div.first", null, section("Activity", h("span.muted", null, "Kept for 400 days"), list));
}
