//! What hookshelf knows of one sender of webhooks.

use std::fmt;

use hookshelf_base::{Invalid, Time, Verification};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::key::{Key, KeyForm};
use super::message::Message;
use super::scheme::{Proof, Scheme};
use super::source::Source;
use super::{KeySource, Reply, Request, Sample, SchemeSettings, Setting, Verifier};

/// Adjusts a scheme to the secret's kind or to what the request announces.
type Variant = for<'a> fn(Scheme<'a>, &Verifier<'a>, &Request<'_>) -> Result<Scheme<'a>, Verification>;

type KeyReader = fn(&Verifier<'_>, &Request<'_>, Time) -> Option<Key>;

type SettingsCheck = fn(&SchemeSettings) -> Result<(), Invalid>;

/// `None` if the sample's body has no room for what is needed.
type Completion = fn(&mut Sample, &Verifier<'_>, Time) -> Option<()>;

/// A request that a provider sends to test the URL, and its response.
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
    /// The default limit for a body that verifies.
    pub largest_body: usize,
    pub never_retries: bool,
    /// How long it waits for a response that it acts on.
    pub deadline_ms: u32,
    /// Whether its usual acknowledgement cannot be taken for a yes from the app.
    pub reply_says_nothing: bool,
    /// False where no official source backs the scheme.
    pub confirmed: bool,
    /// A detail of a confirmed scheme that only third parties describe.
    pub unconfirmed_detail: Option<&'static str>,
    /// Whether a 401 must come without a body.
    pub needs_empty_refusal: bool,
    /// Whether it tests the URL before it shows the secret, so that an endpoint must start without one.
    pub secret_comes_later: bool,
    /// The fields of `scheme` that it takes.
    pub settings: &'static [Setting],
    pub(super) check_own_settings: Option<SettingsCheck>,
    pub(super) scheme: Scheme<'static>,
    /// A second signature that may stand in for the first, made with `scheme.secondaryKey`.
    pub(super) secondary: Option<&'static Provider>,
    /// Signature headers that hookshelf cannot re-sign. Re-signing removes them, since they would no longer be valid.
    pub(super) dropped_on_refresh: &'static [&'static str],
    /// Headers and a query parameter that hold a secret, besides the scheme's own.
    pub(super) secret_headers: &'static [&'static str],
    pub(super) secret_parameter: Option<&'static str>,
    /// The names of the body's fields that hold a secret, at any depth.
    pub secret_fields: &'static [&'static str],
    /// Where its handshake hands over the secret.
    pub(super) offered_secret: Source<'static>,
    /// Whether a request names the account, topic or app of these settings.
    pub(super) is_for_user: Option<fn(&SchemeSettings, &Request<'_>) -> bool>,
    /// Where its key is published; `None` if the request names a place that is not the provider's.
    pub(super) key_source: Option<fn(&Verifier<'_>, &Request<'_>) -> Option<KeySource>>,
    /// Reads the provider's public key from the fetched document or from the request. `None` if it cannot be trusted.
    pub(super) sender_key: Option<KeyReader>,
    pub(super) confirmation_url: Option<fn(&SchemeSettings, &Request<'_>) -> Option<String>>,
    /// Legacy signatures that the provider sends as well. They never verify a request, but are re-signed with the main
    /// one.
    pub(super) legacy_signatures: &'static [Scheme<'static>],
    pub(super) variant: Option<Variant>,
    pub(super) event_id: Source<'static>,
    /// For a provider that reuses event ids: a second value that must also match for a request to be a duplicate.
    pub(super) event_scope: Source<'static>,
    pub(super) event_type: Source<'static>,
    /// For a provider that sends batches: JSON pointers to the types of the events in one.
    pub item_types: &'static [&'static str],

    /// Set where the usual JSON acknowledgement would be an error or be shown to a person.
    pub(super) reply: Option<fn() -> Reply>,
    /// Like `reply`, for a provider that needs a special response to only some of its requests.
    pub(super) reply_to: Option<fn(&Request<'_>) -> Option<Reply>>,
    pub(super) handshake: Option<fn(&Handshake<'_>) -> Option<Reply>>,
    /// What the request itself tells about a mismatch, given the secret.
    pub(super) clue: Option<fn(&Request<'_>, &str) -> Option<&'static str>>,
    /// Whether the provider is known to send JSON on one line. An indented body is then a sign that it was rewritten.
    pub(super) sends_compact_json: bool,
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
            largest_body: 25 << 20,
            never_retries: false,
            deadline_ms: 3000,
            reply_says_nothing: false,
            secret_comes_later: false,
            settings: &[],
            check_own_settings: None,
            scheme,
            secondary: None,
            dropped_on_refresh: &[],
            secret_headers: &[],
            secret_parameter: None,
            secret_fields: &[],
            offered_secret: Source::Nowhere,
            is_for_user: None,
            key_source: None,
            sender_key: None,
            confirmation_url: None,
            event_scope: Source::Nowhere,

            reply_to: None,
            variant: None,
            event_id: Source::Nowhere,
            event_type: Source::Nowhere,
            item_types: &[],
            reply: None,
            handshake: None,
            confirmed: true,
            unconfirmed_detail: None,
            needs_empty_refusal: false,
            legacy_signatures: &[],
            clue: None,
            sends_compact_json: false,
            sample_type: "sample.created",
            sample_body: None,
            complete_sample: None,
        }
    }

    /// Whether a delivery that verified under the provider `id` counts as verified under this provider.
    pub fn checks_as(&self, id: &str) -> bool {
        // Endpoints that were saved under these two names may be stored as `standard-webhooks`.
        id == self.id || (id == "standard-webhooks" && matches!(self.id, "clerk" | "resend"))
    }

    pub fn needs_secret(&self) -> bool {
        self.scheme.key != KeyForm::NoSecret
    }

    /// Whether its handshake hands over the secret.
    pub fn learns_secret(&self) -> bool {
        !matches!(self.offered_secret, Source::Nowhere)
    }

    /// Whether the user must paste the secret that its handshake hands over back into its own pages.
    pub fn wants_secret_back(&self) -> bool {
        matches!(self.offered_secret, Source::Body(_))
    }

    pub fn fetches_key(&self) -> bool {
        self.key_source.is_some()
    }

    /// Whether its 401 must ask for Basic credentials, since some senders give them only then.
    pub fn uses_basic_authentication(&self) -> bool {
        self.scheme.proof == Proof::Basic
    }

    /// Whether a changed body fails its check. Where it signs fields of the body, the others may change.
    pub fn signs_body(&self) -> bool {
        let is_signed_within = self.scheme.signature.header_names().is_empty()
            && matches!(
                (self.scheme.proof, self.scheme.message),
                (Proof::Jwt(_), _) | (Proof::Hmac(_), Message::EachItem(_))
            );
        self.scheme.covers_body() || is_signed_within
    }

    /// Whether leaving out any part of the body fails its check.
    pub fn signs_whole_body(&self) -> bool {
        self.scheme.covers_body()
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
        self.scheme.has_shared_secret()
    }

    /// What it needs in reply to an accepted request, if not the usual JSON.
    pub fn reply(&self) -> Option<Reply> {
        self.reply.map(|reply| reply())
    }

    /// The error says what the secret must be.
    pub fn check_secret(&self, secret: &str) -> Result<(), &'static str> {
        self.scheme.key.keys(secret).map(drop)
    }

    pub fn secret_warning(&self, secret: &str) -> Option<String> {
        let problem = if secret != secret.trim() && self.scheme.key.keeps_white_space() {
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
    /// What the provider needs in reply to this accepted request, if that differs from its other requests.
    pub fn reply_to(&self, request: &Request<'_>) -> Option<Reply> {
        self.provider.reply_to?(request)
    }

    /// The response, if this request is the provider's handshake.
    pub fn handshake(&self, request: &'r Request<'r>, verified: bool) -> Option<Reply> {
        let reply_to = self.provider.handshake?;
        let verifier =
            self.previous().filter(|previous| verified && previous.proves(request)).unwrap_or(*self);
        reply_to(&Handshake { request, verified, verifier })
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
