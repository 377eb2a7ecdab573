// What can be done with a delivery.

import { LARGEST_SHOWN, toBase64, utf8 } from "../../body/bytes.js";
import { may } from "../../lib/account.js";
import { call, getBody, request } from "../../lib/api.js";
import { emit } from "../../lib/bus.js";
import { findEndpoint, findProvider } from "../../lib/catalog.js";
import { h } from "../../lib/dom.js";
import { deliveryHref, go, href } from "../../lib/route.js";
import { outcome, wasRefused } from "../../lib/words.js";
import { button, copyButton } from "../../ui/controls.js";
import { confirmDeletion, openDialog } from "../../ui/dialog.js";
import { checkbox, field, select, textArea, urlInput, urlOf } from "../../ui/form.js";
import { toast } from "../../ui/toast.js";
import { retryButton } from "../health/retry.js";
import { withdrawSelection } from "../list/withdraw.js";

/** @typedef {import("../../lib/api.js").Summary} Summary */

let lastUrl = "";

/** @param {Summary} delivery @param {object} fields @returns {Promise<void>} */
async function replay({ id }, fields) {
  const copy = await call("POST", `deliveries/${id}/replay`, fields);
  toast("Replayed. This is the copy.");
  go(deliveryHref(copy.id));
}

/** @param {Summary} delivery @returns {HTMLElement | false} The offer of a new signature, where an old one would be refused. */
function agingField({ endpointId, verification }) {
  const endpoint = findEndpoint(endpointId);
  const provider = findProvider(endpoint?.provider);
  const keepsOriginal = endpoint && [endpoint, ...endpoint.destinations].some(({ signing }) => signing === "original");
  const ages =
    verification === "valid" && keepsOriginal && endpoint.canResign && (provider.signsTime || provider.signsUrl);
  return (
    ages &&
    field(
      "Re-sign it",
      checkbox("refresh", true),
      "Its signature covers a time or a URL, which an app that verifies would refuse.",
    )
  );
}

/** @param {Summary} delivery */
function replayElsewhere(delivery) {
  openDialog({
    title: "Replay to another URL",
    action: "Replay",
    fields: [
      field(
        "URL",
        urlInput("forwardUrl", lastUrl),
        "The same method, headers and bytes go there. The endpoint's settings stay as they are.",
      ),
      agingField(delivery),
    ],
    submit: async ({ forwardUrl, refresh }) => {
      await replay(delivery, { forwardUrl: urlOf(forwardUrl), signing: refresh && "refresh" });
      lastUrl = forwardUrl;
    },
  });
}

/** Asks only where there is a choice to make. @param {Summary} delivery @returns {Promise<void>} */
async function replayAsUsual(delivery) {
  const { destinations = [] } = findEndpoint(delivery.endpointId) ?? {};
  if (!destinations.length) return replayElsewhere(delivery);
  const isVerified =
    delivery.verification === "valid" || (delivery.verification === "skipped" && !wasRefused(delivery));
  if (isVerified && destinations.length === 1 && !agingField(delivery))
    return replay(delivery, { destinationId: destinations[0].id });

  const names = {
    "": "Those that missed it, or else all",
    ...Object.fromEntries(destinations.map(({ id, name }) => [id, name])),
  };
  openDialog({
    title: isVerified ? "Replay" : "Replay a refused request?",
    fields: [
      !isVerified &&
        h("p", null, "It was not verified, so anyone may have sent it. It goes to your app with its own headers."),
      destinations.length > 1 && field("Destination", select("destinationId", names)),
      agingField(delivery),
    ],
    action: "Replay",
    isDangerous: !isVerified,
    submit: ({ destinationId, refresh }) =>
      replay(delivery, { destinationId: destinationId || undefined, signing: refresh && "refresh" }),
  });
}

/** @param {Summary} delivery @returns {Promise<void>} */
async function editAndResend(delivery) {
  const text = delivery.size <= LARGEST_SHOWN ? utf8(await getBody(delivery.id)) : null;
  if (text === null) throw new Error("Only text of up to 4 MiB is edited here. Use hookshelf replay --body-file.");
  const { destinations = [], canResign } = findEndpoint(delivery.endpointId) ?? {};
  const editor = textArea("body", "", { rows: 16, autofocus: true });
  editor.value = text;
  const hint = [
    "The app gets a copy with this body and the header X-Hookshelf-Edited: 1.",
    delivery.verification === "valid" && canResign && " It is re-signed.",
  ];
  const submit = ({ forwardUrl }) => {
    // A text area turns every line break into LF.
    const body = text.includes("\r\n") ? editor.value.replaceAll("\n", "\r\n") : editor.value;
    const bodyBase64 = toBase64(new TextEncoder().encode(body));
    return replay(delivery, { bodyBase64, forwardUrl: forwardUrl && urlOf(forwardUrl) });
  };
  const fields = [field("Body", editor, hint), !destinations.length && field("URL", urlInput("forwardUrl", lastUrl))];
  openDialog({ title: "Edit and resend", action: "Send", fields: h("div.form.roomy", null, fields), submit });
}

/** @param {Summary} delivery */
function remove({ id }) {
  confirmDeletion(
    "Delete this delivery?",
    "Its bytes and its history go. If it is pending, it is not sent.",
    async () => {
      await call("DELETE", `deliveries/${id}`);
      go(deliveryHref(undefined));
      emit("reload");
    },
  );
}

/** @param {import("../../lib/api.js").Details} delivery @returns {HTMLElement} */
export function actions(delivery) {
  const withdraw = (action) => () =>
    withdrawSelection(action, [{ endpoint: delivery.endpointId, selection: { ids: [delivery.id] } }]);
  const waiting = delivery.forwards.filter((it) => it.status === "pending" && it.destinationId && it.attempts > 0);
  const isToReplay = !wasRefused(delivery) && delivery.status !== "pending";
  const hasSomewhereToGo = may("administer") || findEndpoint(delivery.endpointId)?.destinations.length > 0;
  return h(
    "div.row.actions",
    null,
    may("resend") &&
      waiting.length > 0 &&
      retryButton(
        waiting.map((it) => it.destinationId),
        { class: "primary" },
      ),
    delivery.reason !== "body_too_large" && [
      may("resend") &&
        hasSomewhereToGo &&
        button("Replay", () => replayAsUsual(delivery), { class: isToReplay && "primary" }),
      may("administer") && button("Replay to…", () => replayElsewhere(delivery)),
      may("administer") && button("Edit and resend", () => editAndResend(delivery)),
      copyButton("Copy as curl", async () => (await request(`deliveries/${delivery.id}/curl`)).text()),
    ],
    may("resend") && [
      delivery.status === "pending" && button("Cancel…", withdraw("cancel")),
      (delivery.unresolved || outcome(delivery) === "refused") && button("Dismiss…", withdraw("dismiss")),
    ],
    button("Compare", () => go(href({ compare: "pick" }))),
    may("administer") && button("Delete", () => remove(delivery), { class: "risky" }),
  );
}
