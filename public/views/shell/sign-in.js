// Asks for a token, and offers single sign-on where the server has it.

import { call } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { field, form, input } from "../../ui/form.js";
import { brand } from "./sidebar.js";

/** Holds the page that was asked for, since the identity provider sends the browser back without it. */
const WANTED_PAGE = "wantedPage";

export function returnToWantedPage() {
  const page = sessionStorage.getItem(WANTED_PAGE);
  sessionStorage.removeItem(WANTED_PAGE);
  if (page && !location.hash) location.replace(page);
}

/** @param {HTMLElement} place */
async function offerSingleSignOn(place) {
  const { oidc } = await (await fetch("healthz")).json();
  const onclick = () => sessionStorage.setItem(WANTED_PAGE, location.hash);
  fill(
    place,
    oidc && h("p", null, h("a.button", { href: "api/session/oidc", onclick }, "Sign in with single sign-on")),
  );
}

/** @returns {HTMLElement} */
export function signIn() {
  const token = input("token", "", { type: "password", autocomplete: "current-password", autofocus: true });
  const submit = (values) => call("POST", "session", values).then(() => location.reload());
  const fields = field("Token", token, "Your own, or the value of HOOKSHELF_ADMIN_TOKEN.");
  const otherWay = h("div");
  offerSingleSignOn(otherWay).catch(() => {});
  return h(
    "div.card",
    null,
    brand(),
    h("h1", null, "Sign in"),
    otherWay,
    form(fields, h("button.primary", { type: "submit" }, "Sign in"), submit),
  );
}
