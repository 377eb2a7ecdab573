// What a first visit shows.

import { h } from "../../lib/dom.js";
import { form } from "../../ui/form.js";
import { endpointForm } from "../settings/endpoint-form.js";
import { brand } from "./sidebar.js";

/** @returns {HTMLElement} */
export function welcome() {
  const { fields, submit } = endpointForm();
  return h(
    "div.card",
    null,
    brand(),
    h("h1", null, "Create your first endpoint"),
    h(
      "p.muted",
      null,
      "You get a URL to give the sender. Every request to it is kept, byte for byte. Only the name is needed.",
    ),
    form(fields, h("button.primary", { type: "submit" }, "Create endpoint"), submit),
  );
}
