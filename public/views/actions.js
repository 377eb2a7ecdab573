// What can be done with a delivery.

import { call, request } from "../lib/api.js";
import { emit } from "../lib/bus.js";
import { findEndpoint } from "../lib/catalog.js";
import { h } from "../lib/dom.js";
import { deliveryHref, go, href } from "../lib/route.js";
import { outcome } from "../lib/words.js";
import { button, copyButton } from "../ui/controls.js";
import { confirmDeletion, openDialog } from "../ui/dialog.js";
import { field, input } from "../ui/form.js";
import { toast } from "../ui/toast.js";

/** @typedef {import("../lib/api.js").Summary} Summary */

let lastUrl = "";

/** @param {Summary} delivery @param {object} fields @returns {Promise<void>} */
async function replay({ id }, fields) {
  const copy = await call("POST", `deliveries/${id}/replay`, fields);
  toast("Replayed. This is the copy.");
  go(deliveryHref(copy.id));
}

/** @param {Summary} delivery */
function replayElsewhere(delivery) {
  openDialog({
    title: "Replay to another URL",
    action: "Replay",
    fields: field(
      "URL",
      input("forwardUrl", lastUrl, { placeholder: "http://localhost:4000/hooks", inputmode: "url" }),
      "The same method, headers and bytes go there. The endpoint's settings stay as they are.",
    ),
    submit: async ({ forwardUrl }) => {
      await replay(delivery, { forwardUrl });
      lastUrl = forwardUrl;
    },
  });
}

/** @param {Summary} delivery @returns {unknown} */
function replayAsUsual(delivery) {
  if (!findEndpoint(delivery.endpointId)?.destinations.length) return replayElsewhere(delivery);
  if (outcome(delivery) !== "refused") return replay(delivery, {});
  openDialog({
    title: "Replay a refused request?",
    fields: h("p", null, "It was not verified, so anyone may have sent it. It goes to your app with its own headers."),
    action: "Replay",
    isDangerous: true,
    submit: () => replay(delivery, {}),
  });
}

/** @param {Summary} delivery */
function remove({ id }) {
  confirmDeletion(
    "Delete this delivery?",
    "Its bytes and its history go. If it is pending, it is not sent.",
    async () => {
      await call("DELETE", `deliveries/${id}`);
      go(deliveryHref(undefined));
      emit("reload");
    },
  );
}

/** @param {Summary} delivery @returns {HTMLElement} */
export function actions(delivery) {
  return h(
    "div.row.actions",
    null,
    delivery.reason !== "body_too_large" && [
      button("Replay", () => replayAsUsual(delivery), { class: outcome(delivery) !== "refused" && "primary" }),
      button("Replay to…", () => replayElsewhere(delivery)),
      copyButton("Copy as curl", async () => (await request(`deliveries/${delivery.id}/curl`)).text()),
    ],
    button("Compare", () => go(href({ compare: "pick" }))),
    button("Delete", () => remove(delivery), { class: "risky" }),
  );
}
