//! The answers to requests that test a URL. One that needs no signature matches nothing that could
//! be an event, and reveals nothing that was made from a secret.

use serde_json::json;

use crate::signature::Reply;
use crate::signature::key::{Algorithm, Encoding, same_secret};
use crate::signature::provider::Handshake;

pub fn discord(&Handshake { request, verified, .. }: &Handshake<'_>) -> Option<Reply> {
    match verified.then(|| request.field("type"))??.as_str() {
        "0" => Some(Reply::empty(204)),
        // Among webhook events, 1 is a real one.
        "1" if request.json_field("event").is_none() => Some(Reply::json(&json!({ "type": 1 }))),
        _ => None,
    }
}

pub fn dropbox(Handshake { request, .. }: &Handshake<'_>) -> Option<Reply> {
    request.query_field("challenge").filter(|_| request.method == "GET").map(Reply::text)
}

pub fn empty_batch(&Handshake { request, verified, .. }: &Handshake<'_>) -> Option<Reply> {
    (verified && request.has_empty_list("events")).then(|| Reply::empty(200))
}

pub fn intercom(&Handshake { request, verified, .. }: &Handshake<'_>) -> Option<Reply> {
    (request.method == "HEAD" || (verified && request.field("topic")? == "ping")).then(|| Reply::empty(200))
}

pub fn meta(Handshake { request, verifier, .. }: &Handshake<'_>) -> Option<Reply> {
    request.query_field("hub.mode").filter(|mode| request.method == "GET" && mode == "subscribe")?;
    let tokens = request.query_field("hub.verify_token").zip(verifier.verify_token);
    if tokens.is_some_and(|(sent, own)| same_secret(sent.as_bytes(), own.as_bytes())) {
        return Some(Reply::text(request.query_field("hub.challenge").unwrap_or_default()));
    }
    Some(Reply::empty(403))
}

pub fn microsoft_graph(&Handshake { request, verified, .. }: &Handshake<'_>) -> Option<Reply> {
    request.query_field("validationToken").filter(|_| !verified).map(Reply::text)
}

pub fn twitch(&Handshake { request, verified, .. }: &Handshake<'_>) -> Option<Reply> {
    let kind = request.headers.get("Twitch-Eventsub-Message-Type")?;
    // The header is not signed, so the signed body must agree.
    (verified && kind == b"webhook_callback_verification")
        .then(|| request.field("challenge"))?
        .map(Reply::text)
}

pub fn woocommerce(&Handshake { request, verified, .. }: &Handshake<'_>) -> Option<Reply> {
    let number = request.body.strip_prefix(b"webhook_id=")?;
    (!verified && number.iter().all(u8::is_ascii_digit)).then(|| Reply::empty(200))
}

/// The answer is an HMAC under the signing key, so an unverified request could get anything signed.
pub fn zoom(&Handshake { request, verified, verifier }: &Handshake<'_>) -> Option<Reply> {
    if !verified || request.field("event")? != "endpoint.url_validation" {
        return None;
    }
    let token = request.field("payload.plainToken")?;
    let digest = Algorithm::Sha256.hmac(verifier.secret.as_bytes(), &[&token]);
    Some(Reply::json(&json!({ "plainToken": token, "encryptedToken": Encoding::Hex.encode(&digest) })))
}
