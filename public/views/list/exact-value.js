// A search for 1042 also finds 910420. If some deliveries have exactly that value, they are offered first.
import { fill, h } from "../../lib/dom.js";
import { deliveries } from "../../lib/format.js";
import { deliveryHref, href } from "../../lib/route.js";
import { Feed } from "./feed.js";

export const exactOffer = h("p.exact");
/** @type {Feed | undefined} */
let exact;

/** @param {string} path @param {Record<string, unknown>} filters @param {Promise<Feed>} all What the plain search finds. */
export async function offerExactValue(path, filters, all) {
  if (exact) exact.isClosed = true;
  fill(exactOffer);
  if (!/^[\p{L}\d_.@-]+$/u.test(filters.search ?? "")) return;
  const search = `/**=${filters.search}`;
  const mine = new Feed(path, { ...filters, search });
  exact = mine;
  const [{ rows }] = await Promise.all([all, mine.loadOlder().catch(() => {})]);
  const ids = new Set(mine.rows.map(({ id }) => id));
  if (mine.isClosed || !ids.size || rows.every(({ id }) => ids.has(id))) return;
  const [newest] = mine.rows;
  const target = ids.size === 1 ? deliveryHref(newest.id) : href({ search, before: undefined });
  const count = `${deliveries(ids.size)}${mine.nextBefore ? " or more" : ""}`;
  fill(exactOffer, "Exactly this value: ", h("a", { href: target }, count), " ", h("code", null, newest.match));
}
