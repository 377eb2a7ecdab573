// The last hour's traffic, a bar for each minute.

import { get } from "../lib/api.js";
import { coalesced, on } from "../lib/bus.js";
import { findEndpoint } from "../lib/catalog.js";
import { byId, h, redraw, svg } from "../lib/dom.js";
import { brief, short } from "../lib/format.js";
import { route } from "../lib/route.js";
import { OUTCOMES } from "../lib/words.js";

const HEIGHT = 40;

/** @param {Record<string, any>} minute @returns {number} */
const total = (minute) => OUTCOMES.reduce((sum, outcome) => sum + minute[outcome], 0);

/** @param {Record<string, any>} minute @param {number} place @param {number} tallest @returns {SVGElement} */
function bar(minute, place, tallest) {
  const present = OUTCOMES.filter((outcome) => minute[outcome]);
  const column = { x: place * 10 + 1, width: 8 };
  let y = HEIGHT;
  const pieces = present.map((outcome) => {
    // One failure among thousands must still show.
    const height = Math.max(1.5, (minute[outcome] / tallest) * (HEIGHT - 6));
    y -= height;
    return svg("rect", { ...column, y, height, "data-outcome": outcome });
  });
  const counts = present.map((outcome) => `${minute[outcome]} ${outcome}`).join(", ") || "nothing";
  const floor = svg("rect", { ...column, y: HEIGHT - 1, height: 1, class: "floor" });
  return svg("g", null, svg("title", null, `${brief(minute.start)}: ${counts}`), floor, pieces);
}

/** @param {Record<string, any>[]} minutes @returns {import("../lib/dom.js").Child} */
function chart(minutes) {
  const tallest = Math.max(...minutes.map(total));
  const legend = OUTCOMES.map((outcome) => {
    const count = minutes.reduce((sum, minute) => sum + minute[outcome], 0);
    return count > 0 && h("span.legend", { "data-outcome": outcome }, `${short(count)} ${outcome}`);
  });
  const frame = { viewBox: `0 0 ${minutes.length * 10} ${HEIGHT}`, preserveAspectRatio: "none", "aria-hidden": "true" };
  return [
    svg(
      "svg",
      frame,
      minutes.map((minute, place) => bar(minute, place, tallest)),
    ),
    h("figcaption", null, tallest ? "Last hour" : "Nothing in the last hour", legend),
  ];
}

export function startChart() {
  let shown = null;
  const load = async () => {
    const { endpoint } = route;
    shown = endpoint;
    const { minutes } = endpoint && !findEndpoint(endpoint) ? { minutes: [] } : await get("traffic", { endpoint });
    if (endpoint === route.endpoint) redraw(byId("chart"), minutes, () => minutes.length > 0 && chart(minutes));
  };
  const [soon, atOnce] = [coalesced(1000, load), coalesced(0, load)];
  on("endpoints", soon);
  on("route", () => shown !== route.endpoint && atOnce());
  setInterval(soon, 20_000);
  soon();
}
