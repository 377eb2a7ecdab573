//! Checks a request against a scheme.

use super::key::{Key, same_secret};
use super::scheme::{Part, Place, Proof, Scheme, Window};
use super::source::Source;
use super::{CustomScheme, Provider, Request};
use crate::base::{Headers, Time, Verification};

/// A longer id or type is taken as absent, so a sender cannot bloat the indexes.
const MAX_LABEL_BYTES: usize = 1024;
/// Each public-key check hashes the body again, so a stranger must not set their number.
const MAX_PUBLIC_KEY_CHECKS: usize = 8;

/// A provider with what an endpoint has configured for it.
#[derive(Clone, Copy)]
pub struct Verifier<'a> {
    pub provider: &'static Provider,
    pub secret: &'a str,
    /// Also accepted.
    pub previous_secret: Option<&'a str>,
    pub verify_token: Option<&'a str>,
    pub custom: Option<&'a CustomScheme>,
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
        Self {
            provider,
            secret,
            previous_secret: None,
            verify_token: None,
            custom: None,
            tolerance_seconds: None,
        }
    }

    /// The error is one of the four rejections.
    pub fn verify(&self, request: &Request<'_>, now: Time) -> Result<Event, Verification> {
        self.check(request, now).or_else(|rejection| {
            match self.previous().map(|old| old.check(request, now)) {
                Some(result @ (Ok(()) | Err(Verification::TimestampOutOfTolerance))) => result,
                _ => Err(rejection),
            }
        })?;
        Ok(Event { id: label(self.event_id_source(), request), kind: self.claimed_event_type(request) })
    }

    /// What the request says, whether or not it verifies.
    pub fn claimed_event_type(&self, request: &Request<'_>) -> Option<String> {
        label(self.provider.event_type, request)
    }

    fn check(&self, request: &Request<'_>, now: Time) -> Result<(), Verification> {
        let scheme = self.scheme(request)?;
        let offer = scheme.offer(request)?;
        if !scheme.matches_secret(&offer, self.secret, request) {
            return Err(Verification::SignatureMismatch);
        }
        match (scheme.timestamp, offer.signed_at) {
            (Some(timestamp), Some(signed))
                if timestamp.exceeded(signed, now, self.tolerance_seconds).is_some() =>
            {
                Err(Verification::TimestampOutOfTolerance)
            }
            (Some(_), None) if self.tolerance_seconds.is_some() => Err(Verification::MalformedSignature),
            _ => Ok(()),
        }
    }

    /// Whether the signature matches the present secret, whatever the time.
    pub(super) fn proves(&self, request: &Request<'_>) -> bool {
        matches!(self.check(request, Time(0)), Ok(()) | Err(Verification::TimestampOutOfTolerance))
    }

    pub(super) fn previous(&self) -> Option<Self> {
        Some(Self { secret: self.previous_secret?, previous_secret: None, ..*self })
    }

    pub(super) fn event_id_source(&self) -> Source<'a> {
        self.custom
            .and_then(|custom| custom.event_id_header.as_deref())
            .map_or(self.provider.event_id, Source::Header)
    }

    /// The scheme that holds for this secret and this request.
    pub(super) fn scheme(&self, request: &Request<'_>) -> Result<Scheme<'a>, Verification> {
        match (self.custom, self.provider.variant) {
            (Some(custom), _) => Ok(custom.over(self.provider.scheme)),
            (None, Some(variant)) => variant(self.provider.scheme, self.secret, request),
            (None, None) => Ok(self.provider.scheme),
        }
    }

    /// Marks the headers in which a sender puts the secret itself, the wrong ones too.
    pub fn mark_secrets(&self, headers: &mut Headers) {
        if self.provider.scheme.proof != Proof::Token {
            return;
        }
        let holds_secret = |value: &[u8]| {
            [Some(self.secret), self.previous_secret]
                .iter()
                .flatten()
                .any(|secret| value.ends_with(secret.trim().as_bytes()))
        };
        let mut names: Vec<String> = headers
            .iter()
            .filter(|(_, value)| holds_secret(value))
            .map(|(name, _)| name.to_owned())
            .collect();
        names.extend(self.custom.map(|custom| custom.header.clone()));
        names.iter().for_each(|name| headers.mark_secret(name));
    }
}

