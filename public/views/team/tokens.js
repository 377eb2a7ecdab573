// The named tokens: listing, creating and revoking them.

import { call, get } from "../../lib/api.js";
import { emit, keepCurrent } from "../../lib/bus.js";
import { endpoints, findEndpoint } from "../../lib/catalog.js";
import { h, redraw } from "../../lib/dom.js";
import { exact, moment } from "../../lib/format.js";
import { badge, button, copyButton, section } from "../../ui/controls.js";
import { openDialog, openMessage } from "../../ui/dialog.js";
import { field, input, select } from "../../ui/form.js";

/** @typedef {Record<string, any>} Token */

const ROLES = {
  monitor: "Monitor: counts, stats, alerts and metrics",
  viewer: "Viewer: also deliveries and search",
  listener: "Listener: a viewer that can run hookshelf listen",
  operator: "Operator: a viewer that can replay, recover, cancel and pause",
  admin: "Admin: everything",
};
const DAYS = { 7: "In 7 days", 30: "In 30 days", 90: "In 90 days", 365: "In a year", "": "Never" };

/** @param {Token} created */
function reveal({ name, token }) {
  openMessage(`The token for ${name}`, [
    h("p", null, "It is shown only now. Its holder signs in with it, or sets HOOKSHELF_TOKEN to it."),
    h("pre.code", null, token),
    h(
      "div",
      null,
      copyButton("Copy token", () => token),
    ),
  ]);
}

function createToken() {
  const names = Object.fromEntries(endpoints.map(({ id, name }) => [id, name]));
  const chosen = select("endpoints", names);
  Object.assign(chosen, { multiple: true, selectedIndex: -1 });
  const submit = async ({ name, role, expiresAt: days }) => {
    const ids = [...chosen.selectedOptions].map(({ value }) => value);
    const expiresAt = days ? new Date(Date.now() + Number(days) * 86_400_000).toJSON() : null;
    reveal(await call("POST", "tokens", { name, role, endpoints: ids.length ? ids : null, expiresAt }));
    emit("tokens");
  };
  const fields = [
    field("Name", input("name", "", { autofocus: true }), "A person or a job. The activity page shows it."),
    field("Role", select("role", ROLES, "viewer")),
    field("Only these endpoints", chosen, "Choose none for all, future ones too."),
    field("Expires", select("expiresAt", DAYS)),
  ];
  openDialog({ title: "New token", action: "Create token", fields, submit });
}

/** @param {Token} token */
function revoke({ id, name }) {
  const owned = endpoints.flatMap(({ destinations }) => destinations).filter(({ owner }) => owner?.id === id);
  const left =
    owned.length > 0 && ` Its destinations stay until you delete them: ${owned.map(({ name }) => name).join(", ")}.`;
  openDialog({
    title: `Revoke ${name}?`,
    fields: h("p", null, "Its sign-ins and connections end within five seconds.", left),
    action: "Revoke",
    isDangerous: true,
    submit: () => call("DELETE", `tokens/${id}`).then(() => emit("tokens")),
  });
}

/** @param {Token} token @returns {HTMLElement} */
function tokenCard(token) {
  const { name, role, expiresAt, lastUsedAt } = token;
  const hasExpired = expiresAt && Date.parse(expiresAt) <= Date.now();
  const facts = [
    token.endpoints?.map((id) => findEndpoint(id)?.name ?? id).join(", ") ?? "All endpoints",
    lastUsedAt ? `last used ${moment(lastUsedAt)}` : "never used",
    expiresAt && `${hasExpired ? "expired" : "expires"} ${exact(expiresAt)}`,
  ];
  const remove = button("Revoke", () => revoke(token), { class: "risky", "aria-label": `Revoke ${name}` });
  return h(
    "div.record",
    null,
    h("div.row", null, badge(hasExpired ? "duplicate" : "captured", role), h("strong.grow", null, name), remove),
    h("p.muted", null, facts.filter(Boolean).join(" · ")),
  );
}

/** @param {unknown} _endpoint @param {AbortSignal} life @returns {HTMLElement} */
export function tokensPage(_endpoint, life) {
  const list = h("div.entries");
  keepCurrent({ topics: "tokens", rest: 0, interval: 20_000, life }, async () => {
    const [{ tokens }, { hasAdminToken }] = await Promise.all([get("tokens"), get("status")]);
    const none = hasAdminToken
      ? "None yet. Give each person and each job a token of its own."
      : "Everyone who reaches this page is admin. Set HOOKSHELF_ADMIN_TOKEN before you create tokens.";
    redraw(list, tokens, () => (tokens.length ? tokens.map(tokenCard) : h("p.muted", null, none)));
  });
  return h("div.first", null, section("Tokens", button("New token", createToken, { class: "primary" }), list));
}
