// Cancelling what waits, and dismissing what failed or was refused.

import { call } from "../../lib/api.js";
import { emit } from "../../lib/bus.js";
import { findEndpoint } from "../../lib/catalog.js";
import { h } from "../../lib/dom.js";
import { deliveries } from "../../lib/format.js";
import { openDialog, openMessage } from "../../ui/dialog.js";
import { field, select } from "../../ui/form.js";
import { toast } from "../../ui/toast.js";
import { sumOver, withoutLaterArrivals } from "./bulk.js";

/** @typedef {import("./bulk.js").Target} Target */

const WORDS = {
  cancel: {
    verb: "Cancel",
    done: "Cancelled",
    nothing: "None of these is waiting.",
    effect: "What waits is not sent. An attempt in flight finishes, and is not retried.",
  },
  dismiss: {
    verb: "Dismiss",
    done: "Dismissed",
    nothing: "None of these is a dead letter or refused.",
    effect:
      "Dismissed deliveries no longer count as dead letters or as refused, and are not replayed or recovered with others.",
  },
};

/** @param {Target[]} targets @returns {HTMLElement | false} */
function destinationField([{ endpoint, selection }, ...others]) {
  const names = findEndpoint(endpoint)?.destinations.map(({ id, name }) => [id, name]) ?? [];
  const hasChoice =
    names.length > 1 && !others.length && !selection.failure && !selection.refused && !selection.destinationId;
  return hasChoice && field("Destination", select("destinationId", { "": "All", ...Object.fromEntries(names) }));
}

/** @param {"cancel" | "dismiss"} action @param {Target[]} targets @returns {Promise<void>} */
export async function withdrawSelection(action, targets) {
  const { verb, done, nothing, effect } = WORDS[action];
  const fixed = await withoutLaterArrivals(targets);
  const send = (fields) =>
    sumOver(fixed, ({ endpoint, selection }) =>
      call("POST", `endpoints/${endpoint}/${action}`, { ...fields, ...selection }),
    );
  const { matched } = await send({ dryRun: true });
  if (!matched) return openMessage(`Nothing to ${action}`, h("p", null, nothing));
  openDialog({
    title: `${verb} ${deliveries(matched)}?`,
    fields: [h("p", null, `${effect} All stay stored, and you can still replay them.`), destinationField(targets)],
    // Beside the dialog's own Cancel button, that word would say the opposite.
    action: action === "cancel" ? "Do not send" : verb,
    submit: async ({ destinationId }) => {
      const counts = await send({ destinationId: destinationId || undefined });
      toast(`${done} ${deliveries(counts.matched)}.`);
      emit("reload");
    },
  });
}
