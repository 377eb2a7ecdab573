// Releasing refused deliveries.

import { call } from "../lib/api.js";
import { findEndpoint, findProvider } from "../lib/catalog.js";
import { h } from "../lib/dom.js";
import { deliveries } from "../lib/format.js";
import { go, href } from "../lib/route.js";
import { button } from "../ui/controls.js";
import { checkbox, field } from "../ui/form.js";
import { toast } from "../ui/toast.js";

/** @param {string} endpointId @param {number} stale How many would go out too old. @returns {HTMLElement | null} */
export function refreshField(endpointId, stale) {
  if (!stale || !findEndpoint(endpointId)?.canResign) return null;
  return field(
    "Sign them anew",
    checkbox("refresh", true),
    `Otherwise an app that verifies finds ${deliveries(stale)} too old.`,
  );
}

/** Counts first. @param {string} id The endpoint's. @returns {Promise<HTMLElement>} */
export async function recoverButton(id) {
  const { released, duplicates, handshakes, stillFailing, staleSignatures } = await call(
    "POST",
    `endpoints/${id}/recover`,
    { dryRun: true },
  );
  const refresh = refreshField(id, staleSignatures);
  const recover = async () => {
    const signing = refresh?.querySelector("input").checked ? "refresh" : undefined;
    const done = await call("POST", `endpoints/${id}/recover`, { signing });
    toast(`Recovered ${deliveries(done.released)}.`);
    go(href({ endpoint: id }, {}));
  };
  const remarks = [
    duplicates > 0 && `${deliveries(duplicates)} came again meanwhile, and will not be sent twice.`,
    released > 1 &&
      !findProvider(findEndpoint(id)?.provider)?.hasEventId &&
      "This provider gives no event id, so each of its retries is sent too.",
    stillFailing > 0 && `${deliveries(stillFailing)} would still be refused.`,
  ];
  const label = released ? `Recover ${deliveries(released)}` : "Mark as recovered";
  return h(
    "div.form",
    null,
    h("p", null, remarks.filter(Boolean).join(" ")),
    refresh,
    released + duplicates + handshakes > 0 && h("div", null, button(label, recover, { class: "primary" })),
  );
}
