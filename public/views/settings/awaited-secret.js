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
import { secretInput } from "./provider-fields.js";

/** @param {string} id @param {string} provider Its name. @returns {Promise<void>} */
async function reveal(id, provider) {
  const { secret } = await call("POST", `endpoints/${id}/reveal-secret`);
  openMessage(`Paste this into ${provider}`, [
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
export function awaitedSecret({ id, provider, awaitingSecret, canRevealSecret }) {
  if (!may("administer") || !(awaitingSecret || canRevealSecret)) return null;
  const { name, secretHint, learnsSecret } = findProvider(provider);
  const steps = canRevealSecret
    ? [
        h("p", null, `${name} has sent its token, and wants it pasted back.`),
        h(
          "div",
          null,
          button("Show it once", () => reveal(id, name), { class: "primary" }),
        ),
      ]
    : learnsSecret
      ? h("p", null, `Give ${name} this endpoint's URL. Its first request brings the secret.`)
      : [
          h("p", null, `Give ${name} this endpoint's URL, and paste the secret that it then shows.`),
          secretForm(id, secretHint),
        ];
  return h("section.callout", { "aria-label": "Secret", "data-outcome": "pending" }, steps);
}
