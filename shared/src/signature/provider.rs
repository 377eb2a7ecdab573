//! What hookshelf knows of one sender of webhooks.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::key::KeyForm;
use super::scheme::Scheme;
use super::source::Source;
use super::{Reply, Request, Verifier, providers};
use crate::model::Verification;

/// Adjusts a scheme to the secret's kind or to what the request announces.
type Variant = fn(Scheme<'static>, &str, &Request<'_>) -> Result<Scheme<'static>, Verification>;

/// A request that a provider sends to test the URL, and its answer.
pub(super) struct Handshake<'a> {
    pub request: &'a Request<'a>,
    pub verified: bool,
}

pub struct Provider {
    pub id: &'static str,
    pub name: &'static str,
    /// Where the provider shows the secret, as a sentence.
    pub secret_hint: &'static str,
    /// How every secret of this provider starts.
    pub(super) secret_prefix: Option<&'static str>,
    /// Set where the provider sends large bodies and never retries.
    pub largest_body: Option<usize>,
    pub(super) scheme: Scheme<'static>,
    pub(super) variant: Option<Variant>,
    pub(super) event_id: Source<'static>,
    pub(super) event_type: Source<'static>,
    /// Set where the usual JSON acknowledgement would be an error or be shown to a person.
    pub(super) reply: Option<fn() -> Reply>,
    pub(super) handshake: Option<fn(&Handshake<'_>) -> Option<Reply>>,
}

impl Provider {
    pub(super) const fn new(id: &'static str, name: &'static str, scheme: Scheme<'static>) -> Self {
        Self {
            id,
            name,
            secret_hint: "",
            secret_prefix: None,
            largest_body: None,
            scheme,
            variant: None,
            event_id: Source::Nowhere,
            event_type: Source::Nowhere,
            reply: None,
            handshake: None,
        }
    }

    pub fn all() -> impl Iterator<Item = &'static Self> {
        providers::ALL.iter().copied()
    }

    pub fn find(id: &str) -> Option<&'static Self> {
        Self::all().find(|provider| provider.id.eq_ignore_ascii_case(id.trim()))
    }

    pub fn signs_time(&self) -> bool {
        self.scheme.timestamp.is_some()
    }

    pub fn signs_url(&self) -> bool {
        self.scheme.signs_url()
    }

    /// What it needs in answer to an accepted request, if not the usual JSON.
    pub fn reply(&self) -> Option<Reply> {
        self.reply.map(|reply| reply())
    }

    /// The error says what the secret must be.
    pub fn check_secret(&self, secret: &str) -> Result<(), &'static str> {
        self.scheme.key.keys(secret).map(drop)
    }

    pub(crate) fn secret_warning(&self, secret: &str) -> Option<String> {
        let problem = if secret != secret.trim() && self.scheme.key == KeyForm::Text {
            "has white space at its start or end, which counts as part of the key".into()
        } else if secret.starts_with(['"', '\'']) && secret.ends_with(['"', '\'']) {
            "is in quotes, which count as part of the key".into()
        } else {
            let prefix = self.secret_prefix.filter(|prefix| !secret.starts_with(prefix))?;
            format!("does not start with {prefix}, as {}'s signing secrets do", self.name)
        };
        Some(format!("The secret {problem}. {}", self.secret_hint))
    }
}

impl Verifier<'_> {
    /// The answer, if this request is the provider's handshake.
    pub fn handshake<'r>(&self, request: &'r Request<'r>, verified: bool) -> Option<Reply> {
        self.provider.handshake?(&Handshake { request, verified })
    }
}

impl fmt::Debug for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.id)
    }
}

impl Serialize for Provider {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.id)
    }
}

impl<'de> Deserialize<'de> for &'static Provider {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Provider::find(&String::deserialize(deserializer)?).ok_or_else(|| {
            let ids: Vec<&str> = Provider::all().map(|provider| provider.id).collect();
            de::Error::custom(format!("must be one of {}", ids.join(", ")))
        })
    }
}
