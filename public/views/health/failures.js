// The unresolved deliveries, one row for each cause.

import { may } from "../../lib/account.js";
import { call, get } from "../../lib/api.js";
import { keepCurrent } from "../../lib/bus.js";
import { h, redraw, syncList } from "../../lib/dom.js";
import { brief, moment } from "../../lib/format.js";
import { href, route } from "../../lib/route.js";
import { badge, button, section, timeLabel } from "../../ui/controls.js";
import { toast } from "../../ui/toast.js";
import { replaySelection } from "../list/replay.js";
import { drawBlocked } from "./blocked.js";
import { placeName } from "./destinations.js";

/** @typedef {Record<string, any>} Failure */

/** @param {Failure} failure @returns {import("../../lib/dom.js").Child} */
function description(failure) {
  const { key, endpointId, destinationId, eventType, statusCode, message, firstAt, lastAt, sampleId, nextProbeAt } =
    failure;
  const target = href({ endpoint: endpointId, failure: key, delivery: sampleId }, {});
  const heading = eventType?.slice(0, 200) ?? "Deliveries";
  return [
    h("div.row", null, h("a", { href: target }, heading), badge("dead", statusCode ?? "no response")),
    h("code", null, message),
    h(
      "p.muted",
      null,
      `${placeName(endpointId, destinationId)} · since `,
      timeLabel(firstAt, moment),
      " · last ",
      timeLabel(lastAt, moment),
    ),
    nextProbeAt && h("p.muted", null, `One is tried at ${brief(nextProbeAt)}. If the app accepts it, the rest follow.`),
  ];
}

/** The count changes apart from the button, so that traffic cannot swallow a click. @param {HTMLElement} row @param {Failure} failure */
function drawRow(row, failure) {
  const [count, about, action] = row.children;
  const replay = () => replaySelection([{ endpoint: failure.endpointId, selection: { failure: failure.key } }]);
  count.textContent = failure.count.toLocaleString("en");
  redraw(about, [failure, route.endpoint], () => description(failure));
  const retry = () => call("POST", `destinations/${failure.destinationId}/retry`).then(() => toast("Retrying now."));
  const isProbed = Boolean(failure.nextProbeAt);
  redraw(
    action,
    [failure.key, isProbed],
    () => may("resend") && [isProbed && button("Retry now", retry), button("Replay…", replay, { class: "primary" })],
  );
}

/** @param {string | undefined} endpoint @param {AbortSignal} life @returns {HTMLElement[]} */
export function failureGroups(endpoint, life) {
  const [list, blockedList] = [h("div.failures"), h("div.failures")];
  const [groups, subjects] = [section("Failures, by cause", null, list), section("Blocked", null, blockedList)];
  const newRow = () => h("div.failure", null, h("strong"), h("div"), h("div.row"));
  [groups.hidden, subjects.hidden] = [true, true];
  keepCurrent({ topics: "endpoints reload", rest: 1000, interval: 20_000, life }, async () => {
    const { failures, blocked } = await get("failures", { endpoint });
    [groups.hidden, subjects.hidden] = [!failures.length, !blocked.length];
    syncList(
      list,
      failures.map((failure) => ({ ...failure, id: failure.key })),
      newRow,
      drawRow,
    );
    syncList(
      blockedList,
      blocked.map((one) => ({ ...one, id: one.deliveryId + one.destinationId })),
      newRow,
      drawBlocked,
    );
  });
  return [subjects, groups];
}
