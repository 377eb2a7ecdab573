// The unresolved deliveries, one row for each cause, and what is blocked.
import { may } from "../../lib/account.js";
import { get } from "../../lib/api.js";
import { coalesced } from "../../lib/bus.js";
import { h, redraw, syncList } from "../../lib/dom.js";
import { brief, counted, moment } from "../../lib/format.js";
import { href, route } from "../../lib/route.js";
import { badge, button, section, timeLabel } from "../../ui/controls.js";
import { replaySelection } from "../list/replay.js";
import { drawBlocked } from "./blocked.js";
import { clueSentence } from "./clues.js";
import { placeName } from "./destinations.js";
import { retryButton } from "./retry.js";

/** @typedef {Record<string, any>} Failure */

const ROWS_AT_FIRST = 5;
const MORE_ROWS = 20;

/** @param {Failure} failure @returns {import("../../lib/dom.js").Child} */
function description(failure) {
  const {
    key,
    endpointId: endpoint,
    destinationId,
    eventTypes,
    statusCode,
    message,
    sampleId,
    nextProbeAt,
    clue,
  } = failure;
  const [first = "Deliveries", ...others] = eventTypes.map((name) => name.slice(0, 200));
  const target = href({ endpoint, failure: key, delivery: sampleId }, {});
  const comparison = href({ endpoint, failure: key, page: "clues", overview: "1" }, {});
  return [
    h(
      "div.row",
      null,
      h("a", { href: target }, first),
      others.length > 0 && h("span.muted", { title: others.join("\n") }, `and ${counted(others.length, "other type")}`),
      badge("dead", statusCode ?? "no response"),
    ),
    h("code", null, message),
    clue && h("p.clue", null, clueSentence(clue), " ", h("a", { href: comparison }, "See them side by side")),
    h(
      "p.muted",
      null,
      `${placeName(endpoint, destinationId)} · since `,
      timeLabel(failure.firstAt, moment),
      " · last ",
      timeLabel(failure.lastAt, moment),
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
  const isProbed = Boolean(failure.nextProbeAt);
  redraw(
    action,
    [failure.key, isProbed],
    () =>
      may("resend") && [
        isProbed && retryButton([failure.destinationId]),
        button("Replay…", replay, { class: "primary" }),
      ],
  );
}

/** The first few rows, and a button for more.
 * @param {string} heading @param {(row: HTMLElement, item: any) => void} drawOne @param {() => void} drawAgain
 * @returns {{node: HTMLElement, draw: (items: {id: string}[]) => {id: string}[]}} `draw` gives those that it showed. */
function rowSection(heading, drawOne, drawAgain) {
  let most = ROWS_AT_FIRST;
  const showMore = () => {
    most += MORE_ROWS;
    drawAgain();
  };
  const [list, more] = [h("div.failures"), button("Show more", showMore, { class: "more" })];
  const node = section(heading, null, list, more);
  node.hidden = true;
  const draw = (items) => {
    [node.hidden, more.hidden] = [!items.length, items.length <= most];
    syncList(list, items.slice(0, most), () => h("div.failure", null, h("strong"), h("div"), h("div.row")), drawOne);
    return items.slice(0, most);
  };
  return { node, draw };
}

/** @param {AbortSignal} life @returns {{nodes: HTMLElement[], draw: (failures: Failure[], blocked: any[]) => void}} */
export function failureSections(life) {
  let [failures, blocked, shown] = [[], [], []];
  /** @type {Map<string, {count: number, clue?: object}>} By group: its best clue, and its size when that was looked for. */
  const clues = new Map();
  const drawAll = () => {
    shown = groups.draw(
      failures.map((failure) => ({ ...failure, id: failure.key, clue: clues.get(failure.key)?.clue })),
    );
    lines.draw(blocked.map((one) => ({ ...one, id: one.deliveryId + one.destinationId })));
    if (shown.some(needsClue)) findClues();
  };
  // Each look reads hundreds of bodies, so it is repeated only once the group has grown by a half.
  const needsClue = ({ key, count }) => count >= (clues.get(key)?.count ?? 0) * 1.5;
  const findClues = coalesced(0, async () => {
    const { key, count } = shown.find(needsClue) ?? {};
    if (!key || life.aborted) return;
    clues.set(key, { ...clues.get(key), count });
    clues.get(key).clue = (await get(`failures/${key}/clues`)).clues[0];
    drawAll();
  });
  const [lines, groups] = [
    rowSection("Blocked", drawBlocked, drawAll),
    rowSection("Failures, by cause", drawRow, drawAll),
  ];
  const draw = (...loaded) => {
    [failures, blocked] = loaded;
    drawAll();
  };
  return { nodes: [lines.node, groups.node], draw };
}
