// How many forwarders are alive, with a warning when work waits for none.

import { account } from "../../lib/account.js";
import { call, get } from "../../lib/api.js";
import { keepCurrent, on } from "../../lib/bus.js";
import { findEndpoint } from "../../lib/catalog.js";
import { h, redraw } from "../../lib/dom.js";
import { counted, moment } from "../../lib/format.js";
import { route } from "../../lib/route.js";
import { button } from "../../ui/controls.js";
import { setNotice } from "./notices.js";

const NO_FORWARDER =
  "Deliveries are due, and no forwarder is running. They are safe, and go out once you start one: hookshelf forwarder";

const DAMAGED =
  'A part of the database is damaged, and the deliveries in it are left out. See "A damaged database" in the manual.';

const signOut = () => call("DELETE", "session").then(() => location.reload());

/** @returns {import("../../lib/dom.js").Child} */
const signedIn = () => [
  h("span", null, h("strong", null, account.name), account.name !== account.role && ` · ${account.role}`),
  button("Sign out", signOut),
];

function warnOfDropped() {
  const dropped = findEndpoint(route.endpoint)?.counts.dropped;
  const advice = "Delete its deliveries, or raise HOOKSHELF_MAX_UNVERIFIED_BYTES.";
  setNotice(
    "dropped",
    dropped && `This endpoint dropped ${counted(dropped, "refused or repeated request")} for lack of room. ${advice}`,
  );
}

/** @returns {HTMLElement} */
export function serviceStatus() {
  const [state, who] = [h("span"), h("span.row.account")];
  const show = (tone, text) => redraw(state, text, () => h("span.legend", { "data-tone": tone }, text));
  let offlineSince = null;
  const load = async () => {
    const { receivers, forwarders, oldestDueAt, damagedRows, hasAdminToken } = await get("status");
    offlineSince = null;
    setNotice("forwarders", oldestDueAt && !forwarders.length && NO_FORWARDER);
    const spooled = receivers.reduce((sum, receiver) => sum + receiver.spooled, 0);
    setNotice("spool", spooled > 0 && `${counted(spooled, "request")} in the spool will show here once stored.`);
    setNotice("damage", damagedRows > 0 && DAMAGED);
    show(forwarders.length ? "good" : "bad", `${counted(forwarders.length, "forwarder")} alive`);
    redraw(who, hasAdminToken, () => hasAdminToken && signedIn());
  };
  const showOffline = () => {
    offlineSince ??= new Date().toJSON();
    show("bad", `Offline since ${moment(offlineSince)}`);
  };
  keepCurrent({ topics: "endpoints", rest: 1000, interval: 3000 }, () => load().catch(showOffline));
  on("endpoints route", warnOfDropped);
  warnOfDropped();
  return h("div.row.service", null, state, who);
}
