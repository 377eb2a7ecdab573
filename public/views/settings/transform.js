// A destination's script, edited beside a live preview on a stored delivery.

import { call, get } from "../../lib/api.js";
import { coalesced } from "../../lib/bus.js";
import { loadCatalog } from "../../lib/catalog.js";
import { fill, h } from "../../lib/dom.js";
import { brief } from "../../lib/format.js";
import { openDialog } from "../../ui/dialog.js";
import { numberLines } from "../../ui/editor.js";
import { field, select, textArea } from "../../ui/form.js";
import { logLines, sentRequest } from "../delivery/sent.js";

const START = `function handler(webhook) {
  // Change webhook.payload, .headers, .method, .path or .query, or set webhook.cancel.
  return webhook;
}
`;

/** @param {Record<string, any>} preview @returns {import("../../lib/dom.js").Child} */
const previewView = (preview) =>
  preview.error
    ? [h("p.callout", { "data-tone": "bad" }, preview.error), logLines(preview.logs)]
    : sentRequest(preview);

/** @param {import("../../lib/api.js").Destination} destination @returns {Promise<void>} */
export async function editTransform({ id, endpointId, name, transform }) {
  const { deliveries } = await get(`endpoints/${endpointId}/deliveries`, { limit: 30 });
  const labels = deliveries.map((it) => [it.id, `${brief(it.receivedAt)} · ${it.eventType?.slice(0, 60) ?? it.id}`]);
  const sample = select("", Object.fromEntries(labels));
  const editor = textArea("transform", transform ?? START, { rows: 22, autofocus: true, wrap: "off" });
  const result = h("div.form.preview", { "aria-live": "polite" });
  const show = coalesced(300, async () => {
    if (!deliveries.length) return fill(result, h("p.muted", null, "Send the endpoint a request, to preview on it."));
    const asked = call("POST", `deliveries/${sample.value}/preview`, {
      transform: editor.value.trim() ? editor.value : START,
    });
    fill(result, previewView(await asked.catch((error) => ({ error: error.message, logs: [] }))));
  });
  const columns = [
    field("Script", editor, "It runs for each attempt. Empty it to send requests as they arrived."),
    h("div.form", null, deliveries.length > 0 && field("Preview on", sample), result),
  ];
  numberLines(editor);
  openDialog({
    title: `Transform for ${name}`,
    action: "Save",
    fields: h("div.transform", { oninput: show }, columns),
    submit: async () => {
      await call("PATCH", `destinations/${id}`, { transform: editor.value.trim() ? editor.value : null });
      await loadCatalog();
    },
  });
  show();
}
