// JSON as a tree of the tokens that were sent, so that no value is changed by being shown. Nothing here recurses on
// the document's depth.

import { h } from "../lib/dom.js";
import { counted } from "../lib/format.js";
import { longText, paged } from "../ui/paged.js";

const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|[{}[\]]|[^\s,:{}[\]"]+/g;
const CLOSERS = { "{": "}", "[": "]" };
const ROWS_UNFOLDED = 600;
const DEPTH_UNFOLDED = 8;
const DEEPEST_INDENT = 20;
const PAGE = 200;

/** @typedef {{key?: string, token: string, children?: JsonNode[]}} JsonNode */

/** @param {string} text @returns {JsonNode | null} Null unless it is JSON. */
export function parseJson(text) {
  const json = text.replace(/^\uFEFF/, "");
  try {
    JSON.parse(json);
  } catch {
    return null;
  }
  const open = [{ token: "[", children: [] }];
  let key;
  for (const [token] of json.matchAll(TOKEN)) {
    const parent = open.at(-1);
    if (token === "}" || token === "]") open.pop();
    else if (parent.token === "{" && key === undefined) key = token;
    else {
      const node = { key, token, children: token === "{" || token === "[" ? [] : undefined };
      parent.children.push(node);
      if (node.children) open.push(node);
      key = undefined;
    }
  }
  return open[0].children[0];
}

/**
 * One value a line. In a pointer `*` stands for an index; a closing line and a very deep one have none.
 * @param {JsonNode} root @returns {{text: string, node: JsonNode, pointer: string | null}[]}
 */
export function jsonRows(root) {
  const rows = [];
  const todo = [[root, 0, ""]];
  const step = ({ key }) => (key ? JSON.parse(key).replaceAll("~", "~0").replaceAll("/", "~1") : "*");
  while (todo.length) {
    const [node, depth, pointer] = todo.pop();
    const { key, token, children } = node;
    rows.push({
      text: `${"  ".repeat(Math.min(depth, DEEPEST_INDENT))}${key ? `${key}: ` : ""}${token}`,
      node,
      pointer,
    });
    if (!children) continue;
    todo.push([{ token: CLOSERS[token] }, depth, null]);
    for (const child of children.toReversed())
      todo.push([child, depth + 1, depth < DEEPEST_INDENT ? `${pointer}/${step(child)}` : null]);
  }
  return rows;
}

/** @param {JsonNode} node @param {number} depth @param {{rows: number}} budget @returns {HTMLElement} */
function branch({ key, token, children }, depth, budget) {
  const label = key && [h("span.json-key", null, longText(key)), ": "];
  if (!children?.length) {
    const kind = token[0] === '"' ? "string" : "literal";
    return h("div", null, label, children ? token + CLOSERS[token] : h(`span.json-${kind}`, null, longText(token)));
  }
  const folded = h("span.json-folded", null, ` ${counted(children.length, "item")} ${CLOSERS[token]}`);
  const details = h("details", null, h("summary", null, label, token, folded));
  const unfold = (depth, budget) => {
    const rows = (from, to) => children.slice(from, to).map((child) => branch(child, depth + 1, budget));
    details.append(h("div.json-children", null, paged(children.length, PAGE, rows)), CLOSERS[token]);
  };
  const cost = Math.min(children.length, PAGE);
  if (depth < DEPTH_UNFOLDED && cost <= budget.rows) {
    budget.rows -= cost;
    details.open = true;
    unfold(depth, budget);
  } else {
    details.addEventListener("toggle", () => unfold(0, { rows: ROWS_UNFOLDED }), { once: true });
  }
  return details;
}

/** @param {JsonNode} root @returns {HTMLElement} */
export const jsonTree = (root) => h("div.code.json", null, branch(root, 0, { rows: ROWS_UNFOLDED }));
