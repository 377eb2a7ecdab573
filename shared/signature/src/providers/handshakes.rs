//! Responds to the requests with which providers test a URL. A handshake that needs no signature must never match a
//! real event, and its response must not help anyone forge one.

use serde_json::json;

use crate::hash::{Alphabet, Hash, same_secret};
use crate::provider::Handshake;
use crate::source::Source::Header;
use crate::{Reply, Verifier};

pub(crate) fn any_get(Handshake { request, .. }: &Handshake<'_>) -> Option<Reply> {
    (request.method == "GET").then(|| Reply::empty(200))
}

pub(crate) fn any_head(Handshake { request, .. }: &Handshake<'_>) -> Option<Reply> {
    (request.method == "HEAD").then(|| Reply::empty(200))
}

/// Whether the offered secret is one to learn, or the very one that was learned, as in a retry.
fn takes_offer(Handshake { request, verifier, .. }: &Handshake<'_>, offered: &str) -> bool {
    verifier.secret_to_learn(request).is_some() || same_secret(offered.as_bytes(), verifier.secret.as_bytes())
}

pub(super) fn asana(handshake @ &Handshake { request, verified, verifier }: &Handshake<'_>) -> Option<Reply> {
    let offered = verifier.provider.offered_secret.text(request).filter(|_| !verified)?;
    let is_taken = takes_offer(handshake, &offered);
    Some(if is_taken { Reply::empty(200).with_header("x-hook-secret", offered) } else { Reply::empty(403) })
}

/// It is signed with the very token that it brings, which proves nothing.
pub(super) fn notion(handshake @ Handshake { request, verifier, .. }: &Handshake<'_>) -> Option<Reply> {
    let offered = verifier.provider.offered_secret.text(request)?;
    Some(Reply::empty(if takes_offer(handshake, &offered) { 200 } else { 403 }))
}

pub(super) fn front(&Handshake { request, verified, .. }: &Handshake<'_>) -> Option<Reply> {
    let challenge = Header("X-Front-Challenge").text(request).filter(|_| verified)?;
    Some(Reply::json(&json!({ "challenge": challenge })))
}

/// Before a webhook has a key, Mandrill signs an empty batch with a fixed one.
pub(super) fn mandrill(
    handshake @ &Handshake { request, verified, verifier }: &Handshake<'_>,
) -> Option<Reply> {
    let is_empty = || {
        request.form_field("mandrill_events").is_some_and(|events| events == "[]")
            && request.form().count() == 1
    };
    let is_signed = || verified || Verifier { secret: "test-webhook", ..verifier }.proves(request);
    any_head(handshake).or_else(|| (is_empty() && is_signed()).then(|| Reply::empty(200)))
}

pub(super) fn monday(Handshake { request, .. }: &Handshake<'_>) -> Option<Reply> {
    let challenge = request.field("challenge").filter(|_| request.json_field("event").is_none())?;
    Some(Reply::json(&json!({ "challenge": challenge })))
}

pub(crate) fn okta(Handshake { request, .. }: &Handshake<'_>) -> Option<Reply> {
    let challenge =
        Header("X-Okta-Verification-Challenge").text(request).filter(|_| request.method == "GET")?;
    Some(Reply::json(&json!({ "verification": challenge })))
}

pub(crate) fn smartsheet(Handshake { request, .. }: &Handshake<'_>) -> Option<Reply> {
    let challenge = Header("Smartsheet-Hook-Challenge")
        .text(request)
        .filter(|_| request.json_field("events").is_none())?;
    Some(
        Reply::json(&json!({ "smartsheetHookResponse": challenge }))
            .with_header("smartsheet-hook-response", challenge),
    )
}

/// The reply is a valid signature for the token's text, so a token must not be able to pass for an event.
pub(crate) fn x_twitter(Handshake { request, verifier, .. }: &Handshake<'_>) -> Option<Reply> {
    let token = request.query_field("crc_token").filter(|_| request.method == "GET")?;
    if token.contains('{') || verifier.secret.is_empty() {
        return Some(Reply::empty(400));
    }
    let digest = Alphabet::Base64.encode(&Hash::Sha256.hmac(verifier.secret.as_bytes(), &[&*token]));
    Some(Reply::json(&json!({ "response_token": format!("sha256={digest}") })))
}

