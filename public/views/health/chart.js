// Bar charts of traffic, and the small one above the list.

import { get } from "../../lib/api.js";
import { coalesced, keepCurrent, on } from "../../lib/bus.js";
import { findEndpoint } from "../../lib/catalog.js";
import { byId, h, redraw, svg } from "../../lib/dom.js";
import { moment, short } from "../../lib/format.js";
import { route } from "../../lib/route.js";
import { OUTCOMES } from "../../lib/words.js";

/** @typedef {Record<string, any>} Bucket */
/** @typedef {{label: string, parts: [outcome: string, amount: number][]}} Bar Its parts are stacked, the first lowest. */

const HEIGHT = 40;

/** @param {Bar[]} bars @returns {SVGElement} */
export function barChart(bars) {
  const tallest = Math.max(...bars.map(({ parts }) => parts.reduce((sum, [, amount]) => sum + amount, 0)));
  const draw = ({ label, parts }, place) => {
    const column = { x: place * 10 + 1, width: 8 };
    let y = HEIGHT;
    const pieces = parts
      .filter(([, amount]) => amount > 0)
      .map(([outcome, amount]) => {
        // One failure among thousands must still show.
        const height = Math.max(1.5, (amount / tallest) * (HEIGHT - 6));
        y -= height;
        return svg("rect", { ...column, y, height, "data-outcome": outcome });
      });
    const floor = svg("rect", { ...column, y: HEIGHT - 0.5, height: 0.5, class: "floor" });
    return svg("g", null, svg("title", null, label), floor, pieces);
  };
  const viewBox = `0 0 ${bars.length * 10} ${HEIGHT}`;
  return svg("svg", { class: "bars", viewBox, preserveAspectRatio: "none", "aria-hidden": "true" }, bars.map(draw));
}

/** @param {Bucket[]} buckets @param {string} span Such as "the last hour". @returns {import("../../lib/dom.js").Child} */
export function trafficChart(buckets, span) {
  const bars = buckets.map((bucket) => {
    const parts = OUTCOMES.filter((outcome) => bucket[outcome]).map((outcome) => [outcome, bucket[outcome]]);
    const counts = parts.map(([outcome, count]) => `${count} ${outcome}`).join(", ");
    return { label: `${moment(bucket.start)}: ${counts || "nothing"}`, parts };
  });
  const legend = OUTCOMES.map((outcome) => {
    const count = buckets.reduce((sum, bucket) => sum + bucket[outcome], 0);
    return count > 0 && h("span.legend", { "data-outcome": outcome }, `${short(count)} ${outcome}`);
  });
  return [barChart(bars), h("figcaption", null, legend.some(Boolean) ? [`In ${span}`, legend] : `Nothing in ${span}`)];
}

export function startChart() {
  let shown = null;
  const load = async () => {
    const { endpoint } = route;
    shown = endpoint;
    const { minutes } = endpoint && !findEndpoint(endpoint) ? { minutes: [] } : await get("traffic", { endpoint });
    if (endpoint !== route.endpoint) return;
    redraw(byId("chart"), minutes, () => minutes.length > 0 && trafficChart(minutes, "the last hour"));
  };
  const atOnce = coalesced(0, load);
  on("route", () => shown !== route.endpoint && atOnce());
  keepCurrent({ topics: "endpoints", rest: 1000, interval: 20_000 }, load);
}
