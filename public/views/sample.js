// Sending a made-up event to an endpoint.

import { call } from "../lib/api.js";
import { findProvider } from "../lib/catalog.js";
import { h } from "../lib/dom.js";
import { go, href } from "../lib/route.js";
import { button } from "../ui/controls.js";
import { openDialog } from "../ui/dialog.js";
import { field, input } from "../ui/form.js";

/** @param {import("../lib/api.js").Endpoint} endpoint @returns {import("../lib/dom.js").Child} */
export function sampleButtons({ id, provider }) {
  const send = async ({ eventType, body }) => {
    const sample = await call("POST", `endpoints/${id}/send`, { eventType, body: body || undefined });
    go(href({ endpoint: id, delivery: sample.id }, {}));
  };
  const compose = () => {
    const fields = [
      field("Event type", input("eventType")),
      field(
        "Body",
        h("textarea", { name: "body", rows: 8 }),
        "It is signed as the provider would sign it, and forwarded.",
      ),
    ];
    openDialog({ title: "Write a sample", action: "Send", fields, submit: send });
  };
  return (
    findProvider(provider)?.canSample !== false && [
      button("Send a sample", () => send({})),
      button("Write one…", compose),
    ]
  );
}
