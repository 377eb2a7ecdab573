// Why a delivery was refused, and the way from there to its being delivered.

import { call } from "../lib/api.js";
import { coalesced, on } from "../lib/bus.js";
import { findEndpoint, findProvider, loadCatalog } from "../lib/catalog.js";
import { fill, h } from "../lib/dom.js";
import { spaced } from "../lib/words.js";
import { badge, button } from "../ui/controls.js";
import { field, form } from "../ui/form.js";
import { toast } from "../ui/toast.js";
import { providerSelect, secretInput } from "./provider-fields.js";
import { recoverButton } from "./recover.js";

/** @typedef {import("../lib/dom.js").Child} Child */

/** @param {{code: string, proven: boolean, message: string}} finding @returns {HTMLElement} */
function findingView({ code, proven, message }) {
  const heading = h("strong.cause", null, code === "unknown" ? "cause unknown" : spaced(code));
  return h("div", null, h("div.row", null, heading, proven && badge("delivered", "proven")), h("p", null, message));
}

/** @param {import("../lib/api.js").Summary} delivery @returns {HTMLElement} */
function trial({ id, endpointId }) {
  const result = h("div.form", { role: "status" });
  const save = async (fields) => {
    await call("PATCH", `endpoints/${endpointId}`, fields);
    await loadCatalog();
    toast("Saved.");
  };
  const submit = async ({ provider, secret }) => {
    const fields = { provider, secret: secret || undefined };
    fill(result);
    const diagnosis = await call("POST", `deliveries/${id}/diagnosis`, fields);
    const label = secret ? "Save this secret" : "Save this provider";
    const success = h(
      "div.row",
      null,
      h("strong", null, "It matches."),
      button(label, () => save(fields), { class: "primary" }),
    );
    fill(result, diagnosis.result === "valid" ? success : diagnosis.findings.map(findingView));
  };
  const endpoint = findEndpoint(endpointId);
  const fields = h(
    "div.columns",
    null,
    field("Provider", providerSelect(endpoint?.provider)),
    field("Secret", secretInput("secret", endpoint?.hasSecret)),
  );
  const content = form(fields, h("button", { type: "submit" }, "Try"), submit);
  return h("details.form", null, h("summary", null, "Try another secret"), content, result);
}

/** @param {import("../lib/api.js").Summary} delivery @param {AbortSignal} life @returns {HTMLElement} */
export function diagnosis(delivery, life) {
  const root = h("section.callout", { "aria-label": "Diagnosis", "data-outcome": "refused" }, "Looking for the cause…");
  const load = coalesced(300, async () => {
    const { result, findings } = await call("GET", `deliveries/${delivery.id}/diagnosis`);
    const provider = findProvider(findEndpoint(delivery.endpointId)?.provider);
    root.dataset.outcome = result === "valid" ? "delivered" : "refused";
    if (result !== "valid") {
      return fill(root, provider ? findings.map(findingView) : "The endpoint no longer verifies.", trial(delivery));
    }
    fill(root, h("strong", null, "It verifies under the endpoint's present settings."));
    root.append(await recoverButton(delivery.endpointId));
  });
  on("endpoint", ({ id }) => id === delivery.endpointId && load(), life);
  load();
  return root;
}
