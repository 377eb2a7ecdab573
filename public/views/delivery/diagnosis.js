// Why a delivery was refused, and the way from there to its being delivered.

import { may } from "../../lib/account.js";
import { call } from "../../lib/api.js";
import { coalesced, emit, on, sleep } from "../../lib/bus.js";
import { findEndpoint, loadCatalog } from "../../lib/catalog.js";
import { fill, h, withCode } from "../../lib/dom.js";
import { deliveries } from "../../lib/format.js";
import { spaced } from "../../lib/words.js";
import { badge, button, factList } from "../../ui/controls.js";
import { field, form } from "../../ui/form.js";
import { toast } from "../../ui/toast.js";
import { recoveryForm } from "../list/recover.js";
import { providerField, readProviderName, secretInput } from "../settings/provider-fields.js";

/** @typedef {import("../../lib/dom.js").Child} Child */

/** @param {string} endpointId @param {object} fields @returns {Promise<void>} */
async function saveAndRecover(endpointId, fields) {
  await call("PATCH", `endpoints/${endpointId}`, fields);
  const { released } = await call("POST", `endpoints/${endpointId}/recover`, {});
  await loadCatalog();
  toast(`Saved, and recovered ${deliveries(released)}.`);
  emit("reload");
}

/**
 * @param {{code: string, proven: boolean, message: string, scheme?: object}} finding
 * @param {string} endpointId @param {string} [secret] Set if another was tried. @returns {HTMLElement}
 */
function findingView({ code, proven, message, scheme }, endpointId, secret) {
  const heading = h("strong.cause", null, code === "unknown" ? "cause unknown" : spaced(code));
  const save = () => saveAndRecover(endpointId, { provider: "hmac", scheme, secret });
  return h(
    "div",
    null,
    h("div.row", null, heading, proven && badge("delivered", "proven")),
    h("p", null, withCode(message)),
    scheme &&
      h(
        "div.form",
        null,
        factList(
          Object.fromEntries(
            Object.entries(scheme).map(([name, value]) => [name, h("code", null, JSON.stringify(value))]),
          ),
        ),
        may("administer") && h("div", null, button("Save this scheme and recover", save, { class: "primary" })),
      ),
  );
}

/** @param {import("../../lib/api.js").Summary} delivery @returns {HTMLElement} */
function trial({ id, endpointId }) {
  const result = h("div.form", { role: "status" });
  const save = async (fields) => {
    await call("PATCH", `endpoints/${endpointId}`, fields);
    await loadCatalog();
    toast("Saved.");
  };
  const submit = async ({ provider, secret }) => {
    const fields = { provider: readProviderName(provider) ?? undefined, secret: secret || undefined };
    fill(result);
    const diagnosis = await call("POST", `deliveries/${id}/diagnosis`, fields);
    const label = secret ? "Save this secret" : "Save this provider";
    const success = h(
      "div.row",
      null,
      h("strong", null, "It matches."),
      button(label, () => save(fields), { class: "primary" }),
    );
    fill(
      result,
      diagnosis.result === "valid"
        ? success
        : diagnosis.findings.map((it) => findingView(it, endpointId, fields.secret)),
    );
  };
  const endpoint = findEndpoint(endpointId);
  const fields = h(
    "div.columns",
    null,
    providerField(endpoint?.provider),
    field("Secret", secretInput("secret", endpoint?.hasSecret)),
  );
  const content = form(fields, h("button", { type: "submit" }, "Try"), submit);
  return h("details.form", null, h("summary", null, "Try another secret"), content, result);
}

/** @param {import("../../lib/api.js").Summary} delivery @param {AbortSignal} life @returns {HTMLElement} */
export function diagnosis(delivery, life) {
  const [found, trying] = [h("div.form", null, "Looking for the cause…"), trial(delivery)];
  const root = h(
    "section.callout",
    { "aria-label": "Diagnosis", "data-outcome": "refused" },
    found,
    may("administer") && trying,
  );
  const explain = async () => {
    const { result, findings } = await call("GET", `deliveries/${delivery.id}/diagnosis`);
    const hadFocus = root.contains(document.activeElement);
    trying.hidden = result === "valid";
    root.dataset.outcome = result === "valid" ? "delivered" : "refused";
    if (result !== "valid")
      return fill(
        found,
        findings.length
          ? findings.map((it) => findingView(it, delivery.endpointId))
          : "The endpoint has no provider now.",
      );
    fill(found, h("strong", null, "It verifies under the endpoint's present settings."));
    // Counting reads every refused delivery, so it is not done for a row that is only passed over.
    await sleep(300);
    if (!life.aborted && may("resend")) found.append(await recoveryForm(delivery.endpointId));
    if (hadFocus) found.querySelector("button")?.focus();
  };
  const load = coalesced(300, () =>
    explain().catch((error) =>
      fill(found, h("p.error", null, error.message), h("div", null, button("Try again", load))),
    ),
  );
  on("endpoint", ({ id }) => id === delivery.endpointId && load(), life);
  on("connection", (problem) => problem || load(), life);
  load();
  return root;
}
