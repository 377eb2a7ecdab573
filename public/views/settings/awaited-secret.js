// The steps between creating an endpoint and its having a secret.

import { may } from "../../lib/account.js";
import { call } from "../../lib/api.js";
import { findProvider, loadCatalog } from "../../lib/catalog.js";
import { h } from "../../lib/dom.js";
import { button } from "../../ui/controls.js";
import { openMessage } from "../../ui/dialog.js";
import { field, form } from "../../ui/form.js";
import { toast } from "../../ui/toast.js";
import { recoverSelection } from "../list/recover.js";
import { connectButton } from "./connect.js";
import { secretInput } from "./provider-fields.js";

/** @param {string} id @param {string} where @returns {Promise<void>} */
async function reveal(id, where) {
  const { secret } = await call("POST", `endpoints/${id}/reveal-secret`);
  openMessage(`Paste this into ${where}`, [
    h("p", null, h("code", null, secret)),
    h("p", null, "It is not shown again."),
  ]);
  await loadCatalog();
}

/** @param {string} id @param {string} hint @returns {HTMLElement} */
function secretForm(id, hint) {
  const submit = async ({ secret }) => {
    const { counts, awaitingSecret } = await call("PATCH", `endpoints/${id}`, { secret });
    if (awaitingSecret) throw { field: "secret", message: "paste the secret here" };
    await loadCatalog();
    toast("Saved.");
    if (counts.refused) await recoverSelection([{ endpoint: id, selection: {} }]);
  };
  return form(
    field("Secret", secretInput("secret"), hint),
    h("button.primary", { type: "submit" }, "Save the secret"),
    submit,
  );
}

/** @param {import("../../lib/api.js").Endpoint} endpoint @returns {import("../../lib/dom.js").Child} */
export function awaitedSecret(endpoint) {
  const { id, provider, awaitingSecret, canRevealSecret } = endpoint;
  if (!may("administer") || !(awaitingSecret || canRevealSecret)) return null;
  const { name, secretHint, learnsSecret, api } = findProvider(provider);
  const steps = canRevealSecret
    ? [
        h(
          "p",
          null,
          learnsSecret
            ? `${name} has sent its token, and wants it pasted back.`
            : "If your app verifies too, it needs the webhook's secret.",
        ),
        h(
          "div",
          null,
          button("Show it once", () => reveal(id, learnsSecret ? name : "your app's settings"), {
            class: learnsSecret && "primary",
          }),
        ),
      ]
    : learnsSecret
      ? h("p", null, `Give ${name} this endpoint's URL. Its first request brings the secret.`)
      : [
          api &&
            h("div.row", null, connectButton(endpoint, { class: "primary" }), "An API token is all that it takes."),
          h(
            "p",
            null,
            `${api ? "Or give" : "Give"} ${name} this endpoint's URL, and paste the secret that it then shows.`,
          ),
          secretForm(id, secretHint),
        ];
  return h("section.callout", { "aria-label": "Secret", "data-outcome": "pending" }, steps);
}
