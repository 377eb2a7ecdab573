//! Providers that put the proof, or the signed time, in the body. A relay cannot renew either.

use hookshelf_base::{Time, json};
use serde_json::json;

use super::handshakes;
use crate::hash::{Alphabet, Hash};
use crate::message::{Message, Part};
use crate::scheme::Scheme;
use crate::source::Source::{self, Body, FirstOf, Form, Header, Joined, Rule};
use crate::timestamp::{Place, Unit, Window};
use crate::{Provider, Request, Sample, Verifier};

pub(crate) const LINEAR: Provider = Provider {
    secret_hint: "Linear shows it on the webhook's page under Settings, API, as the signing secret.",
    event_id: Header("Linear-Delivery"),
    event_type: Body("type"),

    sample_type: "Issue",
    complete_sample: Some(|sample, _, now| sample.set("webhookTimestamp", now.0.into())),
    ..Provider::new(
        "linear",
        "Linear",
        Scheme::hex_hmac_of_body("Linear-Signature").timed(
            Place::Apart(Body("webhookTimestamp")),
            Unit::Milliseconds,
            // Its library allows a minute, but its retries, over about 7 hours, keep the time of the first try.
            Window::Retried { late: 8 * 3600, early: 60 },
        ),
    )
};

/// A subaccount's event is also signed with its parent account's key.
const OWN_AND_PARENTS: Source<'_> =
    Joined(&[Body("signature.signature"), Body("signature.parent-signature")], ",");

pub(crate) const MAILGUN: Provider = Provider {
    secret_hint: "It is the HTTP webhook signing key in Mailgun's settings, not an API key.",
    event_id: Body("event-data.id"),
    // An id is unique only within a day, and an opening and a click have been seen to share one.
    event_scope: Rule(|request| {
        let kind = Joined(&[Body("event-data.id"), Body("event-data.event")], " ").text(request)?;
        Some(format!("{kind} {}", request.field("event-data.timestamp").unwrap_or_default()))
    }),
    event_type: Body("event-data.event"),
    sample_type: "delivered",
    complete_sample: Some(sign_as_mailgun),
    largest_body: 36 << 20,
    ..Provider::new(
        "mailgun",
        "Mailgun",
        // A Route posts a form, in which these are fields.
        Scheme::hex_hmac_of_body("")
            .found_in(FirstOf(&[OWN_AND_PARENTS, Form("signature"), Body("signature.signature")]))
            .listed(",", "")
            .over(&[Part::Timestamp, Part::Value(FirstOf(&[Form("token"), Body("signature.token")]))])
            .timed(
                Place::Apart(FirstOf(&[Form("timestamp"), Body("signature.timestamp")])),
                Unit::Seconds,
                // The body is not signed, so a proof must not last. Its retries go on for 8 hours.
                Window::Retried { late: 9 * 3600, early: 300 },
            ),
    )
};

fn sign_as_mailgun(sample: &mut Sample, verifier: &Verifier<'_>, now: Time) -> Option<()> {
    let (timestamp, token) = (now.seconds().to_string(), format!("sample{:016x}", rand::random::<u64>()));
    let signature =
        Alphabet::Hex.encode(&Hash::Sha256.hmac(verifier.secret.as_bytes(), &[&timestamp, &token]));
    sample.set("signature", json!({ "timestamp": timestamp, "token": token, "signature": signature }))
}

pub(crate) const MICROSOFT_GRAPH: Provider = Provider {
    secret_hint: "It is the clientState that you gave when you created the subscription.",
    handshake: Some(handshakes::microsoft_graph),
    sample_type: "created",
    sample_body: Some(|kind, _| json!({ "value": [{ "changeType": kind }] }).to_string()),
    complete_sample: Some(add_client_state),
    item_types: &["/value/*/changeType"],
    secret_fields: &["clientState"],
    ..Provider::new(
        "microsoft-graph",
        "Microsoft Graph",
        Scheme { message: Message::EachItem(all_states), ..Scheme::token_in("").found_in(Rule(first_state)) },
    )
};

/// Calls `visit` with the `clientState` of each notification in the batch.
fn each_state(request: &Request<'_>, mut visit: impl FnMut(Option<String>)) -> Option<()> {
    let list = request.json_field("value").filter(|list| list.starts_with('['))?;
    json::each_child(list.as_bytes(), |_, item| {
        visit(
            json::member(item.as_bytes(), "clientState").and_then(|state| serde_json::from_str(state).ok()),
        );
    })
}

fn first_state(request: &Request<'_>) -> Option<String> {
    let mut first = None;
    each_state(request, |state| first = first.take().or(state))?;
    first
}

fn all_states(request: &Request<'_>, passes: &dyn Fn(&[u8], &[u8]) -> bool) -> bool {
    let mut verdict = None;
    each_state(request, |state| {
        verdict = Some(verdict != Some(false) && state.is_some_and(|state| passes(state.as_bytes(), &[])));
    });
    verdict == Some(true)
}

fn add_client_state(sample: &mut Sample, verifier: &Verifier<'_>, _: Time) -> Option<()> {
    let body: serde_json::Value = serde_json::from_str(&sample.body).ok()?;
    let mut items = body["value"]
        .as_array()
        .filter(|items| !items.is_empty())
        .cloned()
        .unwrap_or_else(|| vec![json!({})]);
    for item in &mut items {
        item.as_object_mut()?.insert("clientState".into(), verifier.secret.into());
    }
    sample.set("value", items.into())
}
