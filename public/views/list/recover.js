// Releasing refused deliveries that now verify.

import { call } from "../../lib/api.js";
import { emit } from "../../lib/bus.js";
import { findEndpoint } from "../../lib/catalog.js";
import { h } from "../../lib/dom.js";
import { deliveries } from "../../lib/format.js";
import { go, href } from "../../lib/route.js";
import { openDialog, openMessage } from "../../ui/dialog.js";
import { form } from "../../ui/form.js";
import { toast } from "../../ui/toast.js";
import { resignField, signingFor, sumOver } from "./bulk.js";

/** @typedef {import("./bulk.js").Target} Target */

/** @param {Target} target @param {object} fields @returns {Promise<any>} */
const recover = ({ endpoint, selection }, fields) =>
  call("POST", `endpoints/${endpoint}/recover`, { ...selection, ...fields });

/**
 * Counts, and gives the form for it. `action` is false if none would pass.
 * @param {Target[]} targets @returns {Promise<{action: string | false, fields: any, submit: (values: any) => Promise<void>}>}
 */
async function planRecovery(targets) {
  const counts = await sumOver(targets, (target) => recover(target, { dryRun: true }));
  const { released, duplicates, handshakes, stillFailing, staleSignatures } = counts;

  const remarks = [
    duplicates > 0 && `${deliveries(duplicates)} came again meanwhile, and will not be sent twice.`,

    stillFailing > 0 && `${deliveries(stillFailing)} would still be refused. Open one to see why.`,
  ];
  const submit = async ({ resign }) => {
    const done = await sumOver(targets, (target) => recover(target, { signing: signingFor(target, resign) }));
    toast(`Recovered ${deliveries(done.released)}.`);
    emit("reload");
  };
  return {
    action: released ? `Recover ${deliveries(released)}` : duplicates + handshakes > 0 && "Mark as recovered",
    fields: [h("p", null, remarks.filter(Boolean).join(" ")), resignField(targets, staleSignatures)],
    submit,
  };
}

/** @param {Target[]} all @returns {Promise<void>} */
export async function recoverSelection(all) {
  const targets = all.filter(({ endpoint }) => all.length === 1 || findEndpoint(endpoint)?.provider);
  const plan = await planRecovery(targets);
  if (plan.action) openDialog({ title: `${plan.action}?`, ...plan, action: "Recover" });
  else openMessage("Nothing can be recovered yet", plan.fields);
}

/** For all of an endpoint's refused deliveries. @param {string} endpoint @returns {Promise<HTMLElement>} */
export async function recoveryForm(endpoint) {
  const { action, fields, submit } = await planRecovery([{ endpoint, selection: {} }]);
  const recoverAndShow = (values) => submit(values).then(() => go(href({ endpoint }, {})));
  return form(fields, action && h("button.primary", { type: "submit" }, action), recoverAndShow);
}
