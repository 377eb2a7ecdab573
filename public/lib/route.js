// All that is on screen is in the URL: #/endpoints/ID/deliveries/ID?show=failed&search=text

import { query } from "./api.js";
import { emit } from "./bus.js";

export const FILTERS = [
  "show",
  "search",
  "q",
  "failure",
  "eventType",
  "eventId",
  "account",
  "subject",
  "since",
  "until",
];

/**
 * @typedef {Record<string, string | undefined>} Route Beside the filters: endpoint, delivery, before, compare, view,
 * range, page (such as `settings`), and overview, which puts the pane in the list's place on a narrow screen.
 */

/** @returns {Route} */
function parse() {
  const [, endpoint, delivery, rest] = /^#?\/?(?:endpoints\/(\w+)\/?)?(?:deliveries\/(\w+))?[^?]*(.*)/.exec(
    location.hash,
  );
  const parameters = Object.fromEntries(new URLSearchParams(rest));
  return { ...parameters, endpoint, delivery, compare: /^\w+$/.exec(parameters.compare ?? "")?.[0] };
}

/** @type {Route} */
export let route = parse();

/** @param {Route} changes @param {Route} [from] `{}` starts afresh. @returns {string} */
export function href(changes, from = route) {
  const { endpoint, delivery, ...parameters } = { ...from, ...changes };
  const path = [endpoint && `endpoints/${endpoint}`, delivery && `deliveries/${delivery}`].filter(Boolean);
  return `#/${path.join("/")}${query(parameters)}`;
}

/** @param {string | undefined} delivery @returns {string} */
export const deliveryHref = (delivery) => href({ delivery, compare: undefined, overview: undefined, page: undefined });

/** @param {string} [page] Without one, the health page. @returns {string} */
export const pageHref = (page) => href({ delivery: undefined, compare: undefined, overview: "1", page });

function arrive() {
  route = parse();
  emit("route");
}

/** @param {string} target From `href`. @param {{replace?: boolean}} [options] */
export function go(target, { replace } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", target);
  arrive();
}

addEventListener("hashchange", arrive);
