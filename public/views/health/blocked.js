// The queues, accounts and subjects whose deliveries wait behind one that is being retried.

import { may } from "../../lib/account.js";

import { h, redraw } from "../../lib/dom.js";
import { brief, counted } from "../../lib/format.js";
import { href, route } from "../../lib/route.js";
import { badge, button } from "../../ui/controls.js";

import { withdrawSelection } from "../list/withdraw.js";
import { placeName } from "./destinations.js";
import { retryButton } from "./retry.js";

/** @param {HTMLElement} row @param {Record<string, any>} blocked */
export function drawBlocked(row, blocked) {
  const { endpointId: endpoint, destinationId, account, subject, deliveryId: delivery, eventType, attempts } = blocked;
  const [count, about, action] = row.children;
  const target = href({ endpoint, delivery, account: account ?? undefined, subject: subject ?? undefined }, {});
  count.textContent = blocked.waiting.toLocaleString("en");
  redraw(about, [attempts, blocked.nextAttemptAt, route.endpoint], () => [
    h(
      "div.row",
      null,
      h("a", { href: target }, [account, subject].filter(Boolean).join(" · ") || "All deliveries"),
      badge("dead", blocked.statusCode ?? "no response"),
    ),
    h(
      "p",
      null,
      `${blocked.waiting === 1 ? "It waits" : "They wait"} behind `,
      h("a", { href: target }, eventType?.slice(0, 200) ?? delivery),
      `, which has had ${counted(attempts, "attempt")}.`,
    ),
    h("p.muted", null, `${placeName(endpoint, destinationId)} · next attempt at ${brief(blocked.nextAttemptAt)}`),
  ]);

  const cancel = () => withdrawSelection("cancel", [{ endpoint, selection: { ids: [delivery], destinationId } }]);
  redraw(action, delivery, () => may("resend") && [retryButton([destinationId]), button("Cancel it…", cancel)]);
}
