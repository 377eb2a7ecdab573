// Replaying a selection.

import { call } from "../../lib/api.js";
import { emit } from "../../lib/bus.js";
import { findEndpoint } from "../../lib/catalog.js";
import { h } from "../../lib/dom.js";
import { deliveries } from "../../lib/format.js";
import { openDialog, openMessage } from "../../ui/dialog.js";
import { checkbox, field, select } from "../../ui/form.js";
import { resignField, signingFor, sumOver } from "./bulk.js";
import { watchDrain } from "./drain.js";

/** @typedef {import("./bulk.js").Target} Target */

const NOTHING = "A delivery that was replayed already is not sent twice. A refused one has to be recovered.";

/** @param {Target} target @param {object} fields @returns {Promise<any>} */
const replay = ({ endpoint, selection }, fields) =>
  call("POST", `endpoints/${endpoint}/replay`, { ...selection, ...fields });

/** A replay takes what was missed, unless it names one of these two statuses. @param {Target} target @returns {Target[]} */
function notMissed({ endpoint, selection }) {
  if (selection.status || selection.unresolved || selection.failure) return [];
  const again = Boolean(selection.ids);
  return ["delivered", "captured"].map((status) => ({ endpoint, selection: { ...selection, status, again } }));
}

/** @param {Target[]} targets @param {number} stranded @returns {HTMLElement | false} */
function strandedField(targets, stranded) {
  const names = findEndpoint(targets[0].endpoint)?.destinations.map(({ id, name }) => [id, name]) ?? [];
  const choices = select("destinationId", { "": "Nowhere, for now", ...Object.fromEntries(names) });
  const label = `Where to send ${deliveries(stranded)} of a deleted destination`;
  return stranded > 0 && targets.length === 1 && field(label, choices);
}

/** @param {Target[]} targets @returns {Promise<void>} */
export async function replaySelection(targets) {
  const others = targets.flatMap(notMissed);
  const count = (some) => sumOver(some, (target) => replay(target, { dryRun: true }));
  const [main, rest] = [await count(targets), { matched: 0, staleSignatures: 0, ...(await count(others)) }];
  const hasMain = main.matched + main.stranded > 0;
  if (!hasMain && !rest.matched) return openMessage("Nothing to replay", h("p", null, NOTHING));

  const submit = async ({ resign, destinationId, withOthers }) => {
    const batches = [];
    const send = async (target, fields) =>
      batches.push({ ...target, ...(await replay(target, { signing: signingFor(target, resign), ...fields })) });
    // These go first, or they would take in the copies that the others make.
    for (const target of withOthers || !hasMain ? others : []) await send(target);
    for (const target of targets) await send(target);
    if (destinationId) await send(targets[0], { destinationId });
    emit("reload");
    watchDrain(batches);
  };
  const fields = [
    h("p", null, "Each is sent once, oldest first. One that failed goes only to the destinations that missed it."),
    hasMain &&
      rest.matched > 0 &&
      field(`Also send ${deliveries(rest.matched)} that did not fail`, checkbox("withOthers")),
    resignField(targets, main.staleSignatures + rest.staleSignatures),
    strandedField(targets, main.stranded),
  ];
  openDialog({
    title: `Replay ${deliveries(hasMain ? main.matched : rest.matched)}?`,
    action: "Replay",
    fields,
    submit,
  });
}
