//! Providers that send a JSON Web Token, signed with a shared secret.

use jsonwebtoken::Algorithm::{HS256, HS384, HS512};

use super::handshakes;
use crate::Provider;
use crate::jwt::{BodyClaim, Jwt, UrlClaim};
use crate::scheme::{Layout, Scheme};
use crate::source::Source::{Body, Header};
use crate::timestamp::{Place, Unit, Window};

const MESSAGEBIRD: Jwt = Jwt {
    algorithms: &[HS256, HS384, HS512],
    issuers: &["MessageBird"],
    body: BodyClaim::WithBody("payload_hash"),
    url: UrlClaim::Hashed("url_hash"),
};
const MONDAY: Jwt = Jwt { url: UrlClaim::Audience, ..Jwt::signed_with(&[HS256]) };
const NETLIFY: Jwt =
    Jwt { issuers: &["netlify"], body: BodyClaim::Always("sha256"), ..Jwt::signed_with(&[HS256]) };
const VONAGE: Jwt = Jwt { body: BodyClaim::WithBodyOrQuery("payload_hash"), ..Jwt::signed_with(&[HS256]) };

pub(crate) const ROWS: &[Provider] = &[
    Provider {
        aliases: &["bird"],
        secret_hint: "It is the signing key, in the developer settings.",
        dropped_on_refresh: &["MessageBird-Signature"],
        ..Provider::new(
            "messagebird",
            "MessageBird",
            Scheme::jwt_in("MessageBird-Signature-JWT", &MESSAGEBIRD).timed(
                Place::Claim("nbf"),
                Unit::Seconds,
                Window::UntilExpiry(1),
            ),
        )
    },
    Provider {
        aliases: &["monday.com"],
        secret_hint: "It is the app's signing secret. A webhook that no app made is unsigned, and needs the \
                      provider token.",
        event_type: Body("event.type"),
        sample_type: "create_pulse",
        unconfirmed_detail: Some("the token's algorithm, and where its event type is"),
        handshake: Some(handshakes::monday),
        ..Provider::new(
            "monday",
            "monday.com",
            Scheme::jwt_in("Authorization", &MONDAY).laid_out(Layout::MaybeBearer).timed(
                Place::Claim("exp"),
                Unit::Seconds,
                Window::Age(0),
            ),
        )
    },
    Provider {
        secret_hint: "You choose it, as the deploy notification's JWS secret token.",
        event_type: Header("X-Netlify-Event"),
        sample_type: "deploy_created",
        unconfirmed_detail: Some("where its event type is"),
        ..Provider::new("netlify", "Netlify", Scheme::jwt_in("X-Webhook-Signature", &NETLIFY))
    },
    Provider {
        aliases: &["nexmo"],
        secret_hint: "It is the signature secret in the API settings, not the API secret.",
        unconfirmed_detail: Some("that the hash is of the body's very bytes"),
        ..Provider::new(
            "vonage",
            "Vonage",
            Scheme::jwt_in("Authorization", &VONAGE).laid_out(Layout::Credentials("Bearer ")).timed(
                Place::Claim("iat"),
                Unit::Seconds,
                Window::Unchecked,
            ),
        )
    },
];
