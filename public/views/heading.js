// The name and URL above the list.

import { on } from "../lib/bus.js";
import { findEndpoint } from "../lib/catalog.js";
import { byId, h, redraw } from "../lib/dom.js";
import { href, route } from "../lib/route.js";
import { copyButton } from "../ui/controls.js";

function draw() {
  const { id, name, url } = findEndpoint(route.endpoint) ?? {
    name: route.endpoint ? "No such endpoint" : "All deliveries",
  };
  document.title = `hookshelf · ${name}`;
  const overview = href({ delivery: undefined, compare: undefined, overview: "1" });
  redraw(byId("heading"), [name, url, overview], () => [
    h("div.row", null, h("h1", null, name), id && h("a.button", { href: overview }, "Settings")),
    url &&
      h(
        "div.row.url",
        null,
        h("code", null, url),
        copyButton("Copy URL", () => url),
      ),
  ]);
}

export function startHeading() {
  on("endpoints route", draw);
  draw();
}
