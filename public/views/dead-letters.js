// The bar above the deliveries that were missed, and replaying them all.

import { call } from "../lib/api.js";
import { emit, on } from "../lib/bus.js";
import { findEndpoint } from "../lib/catalog.js";
import { byId, h, redraw } from "../lib/dom.js";
import { deliveries } from "../lib/format.js";
import { route } from "../lib/route.js";
import { button } from "../ui/controls.js";
import { openDialog } from "../ui/dialog.js";
import { field, select } from "../ui/form.js";
import { toast } from "../ui/toast.js";
import { refreshField } from "./recover.js";

const MISSED = ["unresolved", "dead", "failed"];

/** @param {import("../lib/api.js").Endpoint} endpoint */
async function replayAll({ id, destinations }) {
  const { show, since, until, q, eventType, eventId } = route;
  const selection = { status: show === "unresolved" ? undefined : show, since, until };
  const { matched, stranded, staleSignatures } = await call("POST", `endpoints/${id}/replay`, {
    ...selection,
    dryRun: true,
  });
  const heirs = { "": "Nowhere, for now", ...Object.fromEntries(destinations.map(({ id, name }) => [id, name])) };
  const submit = async ({ refresh, destinationId }) => {
    const fields = { ...selection, signing: refresh && "refresh" };
    let { queued } = await call("POST", `endpoints/${id}/replay`, fields);
    if (destinationId) queued += (await call("POST", `endpoints/${id}/replay`, { ...fields, destinationId })).queued;
    toast(`Replaying ${deliveries(queued)}.`);
    emit("reload");
  };
  const fields = [
    h(
      "p",
      null,
      "Each goes once, oldest first, to the destinations that missed it.",
      (q || eventType || eventId) && " The search and the event filters do not narrow this.",
    ),
    refreshField(id, staleSignatures),
    stranded > 0 &&
      field(`Where to send ${deliveries(stranded)} of a deleted destination`, select("destinationId", heirs)),
  ];
  openDialog({ title: `Replay ${deliveries(matched)}?`, action: "Replay", fields, submit });
}

export function startDeadLetters() {
  const bar = byId("dead-letters");
  const draw = () => {
    const endpoint = findEndpoint(route.endpoint);
    const count = endpoint?.counts.unresolved;
    bar.hidden = !endpoint || !MISSED.includes(route.show);
    bar.firstChild.textContent = count
      ? `${deliveries(count)} did not reach the app.`
      : "Nothing is waiting to be replayed.";
    redraw(
      bar.lastChild,
      count > 0,
      () => count > 0 && button("Replay all…", () => replayAll(findEndpoint(route.endpoint)), { class: "primary" }),
    );
  };
  bar.append(h("span"), h("span"));
  on("endpoints route", draw);
  draw();
}
