// The bar above the list. Its buttons act on the ticked rows, or else on all that the filters match.

import { may } from "../../lib/account.js";
import { on } from "../../lib/bus.js";
import { byId, fill, h } from "../../lib/dom.js";
import { route } from "../../lib/route.js";
import { outcome } from "../../lib/words.js";
import { button } from "../../ui/controls.js";
import { deleteSelection, exportSelection } from "./bulk.js";
import { filterParameters, isFiltered } from "./filters.js";
import { shownRows } from "./list.js";
import { recoverSelection } from "./recover.js";
import { replaySelection } from "./replay.js";
import { setTicks, ticked } from "./ticks.js";
import { withdrawSelection } from "./withdraw.js";

/** @returns {import("./bulk.js").Target[]} */
function targets() {
  if (!ticked.size) return [{ endpoint: route.endpoint, selection: filterParameters() }];
  const byEndpoint = Map.groupBy(ticked.keys(), (id) => ticked.get(id));
  return [...byEndpoint].map(([endpoint, ids]) => ({ endpoint, selection: { ids } }));
}

/** @param {ReturnType<typeof shownRows>} shown @returns {string} */
function scope({ deliveries, isWhole }) {
  if (ticked.size) return `${ticked.size} ticked`;
  if (!isFiltered()) return "Tick or filter to act on many";
  const count = `${deliveries.length}${isWhole ? "" : "+"} found`;
  return route.endpoint || !deliveries.length ? count : `${count}. Tick them, or choose an endpoint, to act on them.`;
}

export function startToolbar() {
  const onchange = () => setTicks(shownRows().deliveries, all.checked);
  const all = h("input", { type: "checkbox", "aria-label": "Tick all that are shown", onchange });
  const label = h("span.muted.grow");
  const replay = button("Replay…", () => replaySelection(targets()));
  const recover = button("Recover…", () => recoverSelection(targets()), { class: "primary" });
  const cancel = button("Cancel…", () => withdrawSelection("cancel", targets()));
  const dismiss = button("Dismiss…", () => withdrawSelection("dismiss", targets()));
  const exporting = button("Export…", () => exportSelection(targets()));
  const remove = button("Delete…", () => deleteSelection(targets()), { class: "risky" });
  const buttons = h(
    "span.row",
    null,
    may("resend") && [recover, replay, cancel, dismiss],
    exporting,
    may("administer") && remove,
  );
  fill(byId("toolbar"), h("label", null, all), label, buttons);
  on("rows", () => {
    const shown = shownRows();
    const chosen = shown.deliveries.filter(({ id }) => !ticked.size || ticked.has(id));
    all.checked = ticked.size > 0 && chosen.length === shown.deliveries.length;
    all.indeterminate = ticked.size > 0 && !all.checked;
    label.textContent = scope(shown);
    byId("toolbar").hidden = !shown.deliveries.length && !isFiltered();
    buttons.hidden = !chosen.length || !(ticked.size || (route.endpoint && isFiltered()));
    recover.hidden = !chosen.some((delivery) => outcome(delivery) === "refused");
    cancel.hidden = !chosen.some(({ status }) => status === "pending");
    dismiss.hidden = recover.hidden && !chosen.some(({ unresolved }) => unresolved);
    replay.hidden = route.show === "refused" || ["pending", "duplicate"].includes(route.show);
  });
}
