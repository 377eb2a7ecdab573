//! Providers' signatures, made without hookshelf's own code.

use data_encoding::{BASE64, HEXLOWER};
use hmac::{Hmac, KeyInit, Mac};
use hookshelf_process::clock;
use serde_json::{Value, json};

use super::{App, Message, inbound};

pub(crate) const SECRET: &str = "whsec_made-up-for-tests";

pub(crate) fn hex_hmac(secret: &str, parts: &[&[u8]]) -> String {
    let mac = Hmac::<sha2::Sha256>::new_from_slice(secret.as_bytes()).unwrap();
    HEXLOWER.encode(&mac.chain_update(parts.concat()).finalize().into_bytes())
}

/// The fields of an endpoint that verifies with [`SECRET`] and forwards to `app`.
pub(crate) fn verified(provider: &str, app: &App) -> Value {
    json!({ "provider": provider, "secret": SECRET, "forwardUrl": app.url("/hook") })
}

pub(crate) fn github(endpoint: &str, secret: &str, event_id: &str, body: impl AsRef<[u8]>) -> Message {
    inbound(endpoint)
        .with("X-GitHub-Event", "push")
        .with("X-GitHub-Delivery", event_id)
        .with("X-Hub-Signature-256", format!("sha256={}", hex_hmac(secret, &[body.as_ref()])))
        .body(body)
}

pub(crate) fn slack(endpoint: &str, body: &str) -> Message {
    let now = clock::now().seconds().to_string();
    inbound(endpoint)
        .with(
            "X-Slack-Signature",
            format!("v0={}", hex_hmac(SECRET, &[b"v0:", now.as_bytes(), b":", body.as_bytes()])),
        )
        .with("X-Slack-Request-Timestamp", now)
        .body(body)
}

pub(crate) fn stripe(endpoint: &str, secret: &str, age_seconds: i64, body: &str) -> Message {
    let time = clock::now().seconds() - age_seconds;
    let signature = hex_hmac(secret, &[format!("{time}.{body}").as_bytes()]);
    inbound(endpoint).with("Stripe-Signature", format!("t={time},v1={signature}")).body(body)
}

pub(crate) fn twilio(rest: &str, signed_url: &str) -> Message {
    let mac = Hmac::<sha1::Sha1>::new_from_slice(SECRET.as_bytes()).unwrap();
    let signature = mac.chain_update(format!("{signed_url}Bodyhi there")).finalize().into_bytes();
    inbound(rest)
        .with("Content-Type", "application/x-www-form-urlencoded")
        .with("X-Twilio-Signature", BASE64.encode(&signature))
        .body("Body=hi+there")
}

/// Whether an app that checks as Stripe's library does would accept it now.
pub(crate) fn passes_stripe(request: &Message) -> bool {
    let header = request.header("stripe-signature").unwrap_or_default();
    let Some((time, signature)) = header.strip_prefix("t=").and_then(|rest| rest.split_once(",v1=")) else {
        return false;
    };
    clock::now().seconds() - time.parse::<i64>().unwrap() <= 300
        && signature == hex_hmac(SECRET, &[time.as_bytes(), b".", &request.body])
}
