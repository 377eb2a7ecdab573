// The fields that a destination has, and that an endpoint offers for its default one.

import { counted } from "../../lib/format.js";
import { field, select } from "../../ui/form.js";
import { optionalSecret, readOptionalSecret } from "./provider-fields.js";

const SIGNING = {
  auto: "The one that arrived, while it can pass",
  original: "Always the one that arrived",
  refresh: "A new one for each attempt",
  "standard-webhooks": "Standard Webhooks, whatever the provider",
};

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
      "Standard Webhooks needs one (whsec_…). Otherwise, only if the app has another secret than the endpoint.",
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

/** @param {Record<string, any>} owner @returns {HTMLElement} */
export function holdField({ holdWhenDown, retry }) {
  const isUsual =
    !retry || (retry.maxAttempts === 8 && retry.baseMs === 1000 && retry.factor === 5 && retry.maxDelayMs === 300000);
  const choices = {
    false: isUsual
      ? "Retry for nine minutes, and replay once it is back"
      : `Give up after ${counted(retry.maxAttempts, "attempt")}`,
    true: "Hold until the app is back",
  };
  return field(
    "When the app is down",
    select("holdWhenDown", choices, holdWhenDown),
    "Either way each delivery is kept.",
  );
}
