// Two deliveries, line against line.

import { hexRow, LARGEST_SHOWN, utf8 } from "../../body/bytes.js";
import { jsonRows, parseJson } from "../../body/json.js";
import { get, getBody } from "../../lib/api.js";
import { diff } from "../../lib/diff.js";
import { fill, h } from "../../lib/dom.js";
import { counted, exact, size } from "../../lib/format.js";
import { deliveryHref } from "../../lib/route.js";
import { title } from "../../lib/words.js";
import { section } from "../../ui/controls.js";
import { longText, paged } from "../../ui/paged.js";

/** @typedef {import("../../lib/dom.js").Child} Child */

const CONTEXT = 3;

/** @param {string[]} left @param {string[]} right @returns {Child} Null if they are the same. */
function differences(left, right) {
  const lines = diff(left, right);
  const isChanged = (line) => line.mark !== " ";
  if (!lines.some(isChanged)) return null;
  const shown = [];
  for (const [at, line] of lines.entries()) {
    if (lines.slice(Math.max(0, at - CONTEXT), at + CONTEXT + 1).some(isChanged)) shown.push(line);
    else if (shown.at(-1)?.skipped) shown.at(-1).skipped++;
    else shown.push({ skipped: 1 });
  }
  const row = ({ mark, text, skipped }) => {
    if (skipped) return h("div.muted", null, `  ⋯ ${counted(skipped, "equal line")}`);
    return h({ "-": "del", "+": "ins", " ": "div" }[mark], null, `${mark} `, longText(text));
  };
  return h(
    "div.code.diff",
    null,
    paged(shown.length, 300, (from, to) => shown.slice(from, to).map(row)),
  );
}

/** @param {Uint8Array[]} bodies @returns {Child} */
function bodyDifferences(bodies) {
  const texts = bodies.map(utf8);
  if (texts.includes(null)) {
    const hex = (bytes) => Array.from({ length: Math.ceil(bytes.length / 16) }, (_, row) => hexRow(bytes, row));
    return differences(...bodies.map(hex));
  }
  const trees = texts.map(parseJson);
  // JSON that differs only in layout signs differently, so that is shown too.
  const values = !trees.includes(null) && differences(...trees.map((tree) => jsonRows(tree).map(({ text }) => text)));
  return values || differences(...texts.map((text) => text.replaceAll("\r", "␍").split("\n")));
}

/** @param {string[]} ids @returns {Promise<Child>} */
async function compare(ids) {
  const both = await Promise.all(ids.map((id) => get(`deliveries/${id}/details`)));
  const head = ({ method, path, query, headers }) => [
    `${method} ${path || "/"}${query && `?${query}`}`,
    ...headers.map(([name, value]) => `${name}: ${value}`),
  ];
  const side = (delivery, at) =>
    h(
      at ? "ins" : "del",
      null,
      at ? "+ " : "- ",
      h("a", { href: deliveryHref(delivery.id) }, delivery.id),
      ` ${title(delivery).slice(0, 80)} · ${exact(delivery.receivedAt)}`,
    );
  const body = both.some((delivery) => delivery.size > LARGEST_SHOWN)
    ? h("p.muted", null, `Bodies over ${size(LARGEST_SHOWN)} are not compared. Download them for that.`)
    : bodyDifferences(await Promise.all(ids.map(getBody)));
  return [
    h("div.code.diff", null, both.map(side)),
    section("Body", null, body ?? h("p.muted", null, "The same, byte for byte.")),
    section("Request line and headers", null, differences(...both.map(head)) ?? h("p.muted", null, "The same.")),
  ];
}

/** @param {string} id @param {string} other Or "pick", while it is being chosen. @returns {Child} */
export function comparison(id, other) {
  const result = h("div");
  if (other === "pick") fill(result, h("p.placeholder", null, "Choose the other delivery in the list."));
  else {
    compare([id, other]).then(
      (content) => fill(result, content),
      (error) => fill(result, h("p.error", null, error.message)),
    );
  }
  return [
    h("div.row.actions", null, h("h2", null, "Compare"), h("a.button", { href: deliveryHref(id) }, "Close")),
    result,
  ];
}
