//! The Standard Webhooks specification, which Svix and those who send through it follow.

use crate::signature::Provider;
use crate::signature::key::KeyForm;
use crate::signature::scheme::{Part, Place, Proof, Scheme, Unit, Window};
use crate::signature::source::Source::{self, Body, FirstOf, Header};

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
    secret_hint: "The sender shows it on the endpoint's page, as the signing secret (whsec_…) or public key (whpk_…).",
    // The secret's kind picks the version, so a public key is never taken for an HMAC key.
    variant: Some(|scheme, secret, _| {
        let public = Scheme { proof: Proof::PublicKey, ..scheme.listed(" ", "v1a,") };
        Ok(if secret.trim().starts_with("whpk_") { public } else { scheme })
    }),
    event_id: ID,
    event_type: Body("type"),
    ..Provider::new("standard-webhooks", "Standard Webhooks", SCHEME)
};
