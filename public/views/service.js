// How many forwarders are alive, with a warning when work waits for none.

import { call, get } from "../lib/api.js";
import { coalesced, on } from "../lib/bus.js";
import { findEndpoint } from "../lib/catalog.js";
import { h, redraw } from "../lib/dom.js";
import { counted } from "../lib/format.js";
import { route } from "../lib/route.js";
import { button } from "../ui/controls.js";
import { setNotice } from "./notices.js";

const NO_FORWARDER =
  "Deliveries are due, and no forwarder is running. They are safe, and go out once you start one: hookshelf forwarder";

const DAMAGED =
  'A part of the database is damaged, and the deliveries in it are left out. See "A damaged database" in the manual.';

function warnOfDropped() {
  const dropped = findEndpoint(route.endpoint)?.counts.dropped;
  const mend = "Delete its deliveries, or raise HOOKSHELF_MAX_UNVERIFIED_BYTES.";
  setNotice(
    "dropped",
    dropped && `This endpoint dropped ${counted(dropped, "refused or repeated request")} for lack of room. ${mend}`,
  );
}

/** @returns {HTMLElement} */
export function serviceStatus() {
  const root = h("div.row.service");
  let isSignedOut = false;
  const load = coalesced(1000, async () => {
    if (document.hidden || isSignedOut) return;
    const { forwarders, oldestDueAt, damagedRows, hasAdminToken } = await get("status");
    setNotice("forwarders", oldestDueAt && !forwarders.length && NO_FORWARDER);
    setNotice("damage", damagedRows > 0 && DAMAGED);
    redraw(root, [forwarders.length, hasAdminToken], () => [
      h(
        "span.legend",
        { "data-tone": forwarders.length ? "good" : "bad" },
        `${counted(forwarders.length, "forwarder")} alive`,
      ),
      hasAdminToken && button("Sign out", () => call("DELETE", "session").then(() => location.reload())),
    ]);
  });
  on("signed-out", () => {
    isSignedOut = true;
  });
  on("endpoints", load);
  on("endpoints route", warnOfDropped);
  setInterval(load, 3000);
  warnOfDropped();
  load();
  return root;
}
