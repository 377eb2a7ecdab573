// Ways to try an endpoint: a curl line, and a made-up event.

import { may } from "../../lib/account.js";
import { call } from "../../lib/api.js";
import { findProvider } from "../../lib/catalog.js";
import { h } from "../../lib/dom.js";
import { shellWord } from "../../lib/format.js";
import { go, href } from "../../lib/route.js";
import { button, copyButton } from "../../ui/controls.js";
import { openDialog } from "../../ui/dialog.js";
import { field, input, textArea } from "../../ui/form.js";

/** @param {import("../../lib/api.js").Endpoint} endpoint @returns {import("../../lib/dom.js").Child} */
export function sampleButtons({ id, provider }) {
  const send = async ({ eventType, body }) => {
    const sample = await call("POST", `endpoints/${id}/send`, { eventType, body: body || undefined });
    go(href({ endpoint: id, delivery: sample.id }, {}));
  };
  const compose = () => {
    const fields = [
      field("Event type", input("eventType")),
      field("Body", textArea("body", "", { rows: 8 }), "It is signed as the provider would sign it, and forwarded."),
    ];
    openDialog({ title: "Write a sample", action: "Send", fields, submit: send });
  };
  return (
    may("administer") &&
    findProvider(provider)?.canSample !== false && [
      button("Send a sample", () => send({})),
      button("Write one…", compose),
    ]
  );
}

/** @param {import("../../lib/api.js").Endpoint} endpoint @returns {import("../../lib/dom.js").Child} */
export function tryIt(endpoint) {
  const { url, provider } = endpoint;
  const command = `curl ${shellWord(url)} \\\n  -H 'content-type: application/json' \\\n  -d '{"hello":"world"}'`;
  return [
    h(
      "p.muted",
      null,
      "Give the URL to the sender, or try it from a terminal.",
      provider && " This line has no signature, so it is refused, and kept.",
    ),
    h("pre.code", null, command),
    h(
      "div.row",
      null,
      copyButton("Copy curl line", () => command),
      sampleButtons(endpoint),
    ),
  ];
}
