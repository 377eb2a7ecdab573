//! CloudEvents over HTTP, and Azure Event Grid, which sends those or events of its own. Neither signs anything.

use hookshelf_base::{Verification, json};
use serde_json::json;

use super::tokens::check_parameter;
use crate::offer::after_word;
use crate::provider::Handshake;
use crate::scheme::{Layout, Scheme};
use crate::source::Source::{self, Body, FirstOf, Header, IfHeader, Joined, Query, Rule};
use crate::{Provider, Reply, Request, Setting, Verifier};

const ACCESS_TOKEN: &str = "access_token";
/// With these headers the body is the event's data, whose fields may have any name.
const BINARY_MODE: &str = "ce-id";
/// Only the source and the id together are unique.
const ID: Source<'_> = IfHeader(
    BINARY_MODE,
    &[Joined(&[Header("ce-source"), Header("ce-id")], " "), Joined(&[Body("source"), Body("id")], " ")],
);
const TYPE: Source<'_> =
    IfHeader(BINARY_MODE, &[Rule(|request| request.headers.text("ce-type")), Body("type")]);

pub(crate) const ROWS: &[Provider] = &[
    Provider {
        secret_hint: "You choose it, as the access token that the sender puts after Bearer, or in ?access_token=.",
        event_id: ID,
        event_type: TYPE,
        secret_parameter: Some(ACCESS_TOKEN),
        variant: Some(in_query_unless_bearer),
        handshake: Some(consent),
        sample_type: "com.example.sample",
        sample_body: Some(cloud_event),
        item_types: &["/*/type"],
        ..Provider::new(
            "cloudevents",
            "CloudEvents",
            Scheme::token_in("Authorization").laid_out(Layout::Credentials("Bearer ")),
        )
    },
    Provider {
        aliases: &["event-grid", "azure"],
        secret_hint: "You choose it, and add it to the subscription's URL (?token=…) or to its delivery properties.",
        settings: &[
            Setting::optional(
                "queryParameter",
                "Query parameter",
                "Where the URL has the secret, if not in token.",
            ),
            Setting::optional("header", "Header", "Or else the delivery property that holds it."),
        ],
        check_own_settings: Some(check_parameter),
        event_id: FirstOf(&[ID, Rule(|request| of_only_event(request, "id"))]),
        event_type: FirstOf(&[TYPE, Rule(|request| of_only_event(request, "eventType"))]),
        handshake: Some(|handshake| consent(handshake).or_else(|| validation(handshake))),
        sample_type: "Microsoft.Storage.BlobCreated",
        sample_body: Some(|kind, serial| {
            json!([{ "id": format!("sample_{serial}"), "eventType": kind, "data": {} }]).to_string()
        }),
        item_types: &["/*/eventType", "/*/type"],
        // On a custom topic the publisher chooses the id, and may use it again.
        event_scope: Rule(origin_of_event),
        ..Provider::new("azure-event-grid", "Azure Event Grid", Scheme::token_in("").found_in(Query("token")))
    },
];

fn cloud_event(kind: &str, serial: u64) -> String {
    json!({ "specversion": "1.0", "source": "/hookshelf", "id": format!("sample_{serial}"), "type": kind })
        .to_string()
}

fn in_query_unless_bearer<'a>(
    scheme: Scheme<'a>,
    _: &Verifier<'a>,
    request: &Request<'_>,
) -> Result<Scheme<'a>, Verification> {
    let has_bearer =
        request.headers.get("Authorization").and_then(|value| after_word(value, "Bearer ")).is_some();
    let is_in_query = !has_bearer && request.query_field(ACCESS_TOKEN).is_some();
    Ok(if is_in_query { Scheme::token_in("").found_in(Query(ACCESS_TOKEN)) } else { scheme })
}

/// The event, if the body is a list of exactly one in Event Grid's own schema.
fn only_event<'r>(request: &Request<'r>) -> Option<&'r str> {
    let event = json::child(request.body, "0").filter(|_| json::child(request.body, "1").is_none())?;
    json::member(event.as_bytes(), "eventType").and(Some(event))
}

fn of_only_event(request: &Request<'_>, name: &str) -> Option<String> {
    json::scalar(json::member(only_event(request)?.as_bytes(), name)?)
}

/// Where and when it happened, in Event Grid's own schema or as a CloudEvent.
fn origin_of_event(request: &Request<'_>) -> Option<String> {
    let own = ["topic", "subject", "eventType", "eventTime"].map(|name| of_only_event(request, name));
    let time = FirstOf(&[Header("ce-time"), Body("time")]).text(request);
    Some(own.into_iter().chain([time]).flatten().collect::<Vec<_>>().join(" "))
}

/// The callback URL that the request may offer is never called.
fn consent(Handshake { request, .. }: &Handshake<'_>) -> Option<Reply> {
    (request.method == "OPTIONS").then(|| match Header("WebHook-Request-Origin").text(request) {
        Some(origin) => Reply::empty(200)
            .with_header("webhook-allowed-origin", origin)
            .with_header("webhook-allowed-rate", "*")
            .with_header("allow", "POST"),
        None => Reply::empty(400),
    })
}

fn validation(&Handshake { request, verified, .. }: &Handshake<'_>) -> Option<Reply> {
    request.headers.get("aeg-event-type").filter(|kind| verified && *kind == b"SubscriptionValidation")?;
    of_only_event(request, "eventType")
        .filter(|kind| kind == "Microsoft.EventGrid.SubscriptionValidationEvent")?;
    let data = json::member(only_event(request)?.as_bytes(), "data")?;
    let code = json::scalar(json::member(data.as_bytes(), "validationCode")?)?;
    Some(Reply::json(&json!({ "validationResponse": code })))
}
