// The name and URL above the list.

import { may } from "../../lib/account.js";
import { on } from "../../lib/bus.js";
import { endpoints, findEndpoint, isTroubled } from "../../lib/catalog.js";
import { byId, h, redraw } from "../../lib/dom.js";
import { pageHref, route } from "../../lib/route.js";
import { copyButton } from "../../ui/controls.js";

function draw() {
  const { id, name, url } = findEndpoint(route.endpoint) ?? {
    name: route.endpoint ? "No such endpoint" : "All endpoints",
  };
  document.title = `hookshelf · ${name}`;
  // On a narrow screen, this button is all that shows of the health page.
  const isWrong = endpoints.some((endpoint) => (!id || endpoint.id === id) && isTroubled(endpoint));
  const warning = isWrong ? { "data-tone": "bad", "aria-label": "Health: something needs attention" } : {};
  const link = (label, page, more) => h("a.button", { href: pageHref(page), ...more }, label);
  redraw(byId("heading"), [name, url, pageHref(), isWrong], () => [
    h(
      "div.row",
      null,
      h("h1", null, name),
      link("Health", undefined, warning),
      id && may("administer") && link("Settings", "settings"),
    ),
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
