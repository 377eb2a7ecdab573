// The subjects and accounts whose deliveries wait behind one that is being retried.

import { may } from "../../lib/account.js";
import { call } from "../../lib/api.js";
import { h, redraw } from "../../lib/dom.js";
import { brief, counted } from "../../lib/format.js";
import { href, route } from "../../lib/route.js";
import { badge, button } from "../../ui/controls.js";
import { toast } from "../../ui/toast.js";
import { withdrawSelection } from "../list/withdraw.js";
import { placeName } from "./destinations.js";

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
      h("a", { href: target }, [account, subject].filter(Boolean).join(" · ")),
      badge("dead", blocked.statusCode ?? "no response"),
    ),
    h(
      "p",
      null,
      `They wait behind ${eventType?.slice(0, 200) ?? "a delivery"}, which has had ${counted(attempts, "attempt")}.`,
    ),
    h("p.muted", null, `${placeName(endpoint, destinationId)} · next attempt at ${brief(blocked.nextAttemptAt)}`),
  ]);
  const retry = () => call("POST", `destinations/${destinationId}/retry`).then(() => toast("Retrying now."));
  const cancel = () => withdrawSelection("cancel", [{ endpoint, selection: { ids: [delivery], destinationId } }]);
  redraw(action, delivery, () => may("resend") && [button("Retry now", retry), button("Cancel it…", cancel)]);
}