fn label(source: Source<'_>, request: &Request<'_>) -> Option<String> {
    source.text(request).filter(|text| text.len() <= MAX_LABEL_BYTES)
}

/// What a request offers as proof.
#[derive(Clone, Default)]
pub(super) struct Offer {
    pub candidates: Vec<Vec<u8>>,
    pub timestamp: Vec<u8>,
    pub signed_at: Option<Time>,
}

impl<'a> Scheme<'a> {
    pub fn offer(&self, request: &Request<'_>) -> Result<Offer, Verification> {
        let offer = self.read_offer(request)?;
        if offer.candidates.is_empty() { Err(Verification::MalformedSignature) } else { Ok(offer) }
    }

    /// Like [`Self::offer`], but it may have no candidate.
    pub fn read_offer(&self, request: &Request<'_>) -> Result<Offer, Verification> {
        use Verification::{MalformedSignature, MissingSignature};
        let value = self.signature.read(request).ok_or(MissingSignature)?;
        if self.needed_beside().any(|source| source.read(request).is_none()) {
            return Err(MissingSignature);
        }
        let mut offer = Offer::default();
        if let Some(timestamp) = self.timestamp {
            offer.timestamp = match timestamp.place {
                Place::Entry(prefix) => {
                    self.layout.entries(&value, prefix).first().ok_or(MalformedSignature)?.to_vec()
                }
                Place::Apart(source) => source.read(request).unwrap_or_default().into_owned(),
            };
            offer.signed_at = timestamp.unit.parse(&offer.timestamp);
            if offer.signed_at.is_none() && !matches!(timestamp.window, Window::Unchecked) {
                return Err(MalformedSignature);
            }
        }
        offer.candidates =
            self.layout.entries(&value, self.layout.prefix()).into_iter().map(Vec::from).collect();
        Ok(offer)
    }

    /// What must be present besides the signature.
    pub fn needed_beside(&self) -> impl Iterator<Item = Source<'a>> {
        let values = self
            .message
            .iter()
            .filter_map(|part| if let Part::Value(source) = part { Some(*source) } else { None });
        values.chain(self.timestamp.and_then(|timestamp| match timestamp.place {
            Place::Apart(source) => Some(source),
            Place::Entry(_) => None,
        }))
    }

    pub fn matches_secret(&self, offer: &Offer, secret: &str, request: &Request<'_>) -> bool {
        self.key.keys(secret).unwrap_or_default().iter().any(|key| self.matches(offer, key, request))
    }

    /// Whether the offer proves the request under this key, whatever the time.
    pub fn matches(&self, offer: &Offer, key: &Key, request: &Request<'_>) -> bool {
        let offered =
            |expected: &[u8]| offer.candidates.iter().any(|candidate| same_secret(candidate, expected));
        self.urls(request.url).iter().any(|url| {
            let Some(message) = self.signed_bytes(request, url, &offer.timestamp) else { return false };
            match (self.proof, key) {
                (Proof::Token, Key::Shared(secret)) => offered(secret),
                // The text is compared, as the providers' libraries do: decoding would pass forms they refuse.
                (Proof::Hmac(algorithm), Key::Shared(key)) => {
                    offered(self.encoding.encode(&algorithm.hmac(key, &message)).as_bytes())
                }
                (Proof::PublicKey, key) => {
                    let message = message.concat();
                    let decoded = offer.candidates.iter().filter_map(|text| self.encoding.decode(text));
                    decoded.take(MAX_PUBLIC_KEY_CHECKS).any(|signature| key.verifies(&message, &signature))
                }
                _ => false,
            }
        })
    }
}
