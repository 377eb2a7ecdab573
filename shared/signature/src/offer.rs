//! Reads what a request offers as proof, and checks it against keys.

use hookshelf_base::Time;
use hookshelf_base::Verification::{self, MalformedSignature, MissingSignature};

use super::Request;
use super::hash::{Alphabet, same_secret};
use super::key::Key;
use super::message::Message;
use super::scheme::{Layout, Proof, Scheme};
use super::timestamp::{Place, SignedTimes, Window};

/// Each public-key check hashes the body again, so an unverified request must not be able to ask for many.
const MAX_PUBLIC_KEY_CHECKS: usize = 8;

#[derive(Clone, Default)]
pub(super) struct Offer {
    pub candidates: Vec<Vec<u8>>,
    /// As it was sent.
    pub timestamp: Vec<u8>,
    pub signed_at: Option<Time>,
    pub expires_at: Option<Time>,
}

impl Offer {
    pub(crate) fn times(&self) -> SignedTimes {
        SignedTimes { signed_at: self.signed_at, expires_at: self.expires_at }
    }
}

pub(super) fn after_word<'v>(value: &'v [u8], word: &str) -> Option<&'v [u8]> {
    let (start, rest) = value.split_at_checked(word.len())?;
    start.eq_ignore_ascii_case(word.as_bytes()).then(|| rest.trim_ascii_start())
}

impl Scheme<'_> {
    pub(crate) fn offer(&self, request: &Request<'_>) -> Result<Offer, Verification> {
        let offer = self.read_offer(request)?;
        if offer.candidates.is_empty() { Err(MalformedSignature) } else { Ok(offer) }
    }

    /// Like [`Self::offer`], but it may have no candidate.
    pub(crate) fn read_offer(&self, request: &Request<'_>) -> Result<Offer, Verification> {
        let value = self.signature.read(request).ok_or(MissingSignature)?;
        if self.needed_beside().any(|source| source.read(request).is_none()) {
            return Err(MissingSignature);
        }
        let mut entries = match self.layout {
            Layout::List { separator, .. } => separator.split(&value),
            Layout::NamedPairs => value.split(|byte| *byte == b'&').collect(),
            _ => vec![&value[..]],
        };
        let mut offer = Offer::default();
        match self.timestamp.map(|timestamp| timestamp.place) {
            Some(Place::Entry(prefix) | Place::LastEntry(prefix)) => {
                let at = entries.iter().position(|entry| entry.starts_with(prefix.as_bytes()));
                offer.timestamp = entries.remove(at.ok_or(MalformedSignature)?)[prefix.len()..].into();
            }
            Some(Place::Apart(source)) => offer.timestamp = source.read(request).unwrap_or_default().into(),
            Some(Place::Claim(_)) | None => {}
        }
        offer.candidates = entries.into_iter().filter_map(|entry| self.candidate(entry)).collect();
        if matches!(self.layout, Layout::NamedPairs) {
            offer.candidates.truncate(1);
        }
        self.read_times(offer).ok_or(MalformedSignature)
    }

    fn candidate(&self, entry: &[u8]) -> Option<Vec<u8>> {
        let proof = match self.layout {
            Layout::Prefixed(prefix) | Layout::List { prefix, .. } => {
                entry.strip_prefix(prefix.as_bytes())?
            }
            Layout::Credentials(word) => after_word(entry, word)?,
            Layout::MaybeBearer => after_word(entry, "Bearer ").unwrap_or(entry),
            Layout::NamedPairs => entry.strip_prefix(self.setting.as_bytes())?.strip_prefix(b"|")?,
        };
        if self.proof == Proof::Basic { Alphabet::Base64.decode(proof) } else { Some(proof.into()) }
    }

    /// `None` if the token, or a time that is to be checked, cannot be read.
    fn read_times(&self, mut offer: Offer) -> Option<Offer> {
        if let Proof::Jwt(claims) = self.proof {
            let token = claims.read(offer.candidates.first()?)?;
            offer.expires_at = token.time("exp");
            if let Some(Place::Claim(name)) = self.timestamp.map(|timestamp| timestamp.place) {
                offer.signed_at = token.time(name);
            }
        }
        let Some(timestamp) = self.timestamp else { return Some(offer) };
        offer.signed_at = offer.signed_at.or_else(|| timestamp.unit.parse(&offer.timestamp));
        let is_complete = match timestamp.window {
            Window::Unchecked => true,
            Window::UntilExpiry(_) => offer.signed_at.and(offer.expires_at).is_some(),
            _ => offer.signed_at.is_some(),
        };
        is_complete.then_some(offer)
    }

    pub(crate) fn matches_secret(&self, offer: &Offer, secret: &str, request: &Request<'_>) -> bool {
        self.matches(offer, &self.key.keys(secret).unwrap_or_default(), request)
    }

    /// Whether the offer proves the request under these keys, whatever the time.
    pub(crate) fn matches(&self, offer: &Offer, keys: &[Key], request: &Request<'_>) -> bool {
        if let Proof::Jwt(claims) = self.proof {
            return offer
                .candidates
                .iter()
                .any(|token| keys.iter().any(|key| claims.proves(token, key, request)));
        }
        if let Message::EachItem(all_items) = self.message {
            return all_items(request, &|proof, message| {
                keys.iter().any(|key| self.proves(&[proof], key, &[message]))
            });
        }
        let other = self.other_message.map(|message| Self { message, ..*self });
        keys.iter().any(|key| {
            [self].into_iter().chain(&other).any(|scheme| {
                scheme.urls(request.url).iter().any(|url| {
                    let message = scheme.signed_bytes(request, url, &offer.timestamp);
                    message.is_some_and(|message| scheme.proves(&offer.candidates, key, &message))
                })
            })
        })
    }

    fn proves(&self, candidates: &[impl AsRef<[u8]>], key: &Key, message: &[impl AsRef<[u8]>]) -> bool {
        let mut candidates = candidates.iter().map(AsRef::as_ref);
        match (self.proof, key) {
            (Proof::PublicKey(hash), key) => {
                let message = message.iter().map(AsRef::as_ref).collect::<Vec<_>>().concat();
                let decoded = candidates.filter_map(|text| self.alphabet.decode(text));
                decoded.take(MAX_PUBLIC_KEY_CHECKS).any(|signature| key.verifies(hash, &message, &signature))
            }
            // The text is compared, as the providers' libraries do: decoding would pass forms they refuse.
            (_, Key::Shared(key)) => self
                .proof_of(key, message)
                .is_some_and(|expected| candidates.any(|candidate| same_secret(candidate, &expected))),
            _ => false,
        }
    }
}
