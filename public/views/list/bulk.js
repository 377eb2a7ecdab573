// Exporting and deleting a selection, and what all actions on many deliveries share. Each counts before it acts.

import { call, query, request } from "../../lib/api.js";
import { emit } from "../../lib/bus.js";
import { findEndpoint } from "../../lib/catalog.js";
import { h } from "../../lib/dom.js";
import { deliveries } from "../../lib/format.js";
import { confirmDeletion, openDialog, openMessage } from "../../ui/dialog.js";
import { checkbox, field } from "../../ui/form.js";
import { toast } from "../../ui/toast.js";

/** @typedef {{endpoint: string, selection: Record<string, unknown>}} Target Some of one endpoint's deliveries. */

/** @param {Target[]} targets @param {(target: Target) => Promise<Record<string, any>>} act @returns {Promise<Record<string, number>>} The sums of the counts. */
export async function sumOver(targets, act) {
  const sums = {};
  for (const target of targets) {
    for (const [name, count] of Object.entries(await act(target))) {
      if (typeof count === "number") sums[name] = (sums[name] ?? 0) + count;
    }
  }
  return sums;
}

/** @param {Target[]} targets @param {number} stale How many would go out too old. @returns {HTMLElement | null} */
export function resignField(targets, stale) {
  if (!stale || !targets.some(({ endpoint }) => findEndpoint(endpoint)?.canResign)) return null;
  const hint = `Otherwise an app that verifies finds ${deliveries(stale)} too old.`;
  return field("Re-sign them", checkbox("resign", true), hint);
}

/** @param {Target} target @param {unknown} isWanted @returns {string | undefined} The API's `signing`. */
export const signingFor = ({ endpoint }, isWanted) =>
  isWanted && findEndpoint(endpoint)?.canResign ? "refresh" : undefined;

/** @param {Target} target @param {string} action @param {boolean} [dryRun] @returns {string} */
const pathOf = ({ endpoint, selection }, action, dryRun) =>
  `endpoints/${endpoint}/${action}${query({ ...selection, dryRun })}`;

/** What arrives while the user reads a count is then left alone. @param {Target[]} targets @returns {Promise<Target[]>} */
export async function withoutLaterArrivals(targets) {
  const newest = await call("GET", "deliveries?limit=1");
  const limit = new Date(Date.parse(newest.deliveries[0]?.receivedAt) + 1).toJSON();
  return targets.map(({ endpoint, selection }) => ({
    endpoint,
    selection: { ...selection, until: selection.until ?? limit },
  }));
}

/** @param {Target[]} targets @returns {Promise<void>} */
export async function deleteSelection(targets) {
  const fixed = await withoutLaterArrivals(targets);
  const { matched } = await sumOver(fixed, (target) => call("DELETE", pathOf(target, "deliveries", true)));
  if (!matched) return openMessage("Nothing to delete", h("p", null, "Pending deliveries stay. Cancel them first."));
  confirmDeletion(
    `Delete ${deliveries(matched)}?`,
    "Their bytes and their history go. Pending ones stay.",
    async () => {
      const { deleted } = await sumOver(fixed, async (target) => {
        const response = await request(pathOf(target, "deliveries"), { method: "DELETE" });
        return { deleted: Number(response.headers.get("x-hookshelf-deleted")) };
      });
      toast(`Deleted ${deliveries(deleted)}.`);
      emit("reload");
    },
  );
}

/** @param {Target[]} targets @returns {Promise<string>} */
async function exportUrl(targets) {
  // The browser streams one endpoint's export to the disk. Several have only ticked rows, which are few.
  if (targets.length === 1) return `api/${pathOf(targets[0], "export")}`;
  const parts = [];
  for (const target of targets) parts.push(await (await request(pathOf(target, "export"))).blob());
  return URL.createObjectURL(new Blob(parts));
}

/** @param {Target[]} targets @returns {Promise<void>} */
export async function exportSelection(targets) {
  const { matched } = await sumOver(targets, (target) => call("GET", pathOf(target, "export", true)));
  openDialog({
    title: `Export ${deliveries(matched)}?`,
    fields: h("p", null, "The file has a line of JSON for each, with its headers, body and attempts."),
    action: "Export",
    submit: async () => h("a", { href: await exportUrl(targets), download: "deliveries.jsonl" }).click(),
  });
}
