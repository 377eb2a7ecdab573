// Asks for a token.

import { call } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { field, form, input } from "../../ui/form.js";
import { brand } from "./sidebar.js";

/** @returns {HTMLElement} */
export function signIn() {
  const token = input("token", "", { type: "password", autocomplete: "current-password", autofocus: true });
  const submit = (values) => call("POST", "session", values).then(() => location.reload());
  const fields = field("Token", token, "Your own, or the value of HOOKSHELF_ADMIN_TOKEN.");
  return h(
    "div.card",
    null,
    brand(),
    h("h1", null, "Sign in"),
    form(fields, h("button.primary", { type: "submit" }, "Sign in"), submit),
  );
}
