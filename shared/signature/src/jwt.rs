//! JSON Web Tokens as proof of a request. The provider fixes the algorithm, and a token never names its own key.

use hookshelf_base::Time;
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, dangerous};
use serde_json::{Map, Value};

use super::Request;
use super::hash::sha256_hex;
use super::key::Key;

/// For a token that hookshelf makes, where the provider's have an end.
const LIFETIME_SECONDS: i64 = 300;

/// What a provider's tokens must say.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Jwt {
    /// The usual one first.
    pub algorithms: &'static [Algorithm],
    /// Empty if any will do.
    pub issuers: &'static [&'static str],
    pub body: BodyClaim,
    pub url: UrlClaim,
}

/// The claim that holds the body's SHA-256 in hex.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum BodyClaim {
    None,
    Always(&'static str),
    /// It is there exactly if a body is.
    WithBody(&'static str),
    /// Without a body it may be absent, or the hash of the query written as JSON.
    WithBodyOrQuery(&'static str),
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum UrlClaim {
    None,
    Audience,
    /// It holds the URL's SHA-256 in hex.
    Hashed(&'static str),
}

/// A token that has been read, and not verified.
pub(super) struct Token {
    pub header: Header,
    pub claims: Map<String, Value>,
}

impl Token {
    pub(crate) fn read(text: &[u8]) -> Option<Self> {
        let token = dangerous::insecure_decode(text).ok()?;
        Some(Self { header: token.header, claims: token.claims })
    }

    pub(crate) fn text(&self, claim: &str) -> Option<&str> {
        self.claims.get(claim)?.as_str()
    }

    pub(crate) fn time(&self, claim: &str) -> Option<Time> {
        Some(Time::from_seconds(self.claims.get(claim)?.as_f64()? as i64))
    }

    pub(crate) fn is_for(&self, audience: &str) -> bool {
        match self.claims.get("aud") {
            Some(Value::Array(audiences)) => audiences.iter().any(|one| one == audience),
            one => one.is_some_and(|one| one == audience),
        }
    }
}

impl Jwt {
    pub(crate) const fn signed_with(algorithms: &'static [Algorithm]) -> Self {
        Self { algorithms, issuers: &[], body: BodyClaim::None, url: UrlClaim::None }
    }

    pub(crate) fn has_shared_secret(&self) -> bool {
        self.algorithms.contains(&Algorithm::HS256)
    }

    pub(crate) fn covers_body(&self) -> bool {
        self.body != BodyClaim::None
    }

    pub(crate) fn covers_url(&self) -> bool {
        self.url != UrlClaim::None
    }

    pub(crate) fn read(&self, text: &[u8]) -> Option<Token> {
        Token::read(text).filter(|token| self.algorithms.contains(&token.header.alg))
    }

    /// Whatever the time.
    pub(crate) fn proves(&self, text: &[u8], key: &Key, request: &Request<'_>) -> bool {
        self.read(text).is_some_and(|token| {
            is_signed(text, token.header.alg, key) == Some(true) && self.describes(&token, request)
        })
    }

    fn describes(&self, token: &Token, request: &Request<'_>) -> bool {
        let is_hash_of = |claim: &str, bytes: &[u8]| {
            token.text(claim).is_some_and(|hash| hash.eq_ignore_ascii_case(&sha256_hex(bytes)))
        };
        let has_body = match self.body {
            BodyClaim::None => true,
            BodyClaim::WithBody(claim) if request.body.is_empty() => token.text(claim).is_none(),
            BodyClaim::WithBodyOrQuery(claim) if request.body.is_empty() => {
                token.text(claim).is_none()
                    || is_hash_of(claim, b"")
                    || is_hash_of(claim, query_as_json(request).as_bytes())
            }
            BodyClaim::Always(claim) | BodyClaim::WithBody(claim) | BodyClaim::WithBodyOrQuery(claim) => {
                is_hash_of(claim, request.body)
            }
        };
        let has_url = match self.url {
            UrlClaim::None => true,
            UrlClaim::Audience => token.is_for(request.url),
            UrlClaim::Hashed(claim) => is_hash_of(claim, request.url.as_bytes()),
        };
        let has_issuer =
            self.issuers.is_empty() || token.text("iss").is_some_and(|iss| self.issuers.contains(&iss));
        has_body && has_url && has_issuer
    }

    /// A token for this request. It keeps the other claims of `earlier`, which an app may need.
    pub(crate) fn make(
        &self,
        key: &[u8],
        request: &Request<'_>,
        earlier: Option<Token>,
        time_claims: &[&str],
        now: Time,
    ) -> Option<String> {
        let algorithm = earlier.as_ref().map_or(self.algorithms[0], |token| token.header.alg);
        let mut claims = earlier.map(|token| token.claims).unwrap_or_default();
        for (name, after) in [("iat", 0), ("nbf", 0), ("exp", LIFETIME_SECONDS)] {
            if claims.contains_key(name) || time_claims.contains(&name) {
                claims.insert(name.into(), (now.seconds() + after).into());
            }
        }
        claims.extend(self.issuers.first().map(|issuer| ("iss".into(), (*issuer).into())));
        match self.body {
            BodyClaim::None => None,
            BodyClaim::WithBody(claim) | BodyClaim::WithBodyOrQuery(claim) if request.body.is_empty() => {
                claims.remove(claim)
            }
            BodyClaim::Always(claim) | BodyClaim::WithBody(claim) | BodyClaim::WithBodyOrQuery(claim) => {
                claims.insert(claim.into(), sha256_hex(request.body).into())
            }
        };
        match self.url {
            UrlClaim::None => None,
            UrlClaim::Audience => claims.insert("aud".into(), request.url.into()),
            UrlClaim::Hashed(claim) => claims.insert(claim.into(), sha256_hex(request.url.as_bytes()).into()),
        };
        jsonwebtoken::encode(&Header::new(algorithm), &claims, &EncodingKey::from_secret(key).ok()?).ok()
    }
}

fn is_signed(text: &[u8], algorithm: Algorithm, key: &Key) -> Option<bool> {
    let (message, signature) = str::from_utf8(text).ok()?.rsplit_once('.')?;
    let verify =
        |key: &DecodingKey| jsonwebtoken::crypto::verify(signature, message.as_bytes(), key, algorithm).ok();
    match key {
        Key::Shared(secret) => verify(&DecodingKey::from_secret(secret).ok()?),
        Key::Jwt(key) => verify(key),
        _ => None,
    }
}

/// In the order of the query.
fn query_as_json(request: &Request<'_>) -> String {
    let members =
        request.query().map(|(name, value)| format!("{}:{}", Value::from(name), Value::from(value)));
    format!("{{{}}}", members.collect::<Vec<_>>().join(","))
}
