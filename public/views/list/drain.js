// Shows how a bulk replay drains, and how it ended.

import { get } from "../../lib/api.js";
import { sleep } from "../../lib/bus.js";
import { byId, fill, h } from "../../lib/dom.js";
import { deliveries } from "../../lib/format.js";
import { button } from "../../ui/controls.js";
import { toast } from "../../ui/toast.js";

/** @typedef {{endpoint: string, queued: number, queuedSince: string, queuedUntil: string}} Batch One call's copies. */

const PAGE = 500;

/** @param {Batch} batch @param {string} status @returns {Promise<number>} Up to one page. */
async function countCopies({ endpoint, queuedSince: since, queuedUntil: until }, status) {
  const page = await get(`endpoints/${endpoint}/deliveries`, { status, since, until, limit: PAGE });
  return page.deliveries.filter(({ replayOf }) => replayOf).length;
}

/** Beyond one page, the endpoint's whole backlog stands in for the count. @param {Batch} batch @returns {Promise<number>} */
async function countPending(batch) {
  const count = await countCopies(batch, "pending");
  return count < PAGE ? count : Math.min(batch.queued, (await get(`endpoints/${batch.endpoint}`)).counts.pending);
}

/** @param {Batch[]} batches @param {(batch: Batch) => Promise<number>} count @returns {Promise<number>} */
const sum = async (batches, count) => (await Promise.all(batches.map(count))).reduce((all, one) => all + one, 0);

/** @param {Batch[]} batches @param {number} total @returns {Promise<{tone: string, text: string}>} */
async function ending(batches, total) {
  const missed = await sum(
    batches,
    async (batch) => (await countCopies(batch, "failed")) + (await countCopies(batch, "dead")),
  );
  if (!missed) return { tone: "good", text: `The app accepted ${total === 1 ? "it" : `all ${deliveries(total)}`}.` };
  return { tone: "bad", text: `${missed >= PAGE ? "At least " : ""}${missed} of ${deliveries(total)} failed again.` };
}

/** @param {Batch[]} all @returns {Promise<void>} */
export async function watchDrain(all) {
  const batches = all.filter(({ queued }) => queued > 0);
  const total = batches.reduce((sum, { queued }) => sum + queued, 0);
  if (!total) return toast("Nothing was left to replay.");
  const [label, bar] = [
    h("span.grow", null, `Replaying ${deliveries(total)}…`),
    h("progress", { max: total, value: 0 }),
  ];
  bar.ariaLabel = "Replayed so far";
  const node = h(
    "div.toast.drain",
    null,
    h(
      "div.row",
      null,
      label,
      button("Hide", () => node.remove()),
    ),
    bar,
  );
  byId("toasts").append(node);
  while (node.isConnected) {
    // After a failed request, the next round asks again.
    const left = await sum(batches, countPending).catch(() => null);
    const result = left === 0 && (await ending(batches, total).catch(() => null));
    if (left !== null) bar.value = total - left;
    if (left) fill(label, `Replaying: ${left.toLocaleString("en")} of ${deliveries(total)} to go`);
    if (result) {
      node.dataset.tone = result.tone;
      return fill(label, result.text);
    }
    await sleep(500);
  }
}
