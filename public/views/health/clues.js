// A failed payload beside an accepted one, with the clue marked in both.
import { LARGEST_SHOWN, utf8 } from "../../body/bytes.js";
import { jsonRows, parseJson } from "../../body/json.js";
import { may } from "../../lib/account.js";
import { get, getBody } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { counted } from "../../lib/format.js";
import { deliveryHref, href, route } from "../../lib/route.js";
import { badge, button, section } from "../../ui/controls.js";
import { longText, paged } from "../../ui/paged.js";
import { replaySelection } from "../list/replay.js";

/** @typedef {Record<string, any>} Clue */
/** @typedef {import("../../lib/dom.js").Child} Child */

/** Lines shown on each side of a mark. */
const CONTEXT = 6;

/** @param {Clue} clue @returns {Child} */
export const clueSentence = ({ selector, text }) => [
  selector && h("code", null, selector),
  text.slice(selector.length),
];

/** A form counts as its fields, or as the JSON in its field `payload`. @param {string} text @returns {import("../../body/json.js").JsonNode | null} */
function tree(text) {
  const fields = () => Object.fromEntries(new URLSearchParams(text));
  return parseJson(text) ?? parseJson(fields().payload ?? "") ?? parseJson(JSON.stringify(fields()));
}

/** Where an object lacks the clue's member, a line says so. @param {string} text @param {Clue} clue @returns {{text: string, isMarked: boolean}[]} */
function markedLines(text, { selector }) {
  const cut = selector.lastIndexOf("/");
  const [parent, name] = [
    selector.slice(0, cut),
    selector
      .slice(cut + 1)
      .replaceAll("~1", "/")
      .replaceAll("~0", "~"),
  ];
  return jsonRows(tree(text)).flatMap(({ text, pointer, node }) => {
    const isLacking =
      pointer === parent &&
      node.token === "{" &&
      selector &&
      !node.children.some(({ key }) => JSON.parse(key) === name);
    const absent = { text: `${/^ */.exec(text)[0]}  (no ${JSON.stringify(name)})`, isMarked: true };
    return [{ text, isMarked: pointer === selector }, ...(isLacking ? [absent] : [])];
  });
}

/** @param {string} id @param {Clue} clue @returns {Promise<Child>} */
async function payload(id, clue) {
  const bytes = await getBody(id);
  const text = bytes.length <= LARGEST_SHOWN ? utf8(bytes) : null;
  if (text === null) return h("p.muted", null, "This body cannot be shown here. Open the delivery to download it.");
  const [lines, shown] = [markedLines(text, clue), []];
  for (const [at, line] of lines.entries()) {
    if (lines.slice(Math.max(0, at - CONTEXT), at + CONTEXT + 1).some(({ isMarked }) => isMarked)) shown.push(line);
    else if (shown.at(-1)?.skipped) shown.at(-1).skipped++;
    else shown.push({ skipped: 1 });
  }
  const row = ({ text, isMarked, skipped }) =>
    skipped
      ? h("div.muted", null, `⋯ ${counted(skipped, "line")}`)
      : h("div", null, isMarked ? h("mark", null, longText(text, 300)) : longText(text, 300));
  return h(
    "div.code",
    null,
    paged(shown.length, 100, (from, to) => shown.slice(from, to).map(row)),
  );
}

/** @param {Clue} clue @returns {Promise<Child>} */
async function clueView(clue) {
  const side = async (id, label) =>
    h(
      "div.form",
      null,
      h("div.row", null, label, h("a.mono", { href: deliveryHref(id) }, id)),
      await payload(id, clue),
    );
  const sides = await Promise.all([
    side(clue.failedId, badge("failed")),
    side(clue.acceptedId, badge("delivered", "accepted")),
  ]);
  return section(clueSentence(clue), null, h("div.sides", null, sides));
}

/** @param {string | undefined} endpoint @returns {Child} */
export function cluesPage(endpoint) {
  const [result, { failure }] = [h("div", null, h("p.muted", null, "Comparing…")), route];
  const load = async () => {
    const { clues } = await get(`failures/${encodeURIComponent(failure)}/clues`);
    return clues.length
      ? Promise.all(clues.map(clueView))
      : h("p", null, "Nothing sets these payloads apart from accepted ones.");
  };
  load().then(
    (content) => fill(result, content),
    (error) =>
      fill(result, h("p.muted", null, error.status === 404 ? "No delivery is in this group any more." : error.message)),
  );
  const replay = () => replaySelection([{ endpoint, selection: { failure } }]);
  const heading = h(
    "div.row",
    null,
    h("h2.grow", null, "What sets the failed apart"),
    may("resend") && button("Replay…", replay, { class: "primary" }),
    h("a.button", { href: href({ endpoint, overview: "1" }, {}) }, "Close"),
  );
  return [heading, result];
}
