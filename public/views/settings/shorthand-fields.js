// The fields that a destination has, and that an endpoint offers for its default one.

import { fill, h } from "../../lib/dom.js";
import { counted } from "../../lib/format.js";
import { field, select } from "../../ui/form.js";
import { optionalSecret, readOptionalSecret } from "./provider-fields.js";

const SIGNING = { original: "The one that arrived", refresh: "A new one for each attempt" };

/** @param {Record<string, any>} owner @returns {import("../../lib/dom.js").Child} */
export function signingFields(owner) {
  return [
    field(
      "Signature to forward",
      select("signing", SIGNING, owner.signing),
      "A new one lets late retries and replays pass the app's own check of the time or the URL.",
    ),
    optionalSecret(
      "signingSecret",
      "Secret for new signatures",
      owner.hasSigningSecret,
      "Only if the app has another secret than the endpoint.",
    ),
  ];
}

/** @param {Record<string, string>} values @returns {object} */
export function readShorthand(values) {
  return {
    holdWhenDown: values.holdWhenDown === "true",
    signing: values.signing,
    signingSecret: readOptionalSecret(values, "signingSecret"),
  };
}

/**
 * @param {Record<string, any>} owner
 * @param {(form: HTMLFormElement) => Record<string, any> | undefined} providerOf @returns {HTMLElement}
 */
export function holdField({ holdWhenDown, retry }, providerOf) {
  const isUsual =
    !retry || (retry.maxAttempts === 8 && retry.baseMs === 1000 && retry.factor === 5 && retry.maxDelayMs === 300000);
  const choices = {
    false: isUsual ? "Give up after about nine minutes" : `Give up after ${counted(retry.maxAttempts, "attempt")}`,
    true: "Hold until the app is back",
  };
  const [hold, remark] = [select("holdWhenDown", choices, holdWhenDown), h("span")];
  // A signed time goes stale while a delivery is held, and an app that verifies would then reject it.
  const chooseResigning = ({ target }) => {
    if (!["holdWhenDown", "provider"].includes(target.name)) return;
    const provider = providerOf(hold.form);
    const isNeeded = hold.value === "true" && provider?.signsTime && provider.canResign;
    if (isNeeded) hold.form.elements.signing.value = "refresh";
    else if (remark.textContent) hold.form.elements.signing.value = "original";
    fill(remark, isNeeded && ` Each attempt is re-signed, because ${provider.name}'s signature expires.`);
  };
  queueMicrotask(() => hold.form.addEventListener("change", chooseResigning));
  return field("When the app is down", hold, ["Either way each delivery is kept, and can be replayed.", remark]);
}
