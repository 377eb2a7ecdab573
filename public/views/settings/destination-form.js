// Adding, editing and deleting a destination.

import { ApiError, call, keepDigits } from "../../lib/api.js";
import { loadCatalog } from "../../lib/catalog.js";
import { h } from "../../lib/dom.js";
import { confirmDeletion, openDialog } from "../../ui/dialog.js";
import { durationInput, readDuration } from "../../ui/duration.js";
import { checkbox, field, input, numberInput, numberOf, select, textArea, urlInput, urlOf } from "../../ui/form.js";
import { authFields, readAuth } from "./auth-fields.js";
import { connectionFields, readConnection } from "./connection-fields.js";
import { headerLines, readHeaders } from "./header-lines.js";
import { optionalSecret, readOptionalSecret } from "./provider-fields.js";
import { readRetry, retryFields } from "./retry-fields.js";
import { holdField, readShorthand, signingFields } from "./shorthand-fields.js";

/** @typedef {import("../../lib/api.js").Destination} Destination */

const ORDERS = {
  "": "None: several go at once",
  true: "One at a time, in order of arrival",
  subject: "One at a time for each subject",
  account: "One at a time for each account",
};

const AUTO_REPLAY = {
  "": "Replay dead letters, unless the retry policy is your own",
  true: "Replay dead letters",
  false: "Leave dead letters for you to replay",
};

/** @param {string} name @param {string} text @param {string} placeholder @returns {HTMLElement} */
const area = (name, text, placeholder) => textArea(name, text, { placeholder });

/** @param {Record<string, string>} values @returns {object | null} */
function readFilter(values) {
  const eventTypes = values["filter.eventTypes"]
    .split(",")
    .map((kind) => kind.trim())
    .filter(Boolean);
  const filter = {
    eventTypes: eventTypes.length ? eventTypes : undefined,
    headers: readHeaders(values, "filter.headers"),
  };
  for (const part of ["body", "not"]) {
    const name = `filter.${part}`;
    try {
      filter[part] = values[name].trim() ? JSON.parse(values[name], keepDigits) : undefined;
    } catch (error) {
      throw new ApiError(400, { field: name, message: `this is not JSON: ${error.message}` });
    }
  }
  return Object.values(filter).some(Boolean) ? filter : null;
}

/** @param {Record<string, string>} values @returns {object | null} */
function readDebounce(values) {
  const [waitMs, maxWaitMs] = [readDuration(values, "debounce.waitMs"), readDuration(values, "debounce.maxWaitMs")];
  return waitMs === null && maxWaitMs === null ? null : { waitMs, maxWaitMs };
}

/** @param {Destination} destination @returns {import("../../lib/dom.js").Child} */
function fields(destination) {
  const { name, url, kind, filter } = destination;
  return [
    field("Name", input("name", name, { autofocus: true })),
    kind !== "pull" && field("URL", urlInput("url", url)),

    h(
      "details",
      { open: Boolean(filter) },
      h("summary", null, "Filter"),
      field(
        "Event types",
        input("filter.eventTypes", filter?.eventTypes?.join(", "), { placeholder: "invoice.*, charge.failed" }),
        "Empty takes all.",
      ),
      field("Headers that must match", area("filter.headers", headerLines(filter?.headers), "X-Shop: main")),
      field(
        "Fields that must match",
        area("filter.body", filter?.body && JSON.stringify(filter.body), '{"/livemode": true}'),
      ),
      field(
        "Except those that match",
        area("filter.not", filter?.not && JSON.stringify(filter.not), '{"eventTypes": ["invoice.upcoming"]}'),
      ),
    ),
    h(
      "details",
      null,
      h("summary", null, "Order and timing"),
      field("Order", select("ordered", ORDERS, destination.ordered || "")),
      field("Accounts take turns", checkbox("fair", destination.fair), "One account's flood then delays no other."),
      field("Delay each by", durationInput("delayMs", destination.delayMs, "Such as 30s")),
      h(
        "div.columns",
        null,
        field(
          "Debounce",
          durationInput("debounce.waitMs", destination.debounce?.waitMs, "Such as 5s"),
          "Only a subject's newest of each type is sent.",
        ),
        field(
          "But wait at most",
          durationInput("debounce.maxWaitMs", destination.debounce?.maxWaitMs, "10 times that"),
        ),
      ),
    ),
    h(
      "details",
      null,
      h("summary", null, "Limits and retries"),
      h(
        "div.columns",
        null,
        field("Most at once", numberInput("maxConcurrency", destination.maxConcurrency, { placeholder: "No limit" })),
        field("Most each second", numberInput("maxPerSecond", destination.maxPerSecond, { placeholder: "No limit" })),
      ),
      retryFields(destination.retry),
      h("p.hint", null, "With all four empty, the endpoint's policy holds."),
      holdField(destination),
      field("Once the app works again", select("autoReplay", AUTO_REPLAY, destination.autoReplay ?? "")),
    ),
    h(
      "details",
      null,
      h("summary", null, "Headers and signature"),
      field(
        "Headers to add",
        area("headers", headerLines(destination.headers), "Authorization: Bearer …"),
        "*** keeps a saved value.",
      ),
      signingFields(destination),
      destination.signing === "standard-webhooks" &&
        optionalSecret(
          "previousSigningSecret",
          "Previous secret",
          destination.hasPreviousSigningSecret,
          "It makes a second signature while the app changes its secret.",
        ),
      kind !== "pull" && authFields(destination.auth),
    ),
    connectionFields(destination),
  ];
}

/** @param {string} endpointId @param {Destination} [destination] Absent for a new one. */
export function editDestination(endpointId, destination = {}) {
  let isFilterEdited = false;
  const noteEdit = ({ target }) => {
    isFilterEdited ||= target.name.startsWith("filter.");
  };
  const submit = async (values) => {
    const [method, path] = destination.id
      ? ["PATCH", `destinations/${destination.id}`]
      : ["POST", `endpoints/${endpointId}/destinations`];
    await call(method, path, {
      name: values.name,
      url: values.url && urlOf(values.url),
      // Left alone, it is not sent, since an older browser rounds a long number in it.
      filter: isFilterEdited ? readFilter(values) : undefined,
      headers: readHeaders(values, "headers") ?? null,
      retry: readRetry(values),
      autoReplay: values.autoReplay ? values.autoReplay === "true" : null,
      ordered: values.ordered === "true" || values.ordered || false,
      fair: Boolean(values.fair),
      delayMs: readDuration(values, "delayMs"),
      debounce: readDebounce(values),
      maxConcurrency: numberOf(values.maxConcurrency),
      maxPerSecond: numberOf(values.maxPerSecond),
      auth: readAuth(values),
      previousSigningSecret:
        values.signing === "standard-webhooks" ? readOptionalSecret(values, "previousSigningSecret") : null,
      ...readShorthand(values),
      ...readConnection(values),
    });
    await loadCatalog();
  };
  openDialog({
    title: destination.id ? "Edit destination" : "New destination",
    action: "Save",
    fields: h("div.form", { oninput: noteEdit }, fields(destination)),
    submit,
  });
}

/** @param {Destination} destination */
export function deleteDestination({ id, name }) {
  confirmDeletion(
    `Delete the destination ${name}?`,
    "What waits for it fails, and can be replayed to another.",
    async () => {
      await call("DELETE", `destinations/${id}`);
      await loadCatalog();
    },
  );
}
