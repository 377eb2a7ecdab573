//! Plaid sends a token with the body's hash, and gives its key only to a caller with the API secret.

use hookshelf_base::{Secret, Time};
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, DecodingKey};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::jwt::{BodyClaim, Jwt, Token};
use crate::key::Key;
use crate::scheme::Scheme;
use crate::source::Source::{Body, Joined};
use crate::timestamp::{Place, Unit, Window};
use crate::{KeySource, Provider, Request, Setting, Verifier};

const HEADER: &str = "Plaid-Verification";
const ENVIRONMENTS: &[&str] = &["production", "sandbox"];
const CLAIMS: Jwt =
    Jwt { body: BodyClaim::Always("request_body_sha256"), ..Jwt::signed_with(&[Algorithm::ES256]) };
const LONGEST_KEY_ID: usize = 200;

pub(crate) const PLAID: Provider = Provider {
    secret_hint: "It is the API secret of that environment, under Developers, Keys. It serves only to fetch \
                  Plaid's key.",
    settings: &[
        Setting::required("clientId", "Client ID", "It is beside the secret."),
        Setting::required("environment", "Environment", "It is production or sandbox.").one_of(ENVIRONMENTS),
    ],
    event_type: Joined(&[Body("webhook_type"), Body("webhook_code")], "."),
    unconfirmed_detail: Some("that an expired key is to be refused"),
    key_source: Some(key_request),
    sender_key: Some(served_key),
    ..Provider::new(
        "plaid",
        "Plaid",
        Scheme::jwt_in(HEADER, &CLAIMS).timed(Place::Claim("iat"), Unit::Seconds, Window::Age(300)),
    )
};

fn key_request(verifier: &Verifier<'_>, request: &Request<'_>) -> Option<KeySource> {
    let settings = verifier.settings();
    let chosen = settings.environment.as_deref().filter(|_| !verifier.secret.is_empty())?;
    let environment = ENVIRONMENTS.iter().find(|known| known.eq_ignore_ascii_case(chosen))?;
    let key_id =
        Token::read(request.headers.get(HEADER)?)?.header.kid.filter(|id| id.len() <= LONGEST_KEY_ID)?;
    let post = json!({ "client_id": settings.client_id, "secret": verifier.secret.trim(), "key_id": key_id });
    Some(KeySource {
        url: format!("https://{environment}.plaid.com/webhook_verification_key/get"),
        key_id: Some(key_id),
        post: Some(Secret::new(post.to_string())),
    })
}

fn served_key(verifier: &Verifier<'_>, request: &Request<'_>, _: Time) -> Option<Key> {
    let response: Value = serde_json::from_str(verifier.fetched?).ok()?;
    let key = Jwk::deserialize(&response["key"]).ok().filter(|_| response["key"]["expired_at"].is_null())?;
    let is_named = key.common.key_id == Token::read(request.headers.get(HEADER)?)?.header.kid;
    DecodingKey::from_jwk(&key).ok().filter(|_| is_named).map(Key::Jwt)
}
