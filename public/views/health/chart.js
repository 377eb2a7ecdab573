// Bar charts of traffic, and the small one above the list.

import { get } from "../../lib/api.js";
import { coalesced, keepCurrent, on } from "../../lib/bus.js";
import { findEndpoint } from "../../lib/catalog.js";
import { byId, h, redraw, svg } from "../../lib/dom.js";
import { moment, short } from "../../lib/format.js";
import { go, href, route } from "../../lib/route.js";
import { OUTCOMES } from "../../lib/words.js";

/** @typedef {Record<string, any>} Bucket */
/** @typedef {{start: string, label: string, parts: [outcome: string, amount: number][]}} Bar Its parts are stacked, the first lowest. */

const HEIGHT = 40;

/**
 * A click on a bar lists the deliveries that arrived in its time.
 * @param {Bar[]} bars @param {(amount: number) => string} format For the axis. @param {string} [endpoint] @returns {HTMLElement}
 */
export function barChart(bars, format, endpoint) {
  const width = new Date(bars[1].start) - new Date(bars[0].start);
  const select = (since) =>
    go(href({ endpoint, since, until: new Date(+new Date(since) + width).toJSON(), range: route.range }, {}));
  const tallest = Math.max(...bars.map(({ parts }) => parts.reduce((sum, [, amount]) => sum + amount, 0)));
  const draw = ({ start, label, parts }, place) => {
    const column = { x: place * 10 + 1, width: 8 };
    let y = HEIGHT;
    const pieces = parts
      .filter(([, amount]) => amount > 0)
      .map(([outcome, amount]) => {
        // One failure among thousands must still show.
        const height = Math.max(1.5, (amount / tallest) * (HEIGHT - 2));
        y -= height;
        return svg("rect", { ...column, y, height, "data-outcome": outcome });
      });
    const floor = svg("rect", { ...column, y: HEIGHT - 0.5, height: 0.5, class: "floor" });
    const whole = svg("rect", { x: place * 10, width: 10, height: HEIGHT, class: "whole" });
    return svg(
      "g",
      { onclick: pieces.length > 0 && (() => select(start)), class: pieces.length > 0 && "filled" },
      svg("title", null, label),
      whole,
      floor,
      pieces,
    );
  };
  const viewBox = `0 0 ${bars.length * 10} ${HEIGHT}`;
  const labels = (texts) => texts.map((text) => h("span", null, text));
  return h(
    "div.plot",
    { "aria-hidden": "true" },
    h("div.amounts", null, labels([tallest > 0 ? format(tallest) : "", "0"])),
    svg("svg", { class: "bars", viewBox, preserveAspectRatio: "none" }, bars.map(draw)),
    h("div.times", null, labels([moment(bars[0].start), moment(bars[bars.length >> 1].start), "now"])),
  );
}

/** @param {Bucket[]} buckets @param {string} span Such as "the last hour". @returns {import("../../lib/dom.js").Child} */
export function trafficChart(buckets, span) {
  const bars = buckets.map((bucket) => {
    const parts = OUTCOMES.filter((outcome) => bucket[outcome]).map((outcome) => [outcome, bucket[outcome]]);
    const counts = parts.map(([outcome, count]) => `${count} ${outcome}`).join(", ");
    return { start: bucket.start, label: `${moment(bucket.start)}: ${counts || "nothing"}`, parts };
  });
  const legend = OUTCOMES.map((outcome) => {
    const count = buckets.reduce((sum, bucket) => sum + bucket[outcome], 0);
    return count > 0 && h("span.legend", { "data-outcome": outcome }, `${short(count)} ${outcome}`);
  });
  return [
    barChart(bars, short, route.endpoint),
    h("figcaption", null, legend.some(Boolean) ? [`In ${span}`, legend] : `Nothing in ${span}`),
  ];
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
