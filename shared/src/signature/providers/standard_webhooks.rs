//! The Standard Webhooks specification, which Svix, those who send through it, and Polar follow.

use crate::signature::key::{Algorithm, Encoding, Key, KeyForm};
use crate::signature::provider::Handshake;
use crate::signature::scheme::{Part, Place, Proof, Scheme, Unit, Window};
use crate::signature::source::Source::{self, Body, FirstOf, Header};
use crate::signature::{Provider, Reply};

const ID: Source<'_> = FirstOf(&[Header("svix-id"), Header("webhook-id")]);
const TIMESTAMP: Source<'_> = FirstOf(&[Header("svix-timestamp"), Header("webhook-timestamp")]);

const SCHEME: Scheme<'_> = Scheme {
    signature: FirstOf(&[Header("svix-signature"), Header("webhook-signature")]),
    key: KeyForm::StandardWebhooks,
    ..Scheme::hex_hmac_of_body("")
        .listed(" ", "v1,")
        .base64()
        .over(&[Part::Value(ID), Part::Text("."), Part::Timestamp, Part::Text("."), Part::Body])
        .timed(Place::Apart(TIMESTAMP), Unit::Seconds, Window::EitherWay(300))
};

pub const STANDARD_WEBHOOKS: Provider = Provider {
    aliases: &["svix", "clerk", "resend"],
    secret_hint: "The sender shows it on the endpoint's page, as the signing secret (whsec_…) or public key (whpk_…).",
    // The secret's kind picks the version, so a public key is never taken for an HMAC key.
    variant: Some(|scheme, secret, _| {
        let public = Scheme { proof: Proof::PublicKey, ..scheme.listed(" ", "v1a,") };
        Ok(if secret.trim().starts_with("whpk_") { public } else { scheme })
    }),
    event_id: ID,
    handshake: Some(answer_challenge),
    event_type: Body("type"),
    ..Provider::new("standard-webhooks", "Standard Webhooks", SCHEME)
};

pub const POLAR: Provider = Provider {
    secret_hint: "Polar shows it in the organization's settings, under Webhooks, on the endpoint's page.",
    event_id: ID,
    event_type: Body("type"),
    sample_type: "order.paid",
    ..Provider::new("polar", "Polar", Scheme { key: KeyForm::TextOrStandardWebhooks, ..SCHEME })
};

/// The answer is made with a derived key, so it is no signature of anything.
fn answer_challenge(Handshake { request, verifier, .. }: &Handshake<'_>) -> Option<Reply> {
    let challenge = request.headers.get("webhook-challenge")?;
    let Some(Key::Shared(key)) = SCHEME.key.keys(verifier.secret).ok()?.pop() else { return None };
    let derived = Algorithm::Sha256.hmac(&key, &["wev-v1"]);
    let response = Encoding::Base64.encode(&Algorithm::Sha256.hmac(&derived, &[challenge]));
    Some(Reply {
        headers: vec![("webhook-challenge-response", format!("v1,{response}"))],
        ..Reply::empty(204)
    })
}