pub(super) fn discord(&Handshake { request, verified, .. }: &Handshake<'_>) -> Option<Reply> {
    let reply = match request.field("type")?.as_str() {
        "0" => Reply::empty(204),
        // Among webhook events, 1 is a real one.
        "1" if request.json_field("event").is_none() => Reply::json(&json!({ "type": 1 })),
        _ => return None,
    };
    // Discord keeps sending pings with a bad signature, to see that they are refused. They are no cause for an alert.
    let is_signed = request.headers.get("X-Signature-Ed25519").is_some();
    if verified { Some(reply) } else { is_signed.then(|| Reply::empty(401)) }
}

pub(crate) fn echo_challenge(Handshake { request, .. }: &Handshake<'_>) -> Option<Reply> {
    request.query_field("challenge").filter(|_| request.method == "GET").map(Reply::text)
}

pub(crate) fn empty_batch(&Handshake { request, verified, .. }: &Handshake<'_>) -> Option<Reply> {
    (verified && request.has_empty_list("events")).then(|| Reply::empty(200))
}

pub(crate) fn intercom(&Handshake { request, verified, .. }: &Handshake<'_>) -> Option<Reply> {
    (request.method == "HEAD" || (verified && request.field("topic")? == "ping")).then(|| Reply::empty(200))
}

/// WebSub's check of intent: a GET with a token of the user's choice, and a challenge to send back.
fn subscription(
    Handshake { request, verifier, .. }: &Handshake<'_>,
    reply: fn(&str) -> Reply,
) -> Option<Reply> {
    request.query_field("hub.mode").filter(|mode| request.method == "GET" && mode == "subscribe")?;
    let own = verifier.settings().verify_token.as_ref().map(|token| token.expose()).or(verifier.verify_token);
    if request
        .query_field("hub.verify_token")
        .zip(own)
        .is_some_and(|(sent, own)| same_secret(sent.as_bytes(), own.as_bytes()))
    {
        return Some(reply(&request.query_field("hub.challenge").unwrap_or_default()));
    }
    Some(Reply::empty(403))
}

pub(super) fn meta(handshake: &Handshake<'_>) -> Option<Reply> {
    subscription(handshake, |challenge| Reply::text(challenge))
}

pub(super) fn strava(handshake: &Handshake<'_>) -> Option<Reply> {
    subscription(handshake, |challenge| Reply::json(&json!({ "hub.challenge": challenge })))
}

pub(crate) fn microsoft_graph(&Handshake { request, verified, .. }: &Handshake<'_>) -> Option<Reply> {
    request.query_field("validationToken").filter(|_| !verified).map(Reply::text)
}

pub(crate) fn twitch(&Handshake { request, verified, .. }: &Handshake<'_>) -> Option<Reply> {
    let kind = request.headers.get("Twitch-Eventsub-Message-Type")?;
    // The header is not signed, so the signed body must agree.
    (verified && kind == b"webhook_callback_verification")
        .then(|| request.field("challenge"))?
        .map(Reply::text)
}

pub(super) fn woocommerce(&Handshake { request, verified, .. }: &Handshake<'_>) -> Option<Reply> {
    let number = request.body.strip_prefix(b"webhook_id=")?;
    (!verified && number.iter().all(u8::is_ascii_digit)).then(|| Reply::empty(200))
}

/// The response is an HMAC under the signing key, so an unverified request could get anything signed.
pub(super) fn zoom(&Handshake { request, verified, verifier }: &Handshake<'_>) -> Option<Reply> {
    if !verified || request.field("event")? != "endpoint.url_validation" {
        return None;
    }
    let token = request.field("payload.plainToken")?;
    let digest = Hash::Sha256.hmac(verifier.secret.as_bytes(), &[&token]);
    Some(Reply::json(&json!({ "plainToken": token, "encryptedToken": Alphabet::Hex.encode(&digest) })))
}
