//! Providers that put the proof, or the signed time, in the body. A relay cannot renew either.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::json;

use super::handshakes;
use crate::base::{Time, json};
use crate::signature::key::{Algorithm, Encoding};
use crate::signature::scheme::{Part, Place, Scheme, Unit, Window};
use crate::signature::source::Source::{Body, Header, Rule};
use crate::signature::{Provider, Request, Sample};

pub const LINEAR: Provider = Provider {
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
            Window::EitherWay(60),
        ),
    )
};

pub const MAILGUN: Provider = Provider {
    secret_hint: "It is the HTTP webhook signing key in Mailgun's settings, not an API key.",
    event_id: Body("event-data.id"),
    event_type: Body("event-data.event"),
    sample_type: "delivered",
    complete_sample: Some(sign_as_mailgun),
    ..Provider::new(
        "mailgun",
        "Mailgun",
        Scheme {
            signature: Body("signature.signature"),
            ..Scheme::hex_hmac_of_body("")
                .over(&[Part::Timestamp, Part::Value(Body("signature.token"))])
                .timed(Place::Apart(Body("signature.timestamp")), Unit::Seconds, Window::Unchecked)
        },
    )
};

fn sign_as_mailgun(sample: &mut Sample, secret: &str, now: Time) -> Option<()> {
    let (timestamp, token) = (now.seconds().to_string(), format!("sample{}", now.0));
    let signature = Encoding::Hex.encode(&Algorithm::Sha256.hmac(secret.as_bytes(), &[&timestamp, &token]));
    sample.set("signature", json!({ "timestamp": timestamp, "token": token, "signature": signature }))
}

pub const MICROSOFT_GRAPH: Provider = Provider {
    secret_hint: "It is the clientState that you gave when you created the subscription.",
    handshake: Some(handshakes::microsoft_graph),
    sample_type: "created",
    sample_body: Some(|kind, _| json!({ "value": [{ "changeType": kind }] }).to_string()),
    complete_sample: Some(add_client_state),
    ..Provider::new(
        "microsoft-graph",
        "Microsoft Graph",
        Scheme {
            signature: Rule(|request| client_states(request)?.first),
            message: &[Part::Rule(states_agree)],
            ..Scheme::token_in("")
        },
    )
};

/// What the notifications of one batch give as their `clientState`.
#[derive(Default)]
struct ClientStates {
    first: Option<String>,
    /// Whether some have another, or none.
    differ: bool,
}

fn client_states(request: &Request<'_>) -> Option<ClientStates> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Item {
        client_state: Option<String>,
    }
    let list = request.json_field("value").filter(|list| list.starts_with('['))?;
    let (mut states, mut is_valid) = (ClientStates::default(), true);
    json::each_child(list.as_bytes(), |_, item| match serde_json::from_str(item) {
        Ok(Item { client_state: Some(state) }) if states.first.is_none() => states.first = Some(state),
        Ok(Item { client_state }) => states.differ |= client_state.is_none() || client_state != states.first,
        Err(_) => is_valid = false,
    })?;
    is_valid.then_some(states)
}

fn states_agree<'r>(request: &Request<'r>) -> Option<Cow<'r, [u8]>> {
    (!client_states(request)?.differ).then(Cow::default)
}

fn add_client_state(sample: &mut Sample, secret: &str, _now: Time) -> Option<()> {
    let body: serde_json::Value = serde_json::from_str(&sample.body).ok()?;
    let mut items = body["value"]
        .as_array()
        .filter(|items| !items.is_empty())
        .cloned()
        .unwrap_or_else(|| vec![json!({})]);
    for item in &mut items {
        item.as_object_mut()?.insert("clientState".into(), secret.into());
    }
    sample.set("value", items.into())
}
