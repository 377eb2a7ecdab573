// The live list. While a row is being read, arrivals wait behind a button and move nothing.

import { coalesced, emit, on } from "../../lib/bus.js";
import { findEndpoint } from "../../lib/catalog.js";
import { byId, fill, h, redraw, syncList } from "../../lib/dom.js";
import { deliveryHref, go, href, route } from "../../lib/route.js";
import { button } from "../../ui/controls.js";
import { tryIt } from "../settings/try-it.js";
import { isShortcut } from "../shell/keys.js";
import { exactOffer, offerExactValue } from "./exact-value.js";
import { Feed, MOST_ROWS } from "./feed.js";
import { clearFilters, filterParameters, isFiltered, suggestEventTypes } from "./filters.js";
import { drawRow, newRow } from "./row.js";
import { clearTicks, setTicks, ticked } from "./ticks.js";

const rows = h("div.rows");
const newer = h("div.newer");
const foot = h("div.foot");
const scroller = h("div.scroller", null, exactOffer, rows, foot);

/** @type {Feed} */
let feed;
let feedKey = "";
let problem = "";

/** @returns {HTMLAnchorElement[]} */
const links = () => [...rows.querySelectorAll("a")];

/** @returns {{deliveries: import("../../lib/api.js").Summary[], isWhole: boolean}} `isWhole` unless more match than these. */
export function shownRows() {
  const isWhole = Boolean(feed) && !(feed.isLoading || feed.isHistory || feed.nextBefore || feed.newer().count);
  return { deliveries: feed?.rows.filter(({ isGone }) => !isGone) ?? [], isWhole };
}

/** @returns {boolean} */
function isBeingRead() {
  const isPointedAt = matchMedia("(hover: hover)").matches && rows.matches(":hover");
  const hasOpenRow = feed.rows.some(({ id }) => id === route.delivery);
  return (
    ticked.size > 0 || hasOpenRow || isPointedAt || scroller.scrollTop > 0 || rows.contains(document.activeElement)
  );
}

async function showOlder() {
  if (feed.rows.length >= MOST_ROWS) return go(href({ before: feed.nextBefore }));
  await feed.loadOlder();
  draw();
}

function showNewest() {
  if (feed.isHistory) return go(href({ before: undefined }));
  feed.showWaiting();
  clearTicks();
  scroller.scrollTop = 0;
  draw();
}

/** @returns {import("../../lib/dom.js").Child} */
function footer() {
  if (problem) return h("p.error", null, problem);
  if (feed.isLoading && !feed.rows.length) return h("p.muted", null, "Loading…");
  if (feed.nextBefore) return button(route.search || route.q ? "Search further back" : "Show older", showOlder);
  if (feed.rows.length) return null;
  if (isFiltered()) return [h("p", null, "No delivery matches."), button("Clear the filters", clearFilters)];
  const endpoint = findEndpoint(route.endpoint);
  return [h("h2", null, "Waiting for the first request"), endpoint && tryIt(endpoint)];
}

function draw() {
  if (!isBeingRead()) feed.showWaiting();
  syncList(rows, feed.rows, newRow, drawRow);
  suggestEventTypes(feed.rows);
  // The list is one stop for Tab; the arrows move within it.
  const stop = rows.querySelector("[aria-current]") ?? links()[0];
  for (const link of links()) link.tabIndex = link === stop ? 0 : -1;
  const { count, isMore } = feed.newer();
  const label = feed.isHistory ? "Back to the newest" : count > 0 && `${count}${isMore ? "+" : ""} new`;
  newer.hidden = !label;
  fill(newer.firstChild, label);
  const state = [feedKey, problem, feed.isLoading, Boolean(feed.nextBefore), feed.rows.length > 0];
  redraw(foot, [state, findEndpoint(route.endpoint)?.provider], footer);
  emit("rows");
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
  const path = route.endpoint ? `endpoints/${route.endpoint}/deliveries` : "deliveries";
  const mine = new Feed(path, filterParameters(), route.before);
  feed = mine;
  ticked.clear();
  problem = "";
  const loading = mine.loadOlder().catch((error) => {
    if (feed === mine) problem = error.message;
  });
  offerExactValue(
    path,
    filterParameters(),
    loading.then(() => mine),
  );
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
  if (!isShortcut(event)) return;
  const arrows = rows.contains(event.target) ? { ArrowDown: 1, ArrowUp: -1 } : {};
  const step = { j: 1, k: -1, ...arrows }[event.key];
  if (step) {
    const current = links().includes(event.target) ? event.target : rows.querySelector("[aria-current]");
    const next = links()[current ? links().indexOf(current) + step : 0];
    next?.focus();
    if (next && route.compare !== "pick") go(deliveryHref(next.dataset.id), { replace: true });
  } else if (event.key === "Enter" && links().includes(event.target) && route.compare !== "pick") {
    go(deliveryHref(event.target.dataset.id));
    byId("pane").focus();
  } else if (event.key === "x") {
    const open = feed.rows.filter(({ id }) => id === route.delivery);
    setTicks(open, !ticked.has(route.delivery));
  } else if (event.key === "Escape") {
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
  on("ticks", draw);
  on("route", followRoute);
  for (const name of ["pointerleave", "focusout", "scrollend"]) scroller.addEventListener(name, () => setTimeout(draw));
  addEventListener("keydown", handleKey);
  followRoute();
}
