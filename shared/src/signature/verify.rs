//! Checks a request against a scheme.

use super::key::{Key, same_secret};
use super::scheme::{Part, Place, Proof, Scheme};
use super::source::Source;
use super::{Provider, Request};
use crate::model::{Time, Verification};

/// A longer id or type is taken as absent, so a sender cannot bloat the indexes.
const MAX_LABEL_BYTES: usize = 1024;
/// Each public-key check hashes the body again, so a stranger must not set their number.
const MAX_PUBLIC_KEY_CHECKS: usize = 8;

/// A provider with what an endpoint has configured for it.
#[derive(Clone, Copy)]
pub struct Verifier<'a> {
    pub provider: &'static Provider,
    pub secret: &'a str,
    pub tolerance_seconds: Option<u32>,
}

/// What a verified request says of itself.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Event {
    pub id: Option<String>,
    pub kind: Option<String>,
}

impl<'a> Verifier<'a> {
    pub fn new(provider: &'static Provider, secret: &'a str) -> Self {
        Self { provider, secret, tolerance_seconds: None }
    }

    /// The error is one of the four rejections.
    pub fn verify(&self, request: &Request<'_>, now: Time) -> Result<Event, Verification> {
        let scheme = self.scheme(request)?;
        let offer = scheme.offer(request)?;
        let keys = scheme.key.keys(self.secret).unwrap_or_default();
        if !keys.iter().any(|key| scheme.matches(&offer, key, request)) {
            return Err(Verification::SignatureMismatch);
        }
        if let (Some(timestamp), Some(signed)) = (scheme.timestamp, offer.signed_at)
            && timestamp.exceeded(signed, now, self.tolerance_seconds).is_some()
        {
            return Err(Verification::TimestampOutOfTolerance);
        }
        let label = |source: Source<'_>| source.text(request).filter(|text| text.len() <= MAX_LABEL_BYTES);
        Ok(Event { id: label(self.provider.event_id), kind: label(self.provider.event_type) })
    }

    /// The scheme that holds for this secret and this request.
    pub(super) fn scheme(&self, request: &Request<'_>) -> Result<Scheme<'a>, Verification> {
        match self.provider.variant {
            Some(variant) => variant(self.provider.scheme, self.secret, request),
            None => Ok(self.provider.scheme),
        }
    }
}

/// What a request offers as proof.
pub(super) struct Offer {
    pub candidates: Vec<Vec<u8>>,
    pub timestamp: Vec<u8>,
    pub signed_at: Option<Time>,
}

impl Scheme<'_> {
    pub fn offer(&self, request: &Request<'_>) -> Result<Offer, Verification> {
        use Verification::{MalformedSignature, MissingSignature};

        let value = self.signature.read(request).ok_or(MissingSignature)?;
        if self
            .message
            .iter()
            .any(|part| matches!(part, Part::Value(source) if source.read(request).is_none()))
        {
            return Err(MissingSignature);
        }
        let mut offer = Offer { candidates: Vec::new(), timestamp: Vec::new(), signed_at: None };
        if let Some(timestamp) = self.timestamp {
            offer.timestamp = match timestamp.place {
                Place::Entry(prefix) => {
                    self.layout.entries(&value, prefix).first().ok_or(MalformedSignature)?.to_vec()
                }
                Place::Apart(source) => source.read(request).ok_or(MissingSignature)?.into_owned(),
            };
            offer.signed_at = Some(timestamp.unit.parse(&offer.timestamp).ok_or(MalformedSignature)?);
        }
        offer.candidates =
            self.layout.entries(&value, self.layout.prefix()).into_iter().map(Vec::from).collect();
        if offer.candidates.is_empty() { Err(MalformedSignature) } else { Ok(offer) }
    }

    /// Whether the offer proves the request under this key, whatever the time.
    pub fn matches(&self, offer: &Offer, key: &Key, request: &Request<'_>) -> bool {
        let offered =
            |expected: &[u8]| offer.candidates.iter().any(|candidate| same_secret(candidate, expected));
        let decoded = || {
            offer.candidates.iter().filter_map(|text| self.encoding.decode(text)).take(MAX_PUBLIC_KEY_CHECKS)
        };
        self.urls(request.url).iter().any(|url| {
            let Some(message) = self.signed_bytes(request, url, &offer.timestamp) else { return false };
            match (self.proof, key) {
                (Proof::Token, Key::Shared(secret)) => offered(secret),
                // The text is compared, as the providers' libraries do: decoding would pass forms they refuse.
                (Proof::Hmac(algorithm), Key::Shared(key)) => {
                    offered(self.encoding.encode(&algorithm.hmac(key, &message)).as_bytes())
                }
                (Proof::PublicKey, Key::Ed25519(key)) => {
                    let message = message.concat();
                    decoded()
                        .filter_map(|bytes| ed25519_dalek::Signature::from_slice(&bytes).ok())
                        .any(|signature| key.verify_strict(&message, &signature).is_ok())
                }
                _ => false,
            }
        })
    }
}
