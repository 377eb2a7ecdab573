// The name and URL above the list.

import { may } from "../../lib/account.js";
import { on } from "../../lib/bus.js";
import { findEndpoint } from "../../lib/catalog.js";
import { byId, h, redraw } from "../../lib/dom.js";
import { pageHref, route } from "../../lib/route.js";
import { copyButton } from "../../ui/controls.js";

function draw() {
  const { id, name, url } = findEndpoint(route.endpoint) ?? {
    name: route.endpoint ? "No such endpoint" : "All endpoints",
  };
  document.title = `hookshelf · ${name}`;
  const link = (label, page) => h("a.button", { href: pageHref(page) }, label);
  redraw(byId("heading"), [name, url, pageHref()], () => [
    h("div.row", null, h("h1", null, name), link("Health"), id && may("administer") && link("Settings", "settings")),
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
