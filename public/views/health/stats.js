// Traffic and latency, for an hour up to 30 days.

import { get } from "../../lib/api.js";
import { coalesced, keepCurrent } from "../../lib/bus.js";
import { endpoints } from "../../lib/catalog.js";
import { h, redraw } from "../../lib/dom.js";
import { counted, duration, moment } from "../../lib/format.js";
import { go, href, route } from "../../lib/route.js";
import { button, section } from "../../ui/controls.js";
import { barChart, trafficChart } from "./chart.js";
import { placeName } from "./destinations.js";

const RANGES = new Map([
  ["1h", "the last hour"],
  ["24h", "the last 24 hours"],
  ["7d", "the last 7 days"],
  ["30d", "the last 30 days"],
]);
/** The busiest destinations get a chart. */
const MOST_CHARTS = 8;

/**
 * @param {Record<string, any>} stats A destination's. @param {string} title @param {string[]} names Of the two percentiles.
 * @param {string | undefined} endpoint @returns {HTMLElement | false}
 */
function timeChart(stats, title, [p50, p95], endpoint) {
  const words = (of) => [`p50 ${duration(of[p50])}`, `p95 ${duration(of[p95])}`];
  const bars = stats.buckets.map((bucket) => ({
    start: bucket.start,
    label: `${moment(bucket.start)}: ${bucket[p50] === null ? "none" : words(bucket).join(", ")}`,
    parts: [
      ["p50", bucket[p50]],
      ["p95", bucket[p95] - bucket[p50]],
    ],
  }));
  const legend = words(stats).map((text) => h("span.legend", { "data-outcome": text.slice(0, 3) }, text));
  return (
    stats[p50] !== null &&
    h("figure.chart", null, barChart(bars, duration, endpoint), h("figcaption", null, title, legend))
  );
}

/** @param {Record<string, any>} stats A destination's. @returns {import("../../lib/dom.js").Child} */
function destinationCharts(stats) {
  const { id, attempts, accepted } = stats;
  const endpoint = endpoints.find(({ destinations }) => destinations.some((destination) => destination.id === id))?.id;
  const share = `${Math.floor((accepted / attempts) * 100)}% of ${counted(attempts, "attempt")} accepted`;
  return [
    h("p", null, h("strong", null, placeName(endpoint, id)), h("span.muted", null, ` · ${share}`)),
    h(
      "div.sides",
      null,
      timeChart(stats, "The app took", ["p50Ms", "p95Ms"], endpoint),
      timeChart(stats, "Deliveries waited", ["waitP50Ms", "waitP95Ms"], endpoint),
    ),
  ];
}

/** @param {string | undefined} endpoint @param {AbortSignal} life @returns {HTMLElement} */
export function statsSection(endpoint, life) {
  const charts = h("div.charts");
  const chosen = () => (RANGES.has(route.range) ? route.range : "1h");
  const load = async () => {
    const range = chosen();
    for (const tab of tabs) tab.setAttribute("aria-pressed", tab.textContent === range);
    const stats = await get("stats", { endpoint, range });
    if (range !== chosen()) return;
    const busiest = stats.destinations.filter(({ attempts }) => attempts > 0).sort((a, b) => b.attempts - a.attempts);
    redraw(charts, [range, stats], () => [
      h("figure.chart.tall", null, trafficChart(stats.buckets, RANGES.get(range))),
      busiest.slice(0, MOST_CHARTS).map(destinationCharts),
    ]);
  };
  const atOnce = coalesced(0, load);
  const choose = (range) => {
    go(href({ range }), { replace: true });
    atOnce();
  };
  const tabs = [...RANGES.keys()].map((range) => button(range, () => choose(range)));
  keepCurrent({ topics: "endpoints", rest: 2000, interval: 20_000, life }, load);
  return section("Traffic and latency", h("div.segments", { role: "group", "aria-label": "Range" }, tabs), charts);
}
