//! Google Pub/Sub sends a token of a service account's, and does not sign the body.

use hookshelf_base::Time;
use jsonwebtoken::jwk::JwkSet;
use jsonwebtoken::{Algorithm, DecodingKey};

use crate::jwt::{Jwt, Token};
use crate::key::{Key, KeyForm};
use crate::offer::after_word;
use crate::scheme::{Layout, Scheme};
use crate::source::Source::{Body, FirstOf, Header};
use crate::timestamp::{Place, Unit, Window};
use crate::{KeySource, Provider, Request, SchemeSettings, Setting, Verifier};

const KEYS_URL: &str = "https://www.googleapis.com/oauth2/v3/certs";
const CLAIMS: Jwt = Jwt {
    issuers: &["https://accounts.google.com", "accounts.google.com"],
    ..Jwt::signed_with(&[Algorithm::RS256])
};

pub(crate) const GOOGLE_PUBSUB: Provider = Provider {
    aliases: &["pubsub", "gcp"],
    secret_hint: "It has no secret. Turn authentication on for the push subscription, and give its service account.",
    settings: &[
        Setting::required(
            "email",
            "Service account",
            "The email address of the subscription's service account.",
        ),
        Setting::optional(
            "audience",
            "Audience",
            "The subscription's audience, if that is not the endpoint's URL.",
        ),
    ],
    // With the header, the body is the publisher's own, and may have a field of that name too.
    event_id: FirstOf(&[Header("x-goog-pubsub-message-id"), Body("message.messageId")]),
    is_for_user: Some(is_for_subscription),
    key_source: Some(|_, request| {
        Some(KeySource { key_id: Some(token(request)?.header.kid?), ..KeySource::at(KEYS_URL.into()) })
    }),
    sender_key: Some(published_key),
    // An id is unique only within its topic.
    event_scope: FirstOf(&[Header("x-goog-pubsub-subscription-name"), Body("subscription")]),
    ..Provider::new(
        "google-pubsub",
        "Google Cloud Pub/Sub",
        Scheme::jwt_in("Authorization", &CLAIMS)
            .laid_out(Layout::Credentials("Bearer "))
            .keyed_with(KeyForm::NoSecret)
            .timed(Place::Claim("iat"), Unit::Seconds, Window::UntilExpiry(300)),
    )
};

fn token(request: &Request<'_>) -> Option<Token> {
    Token::read(after_word(request.headers.get("Authorization")?, "Bearer ")?)
}

/// Any of Google's customers can get a token for any audience, so the address is the real check.
fn is_for_subscription(settings: &SchemeSettings, request: &Request<'_>) -> bool {
    let audience =
        settings.audience.as_deref().filter(|audience| !audience.is_empty()).unwrap_or(request.url);
    token(request).is_some_and(|token| {
        let emails = token.text("email").zip(settings.email.as_deref());
        token.is_for(audience)
            && emails.is_some_and(|(sent, own)| sent.eq_ignore_ascii_case(own))
            && token.claims.get("email_verified").is_some_and(|verified| verified == true)
    })
}

fn published_key(verifier: &Verifier<'_>, request: &Request<'_>, _: Time) -> Option<Key> {
    let keys: JwkSet = serde_json::from_str(verifier.fetched?).ok()?;
    DecodingKey::from_jwk(keys.find(&token(request)?.header.kid?)?).ok().map(Key::Jwt)
}
