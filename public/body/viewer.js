// Shows a body in each form that suits it.

import { getBody } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { size } from "../lib/format.js";
import { go, href, route } from "../lib/route.js";
import { button, copyButton, pairs } from "../ui/controls.js";
import { longText, paged } from "../ui/paged.js";
import { gunzip, hexRow, isGzip, LARGEST_SHOWN, latin1, utf8 } from "./bytes.js";
import { jsonTree, parseJson } from "./json.js";
import { parseMultipart } from "./multipart.js";

/** @param {Uint8Array} bytes @returns {HTMLElement} */
function hexView(bytes) {
  const rows = (from, to) => Array.from({ length: to - from }, (_, at) => `${hexRow(bytes, from + at)}\n`).join("");
  return h("pre.code.hex", { tabindex: 0 }, paged(Math.ceil(bytes.length / 16), 256, rows));
}

/** Some providers put their JSON in a form's field. @param {string} text @returns {import("../lib/dom.js").Child} */
function fieldValue(text) {
  const json = /^[{[]/.test(text) && parseJson(text);
  return json ? jsonTree(json) : longText(text);
}

/** @param {string} text @returns {[string, string][]} Bytes that are not UTF-8 are read as Latin-1. */
function formFields(text) {
  const decode = (part) =>
    part.replaceAll("+", " ").replace(/(?:%[0-9a-f]{2})+/gi, (escapes) => {
      const bytes = Uint8Array.from(escapes.slice(1).split("%"), (hex) => Number.parseInt(hex, 16));
      return utf8(bytes) ?? latin1(bytes);
    });
  return text.split("&").map((field) => /^([^=]*)=?(.*)$/s.exec(field).slice(1).map(decode));
}

/** @param {import("./multipart.js").Part} part @returns {HTMLElement} */
function partView({ name, filename, contentType, bytes }) {
  const text = utf8(bytes);
  const facts = [filename, contentType, size(bytes.length)].filter(Boolean).join(" · ");
  return h(
    "details.part",
    { open: text !== null },
    h("summary", null, h("strong", null, name ?? "unnamed"), " ", h("span.muted", null, facts)),
    text === null ? hexView(bytes) : h("div.code", null, fieldValue(text)),
  );
}

/** @param {Uint8Array} bytes @param {string} contentType @returns {Record<string, () => any>} The best view first. */
function viewsOf(bytes, contentType) {
  const text = utf8(bytes);
  const raw = text ?? latin1(bytes);
  const json = text !== null && bytes.length <= LARGEST_SHOWN && parseJson(text);
  const parts = parseMultipart(bytes, contentType);
  const views = {};
  if (json) views.JSON = () => jsonTree(json);
  else if (/^application\/x-www-form-urlencoded/i.test(contentType))
    views.Form = () => pairs(formFields(raw), fieldValue);
  if (parts.length) views.Parts = () => paged(parts.length, 20, (from, to) => parts.slice(from, to).map(partView));
  if (text === null) views.Hex = () => hexView(bytes);
  views.Raw = () => [
    text === null && h("p.muted", null, "This is not UTF-8, so each byte is shown as Latin-1."),
    h("pre.code", null, longText(raw, 32_768)),
  ];
  views.Hex = () => hexView(bytes);
  return views;
}

/** @param {HTMLElement} into @param {Uint8Array} bytes @param {string} contentType @param {import("../lib/dom.js").Child} note */
function show(into, bytes, contentType, note) {
  const views = viewsOf(bytes, contentType);
  const names = Object.keys(views);
  const content = h("div");
  const choose = (name) => {
    for (const tab of tabs) tab.setAttribute("aria-pressed", tab.textContent === name);
    fill(content, views[name]());
  };
  const tabs = names.map((name) =>
    button(name, () => {
      choose(name);
      go(href({ view: name }), { replace: true });
    }),
  );
  const text = utf8(bytes);
  const group = h("div.segments", { role: "group", "aria-label": "Show the body as" }, tabs);
  fill(into, h("div.row", null, group, text !== null && copyButton("Copy", () => text), note), content);
  choose(names.includes(route.view) ? route.view : names[0]);
}

/** @param {HTMLElement} into @param {Uint8Array} bytes @param {string} contentType */
async function showUnpacked(into, bytes, contentType) {
  const unpacked = await gunzip(bytes).catch(() => null);
  if (!unpacked) return show(into, bytes, contentType, h("span.muted", null, "This gzip data is damaged."));
  const asSent = () =>
    show(
      into,
      bytes,
      "",
      button("Decode gzip", () => showUnpacked(into, bytes, contentType)),
    );
  const extent = `${unpacked.isCut ? "the first " : ""}${size(unpacked.bytes.length)}`;
  const note = [button("Show as sent", asSent), h("span.muted", null, `Decoded from gzip: ${extent}.`)];
  show(into, unpacked.bytes, contentType, note);
}

/** @param {import("../lib/api.js").Summary} delivery @returns {HTMLElement} */
export function bodyViewer({ id, size: length, contentType, reason }) {
  const into = h("div.viewer");
  const load = async () => {
    const bytes = await getBody(id);
    await (isGzip(bytes) ? showUnpacked : show)(into, bytes, contentType ?? "");
  };
  if (!length) fill(into, h("p.muted", null, reason === "body_too_large" ? "It was not kept." : "It is empty."));
  else if (length > LARGEST_SHOWN) fill(into, button(`Show all ${size(length)}`, load));
  else load().catch((error) => fill(into, h("p.error", null, error.message), button("Try again", load)));
  return into;
}
