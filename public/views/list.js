// The live list. While a row is being read, arrivals wait behind a button and move nothing.

import { coalesced, on } from "../lib/bus.js";
import { findEndpoint } from "../lib/catalog.js";
import { byId, fill, h, redraw, syncList } from "../lib/dom.js";
import { brief, counted, exact, size } from "../lib/format.js";
import { deliveryHref, go, href, route } from "../lib/route.js";
import { outcome, spaced, title } from "../lib/words.js";
import { badge, button } from "../ui/controls.js";
import { Feed, MOST_ROWS } from "./feed.js";
import { clearFilters, filterParameters, isFiltered } from "./filters.js";
import { tryIt } from "./overview.js";

const rows = h("div.rows");
const newer = h("div.newer");
const foot = h("div.foot");
const scroller = h("div.scroller", null, rows, foot);

/** @type {Feed} */
let feed;
let feedKey = "";
let problem = "";

/** @param {import("../lib/api.js").Summary} delivery @returns {string} */
function remark({ reason, verification, attempts, replayOf, endpointId, recovered }) {
  const why = reason === "verification_failed" ? verification : reason !== "no_destination" && reason;
  const remarks = [
    !route.endpoint && findEndpoint(endpointId)?.name,
    recovered ? "recovered" : why && spaced(why),
    replayOf && "replay",
    attempts > 1 && counted(attempts, "attempt"),
  ];
  return remarks.filter(Boolean).join(" · ");
}

/** @param {HTMLAnchorElement} link @param {import("../lib/api.js").Summary} delivery */
function drawRow(link, delivery) {
  const { id, receivedAt, isGone } = delivery;
  link.href = route.compare === "pick" ? href({ compare: id }) : deliveryHref(id);
  link.ariaCurrent = id === route.delivery || id === route.compare ? "true" : null;
  redraw(link, [outcome(delivery), remark(delivery), isGone], () => [
    isGone ? badge("captured", "gone") : badge(outcome(delivery)),
    h("span.what", null, h("span.title", null, title(delivery).slice(0, 200)), h("span.muted", null, remark(delivery))),
    h("span.size", null, size(delivery.size)),
    h("time", { datetime: receivedAt, title: exact(receivedAt) }, brief(receivedAt)),
  ]);
}

/** @returns {boolean} */
function isBeingRead() {
  const isPointedAt = matchMedia("(hover: hover)").matches && rows.matches(":hover");
  const hasOpenRow = feed.rows.some(({ id }) => id === route.delivery);
  return hasOpenRow || isPointedAt || scroller.scrollTop > 0 || rows.contains(document.activeElement);
}

async function showOlder() {
  if (feed.rows.length >= MOST_ROWS) return go(href({ before: feed.nextBefore }));
  await feed.loadOlder();
  draw();
}

function showNewest() {
  if (feed.isHistory) return go(href({ before: undefined }));
  feed.showWaiting();
  scroller.scrollTop = 0;
  draw();
}

/** @returns {import("../lib/dom.js").Child} */
function footer() {
  if (problem) return h("p.error", null, problem);
  if (feed.isLoading && !feed.rows.length) return h("p.muted", null, "Loading…");
  if (feed.nextBefore) return button(route.q ? "Search further back" : "Show older", showOlder);
  if (feed.rows.length) return null;
  if (isFiltered()) return [h("p", null, "No delivery matches."), button("Clear the filters", clearFilters)];
  const endpoint = findEndpoint(route.endpoint);
  return [h("h2", null, "Waiting for the first request"), endpoint && tryIt(endpoint)];
}

function draw() {
  if (!isBeingRead()) feed.showWaiting();
  syncList(rows, feed.rows, () => h("a.delivery"), drawRow);
  // The list is one stop for Tab; the arrows move within it.
  const stop = rows.querySelector("[aria-current]") ?? rows.firstChild;
  for (const link of rows.children) link.tabIndex = link === stop ? 0 : -1;
  const { count, isMore } = feed.newer();
  const label = feed.isHistory ? "Back to the newest" : count > 0 && `${count}${isMore ? "+" : ""} new`;
  newer.hidden = !label;
  fill(newer.firstChild, label);
  const state = [feedKey, problem, feed.isLoading, Boolean(feed.nextBefore), feed.rows.length > 0];
  redraw(foot, [state, findEndpoint(route.endpoint)?.provider], footer);
}

const drawSoon = coalesced(100, draw);
const loadNewest = coalesced(250, async () => {
  if (problem) return reload();
  if (route.endpoint && !findEndpoint(route.endpoint)) return;
  await feed.loadNewest();
  draw();
});

async function reload() {
  if (feed) feed.isClosed = true;
  const mine = new Feed(
    route.endpoint ? `endpoints/${route.endpoint}/deliveries` : "deliveries",
    filterParameters(),
    route.before,
  );
  feed = mine;
  problem = "";
  const loading = mine.loadOlder().catch((error) => {
    if (feed === mine) problem = error.message;
  });
  scroller.scrollTop = 0;
  draw();
  await loading;
  draw();
}

function followRoute() {
  const key = JSON.stringify([route.endpoint, filterParameters(), route.before]);
  if (key === feedKey) return draw();
  feedKey = key;
  reload();
}

/** @param {KeyboardEvent} event */
function handleKey(event) {
  const isTyping = event.target.closest("input, select, textarea, dialog");
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  const arrows = rows.contains(event.target) ? { ArrowDown: 1, ArrowUp: -1 } : {};
  const step = { j: 1, k: -1, ...arrows }[event.key];
  if (step) {
    const links = [...rows.children];
    const current = rows.contains(event.target) ? event.target : rows.querySelector("[aria-current]");
    const next = links[current ? links.indexOf(current) + step : 0];
    next?.focus();
    if (next && route.compare !== "pick") go(deliveryHref(next.dataset.id), { replace: true });
  } else if (event.key === "Enter" && rows.contains(event.target) && route.compare !== "pick") {
    go(deliveryHref(event.target.dataset.id));
    byId("pane").focus();
  } else if (event.key === "/") byId("filters").querySelector("input").focus();
  else if (event.key === "Escape") {
    const open = rows.querySelector("[aria-current]");
    go(deliveryHref(undefined));
    open?.focus();
  } else return;
  event.preventDefault();
}

export function startList() {
  newer.append(button("", showNewest, { class: "primary" }));
  fill(byId("list"), newer, scroller);
  const change = (delivery) => {
    feed.update(delivery);
    drawSoon();
  };
  on("delivery", change);
  on("deleted", ({ id }) => change({ id, isGone: true }));
  on(
    "resync",
    coalesced(1000, () => feed.refreshRows().then(draw)),
  );
  on("activity", loadNewest);
  on("reload", reload);
  on("route", followRoute);
  for (const name of ["pointerleave", "focusout", "scrollend"]) scroller.addEventListener(name, () => setTimeout(draw));
  addEventListener("keydown", handleKey);
  followRoute();
}
