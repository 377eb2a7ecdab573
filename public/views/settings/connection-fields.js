// How a destination is reached: its timeout, Host header and certificates.

import { h } from "../../lib/dom.js";
import { durationInput, readDuration } from "../../ui/duration.js";
import { checkbox, field, input, numberOf, textArea } from "../../ui/form.js";

/** @param {Record<string, any> | null | undefined} tls @returns {import("../../lib/dom.js").Child} */
function tlsFields(tls) {
  const pem = (name, label, hint) => field(label, textArea(`tls.${name}`, tls?.[name]), hint);
  return [
    pem("ca", "Certificate to trust", "PEM text: the app's own certificate, or its authority's."),
    h(
      "div.columns",
      null,
      pem("clientCertificate", "Client certificate"),
      pem("clientKey", "Client key", "*** keeps a saved key."),
    ),
    field(
      "Accept any certificate",
      checkbox("tls.insecure", tls?.insecure),
      "Anyone on the way can then read the deliveries.",
    ),
  ];
}

/** @param {import("../../lib/api.js").Destination} destination @returns {HTMLElement} */
export function connectionFields({ kind, host, timeoutMs, retryOn, titleCaseHeaders, tls }) {
  return h(
    "details",
    null,
    h("summary", null, "Connection"),
    h(
      "div.columns",
      null,
      field("Timeout", durationInput("timeoutMs", timeoutMs, "The server's")),
      field("Host header", input("host", host, { placeholder: "The URL's" })),
    ),
    field("Also retry these statuses", input("retryOn", retryOn?.join(", "), { placeholder: "404, 408" })),
    field("Send header names in Title-Case", checkbox("titleCaseHeaders", titleCaseHeaders)),
    kind !== "pull" && tlsFields(tls),
  );
}

/** @param {Record<string, string>} values @returns {object} */
export function readConnection(values) {
  const pem = (name) => values[`tls.${name}`]?.trim() || undefined;
  return {
    timeoutMs: readDuration(values, "timeoutMs"),
    host: values.host.trim() || null,
    retryOn: values.retryOn
      .split(/[\s,]+/)
      .filter(Boolean)
      .map(numberOf),
    titleCaseHeaders: Boolean(values.titleCaseHeaders),
    tls: {
      ca: pem("ca"),
      clientCertificate: pem("clientCertificate"),
      clientKey: pem("clientKey"),
      insecure: Boolean(values["tls.insecure"]),
    },
  };
}
