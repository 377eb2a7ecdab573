// Creating, editing and deleting an endpoint.

import { call } from "../../lib/api.js";
import { emit } from "../../lib/bus.js";
import { loadCatalog } from "../../lib/catalog.js";
import { h } from "../../lib/dom.js";
import { go, href } from "../../lib/route.js";
import { confirmDeletion, openDialog } from "../../ui/dialog.js";
import { durationInput, readDuration } from "../../ui/duration.js";
import { field, input, numberInput, numberOf, select, textArea, urlInput, urlOf } from "../../ui/form.js";
import { headerLines, readHeaders } from "./header-lines.js";
import { optionalSecret, providerFields, readProvider } from "./provider-fields.js";
import { readRetry, retryFields } from "./retry-fields.js";
import { holdField, readShorthand, signingFields } from "./shorthand-fields.js";
import { readSubjects, subjectFields } from "./subject-fields.js";

/** @typedef {import("../../lib/api.js").Endpoint} Endpoint */

const DEDUPE = {
  "unless-failed": "Forward it to each app that missed it",
  always: "Keep it, and do not forward it",
  off: "Forward it",
};

/** @param {Endpoint} endpoint @returns {HTMLElement} */
function respondFromFields({ destinations, respondFrom }) {
  const names = Object.fromEntries((destinations ?? [{ name: "default" }]).map(({ name }) => [name, name]));
  const choice = select(
    "respondFrom.destination",
    { "": "None: acknowledge at once", ...names },
    respondFrom?.destination,
  );
  return h(
    "div.columns",
    null,
    field("Pass back the response of", choice),
    field(
      "Wait for it at most",
      durationInput("respondFrom.withinMs", respondFrom?.withinMs, "What fits the provider"),
    ),
  );
}

/** @param {Record<string, string>} values @returns {object | null} */
function readRespondFrom(values) {
  const destination = values["respondFrom.destination"];
  return destination ? { destination, withinMs: readDuration(values, "respondFrom.withinMs") } : null;
}

/** @param {Endpoint} endpoint @returns {HTMLElement} */
function moreFields(endpoint) {
  return h(
    "details",
    null,
    h("summary", null, "More options"),
    field("When an event arrives again", select("dedupe", DEDUPE, endpoint.dedupe)),
    holdField(endpoint),
    field("Alert if no request comes for", durationInput("expectEverySeconds", endpoint.expectEverySeconds, "Never")),
    field(
      "Keep finished deliveries for",
      durationInput("retentionSeconds", endpoint.retentionSeconds, "As long as the server does"),
    ),
    respondFromFields(endpoint),
    retryFields(endpoint.retry),
    signingFields(endpoint),
    optionalSecret(
      "previousSecret",
      "Previous secret",
      endpoint.hasPreviousSecret,
      "Accepted too, while you rotate the secret.",
    ),
    h(
      "div.columns",
      null,
      field(
        "Allowed addresses",
        textArea("allowedAddresses", endpoint.allowedAddresses?.join("\n"), { placeholder: "Any" }),
        "CIDRs, such as 192.0.2.0/24.",
      ),
      field(
        "Allowed origins",
        textArea("allowedOrigins", endpoint.allowedOrigins?.join("\n"), { placeholder: "None" }),
        "Web pages that may post here, or *.",
      ),
    ),
    h(
      "div.columns",
      null,
      field("Respond with status", numberInput("response.status", endpoint.response?.status), "To test a sender."),
      field("Response's content type", input("response.contentType", endpoint.response?.contentType)),
    ),
    field("Response's body", textArea("response.body", endpoint.response?.body)),
    field(
      "Response's headers",
      textArea("response.headers", headerLines(endpoint.response?.headers)),
      "Name: value, one a line.",
    ),
    h(
      "div.columns",
      null,
      field("Largest body (bytes)", numberInput("maxBodyBytes", endpoint.maxBodyBytes, { placeholder: "The default" })),
      field("Time window", durationInput("toleranceSeconds", endpoint.toleranceSeconds, "The provider's")),
    ),
    subjectFields(endpoint),
  );
}

/** @param {Record<string, string>} values @returns {object | null} */
function readResponse(values) {
  const { "response.status": status, "response.contentType": contentType, "response.body": body } = values;
  const headers = readHeaders(values, "response.headers");
  if (!status && !contentType && !body && !headers) return null;
  return { status: numberOf(status) ?? 200, contentType: contentType || null, body: body || null, headers };
}

/** @param {string} text @returns {string[]} */
const readList = (text) => text.split(/[\s,]+/).filter(Boolean);

/** @param {Record<string, string>} values @returns {object} */
const readMore = (values) => ({
  dedupe: values.dedupe,
  ...readSubjects(values),
  ...readShorthand(values),
  response: readResponse(values),
  allowedAddresses: readList(values.allowedAddresses),
  allowedOrigins: readList(values.allowedOrigins),
  respondFrom: readRespondFrom(values),
  retry: readRetry(values),
  maxBodyBytes: numberOf(values.maxBodyBytes),
  toleranceSeconds: readDuration(values, "toleranceSeconds"),
  retentionSeconds: readDuration(values, "retentionSeconds"),
  expectEverySeconds: readDuration(values, "expectEverySeconds"),
});

/** @param {Endpoint} [endpoint] Absent for a new one. @returns {{fields: any, submit: (values: any) => Promise<void>}} */
export function endpointForm(endpoint = {}) {
  const fields = [
    field("Name", input("name", endpoint.name, { placeholder: "Payments", autofocus: true })),
    providerFields(endpoint),
    field("Forward to", urlInput("forwardUrl", endpoint.forwardUrl), "Your app's URL. Leave it empty to only inspect."),
    endpoint.id && moreFields(endpoint),
  ];
  const submit = async (values) => {
    const saved = await call(endpoint.id ? "PATCH" : "POST", endpoint.id ? `endpoints/${endpoint.id}` : "endpoints", {
      name: values.name,
      ...readProvider(values, endpoint),
      forwardUrl: urlOf(values.forwardUrl) || (endpoint.forwardUrl ? null : undefined),
      ...(endpoint.id && readMore(values)),
    });
    await loadCatalog();
    if (!endpoint.id) go(href({ endpoint: saved.id }, {}));
  };
  return { fields, submit };
}

/** @param {Endpoint} [endpoint] Absent for a new one. */
export function editEndpoint(endpoint) {
  const [title, action] = endpoint ? ["Edit endpoint", "Save"] : ["New endpoint", "Create endpoint"];
  openDialog({ title, action, ...endpointForm(endpoint) });
}

/** @param {Endpoint} endpoint */
export function deleteEndpoint({ id, name }) {
  confirmDeletion(`Delete ${name}?`, "Its URL stops working and all its deliveries go, pending ones too.", async () => {
    go("#/");
    await call("DELETE", `endpoints/${id}`);
    await loadCatalog();
    emit("reload");
  });
}
