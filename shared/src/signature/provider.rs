//! What hookshelf knows of one sender of webhooks.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::key::KeyForm;
use super::scheme::{Proof, Scheme};
use super::source::Source;
use super::{Reply, Request, Sample, Verifier, providers};
use crate::base::{Time, Verification};

/// Adjusts a scheme to the secret's kind or to what the request announces.
type Variant = fn(Scheme<'static>, &str, &Request<'_>) -> Result<Scheme<'static>, Verification>;

/// Takes the secret and the time. `None` if the sample's body has no room for what is needed.
type Completion = fn(&mut Sample, &str, Time) -> Option<()>;

/// A request that a provider sends to test the URL, and its answer.
pub(super) struct Handshake<'a> {
    pub request: &'a Request<'a>,
    pub verified: bool,
    /// With the secret that verified the request, if one did.
    pub verifier: Verifier<'a>,
}

pub struct Provider {
    pub id: &'static str,
    pub name: &'static str,
    /// Other names that people know it by. They are taken in place of its id.
    pub aliases: &'static [&'static str],
    /// Where the provider shows the secret, as a sentence.
    pub secret_hint: &'static str,
    /// How every secret of this provider starts.
    pub(super) secret_prefix: Option<&'static str>,
    /// Set where the provider sends large bodies and never retries.
    pub largest_body: Option<usize>,
    /// False where no official source backs the scheme.
    pub confirmed: bool,
    /// A detail of a confirmed scheme that only third parties describe.
    pub unconfirmed_detail: Option<&'static str>,
    /// Whether a 401 must come without a body.
    pub needs_empty_refusal: bool,
    pub(super) scheme: Scheme<'static>,
    /// Older signatures that it sends as well. They are never accepted, but are renewed with the real one.
    pub(super) twins: &'static [Scheme<'static>],
    pub(super) variant: Option<Variant>,
    pub(super) event_id: Source<'static>,
    pub(super) event_type: Source<'static>,
    /// Set where the usual JSON acknowledgement would be an error or be shown to a person.
    pub(super) reply: Option<fn() -> Reply>,
    pub(super) handshake: Option<fn(&Handshake<'_>) -> Option<Reply>>,
    /// What the request itself tells about a mismatch, given the secret.
    pub(super) clue: Option<fn(&Request<'_>, &str) -> Option<&'static str>>,
    /// The event type of a sample.
    pub(super) sample_type: &'static str,
    /// Makes a sample's body from its type and a serial number, where the sources alone cannot.
    pub(super) sample_body: Option<fn(&str, u64) -> String>,
    /// Adds to a sample what signing its headers does not.
    pub(super) complete_sample: Option<Completion>,
}

impl Provider {
    pub(super) const fn new(id: &'static str, name: &'static str, scheme: Scheme<'static>) -> Self {
        Self {
            id,
            name,
            aliases: &[],
            secret_hint: "",
            secret_prefix: None,
            largest_body: None,
            scheme,
            variant: None,
            event_id: Source::Nowhere,
            event_type: Source::Nowhere,
            reply: None,
            handshake: None,
            confirmed: true,
            unconfirmed_detail: None,
            needs_empty_refusal: false,
            twins: &[],
            clue: None,
            sample_type: "sample.created",
            sample_body: None,
            complete_sample: None,
        }
    }

    pub fn all() -> impl Iterator<Item = &'static Self> {
        providers::ALL.iter().copied().flatten()
    }

    pub fn find(id: &str) -> Option<&'static Self> {
        let is_it = |name: &&str| name.eq_ignore_ascii_case(id.trim());
        Self::all().find(|provider| is_it(&provider.id) || provider.aliases.iter().any(is_it))
    }

    pub fn signs_time(&self) -> bool {
        self.scheme.timestamp.is_some()
    }

    pub fn signs_url(&self) -> bool {
        self.scheme.signs_url()
    }

    pub fn has_event_id(&self) -> bool {
        !matches!(self.event_id, Source::Nowhere)
    }

    pub fn has_handshake(&self) -> bool {
        self.handshake.is_some()
    }

    /// Whether it signs the content with a shared secret, which `signing: refresh` needs.
    pub fn can_resign(&self) -> bool {
        self.scheme.can_resign()
    }

    /// Whether hookshelf can make its proof, which only a public key rules out.
    pub fn can_sample(&self) -> bool {
        self.scheme.proof != Proof::PublicKey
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
        let problem = if secret != secret.trim()
            && matches!(
                self.scheme.key,
                KeyForm::Text | KeyForm::TextOrStandardWebhooks | KeyForm::HtmlEscaped
            ) {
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

impl<'r> Verifier<'r> {
    /// The answer, if this request is the provider's handshake.
    pub fn handshake(&self, request: &'r Request<'r>, verified: bool) -> Option<Reply> {
        let answer = self.provider.handshake?;
        let verifier =
            self.previous().filter(|previous| verified && previous.proves(request)).unwrap_or(*self);
        answer(&Handshake { request, verified, verifier })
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
