// OAuth2 or AWS credentials for a destination.

import { fill, h } from "../../lib/dom.js";
import { field, input, select } from "../../ui/form.js";

const TYPES = { "": "None", oauth2: "OAuth2 client credentials", aws: "AWS Signature Version 4, or an SQS queue" };

/** For each type: a field's name, its label and its hint. */
const FIELDS = {
  oauth2: [
    ["tokenUrl", "Token URL"],
    ["clientId", "Client id"],
    ["clientSecret", "Client secret", "*** keeps a saved secret."],
    ["scope", "Scope", "Optional."],
    ["audience", "Audience", "Optional. Auth0 needs it."],
  ],
  aws: [
    ["region", "Region"],
    ["service", "Service", "execute-api for API Gateway, lambda for a function's URL, or sqs for a queue."],
    ["accessKeyId", "Access key id", "Leave both keys empty to use the forwarder's AWS_* variables."],
    ["secretAccessKey", "Secret access key", "*** keeps a saved key."],
  ],
};

/** @param {Record<string, string> | null | undefined} auth @returns {import("../../lib/dom.js").Child} */
export function authFields(auth) {
  const [choice, rest] = [select("auth.type", TYPES, auth?.type), h("div.form")];
  const one = ([name, label, hint]) =>
    field(label, input(`auth.${name}`, auth?.[name], /secret/i.test(name) ? { type: "password" } : {}), hint);
  const draw = () => fill(rest, FIELDS[choice.value]?.map(one));
  choice.addEventListener("change", draw);
  draw();
  return [field("Credentials for the app's gateway", choice), rest];
}

/** @param {Record<string, string>} values @returns {object | null} */
export function readAuth(values) {
  const type = values["auth.type"];
  const given = FIELDS[type]?.map(([name]) => [name, values[`auth.${name}`].trim() || undefined]);
  return given ? { type, ...Object.fromEntries(given) } : null;
}
