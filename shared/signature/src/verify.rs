//! Checks a request against a scheme.

use std::sync::LazyLock;

use hookshelf_base::body::Body;
use hookshelf_base::unpack::{gunzip, is_gzip};
use hookshelf_base::{Time, Verification};

use super::key::Key;
use super::scheme::Scheme;
use super::source::Source;
use super::timestamp::Window;
use super::{Provider, Request, SchemeSettings};

/// A longer id or type is taken as absent, so a sender cannot bloat the indexes.
pub const MAX_LABEL_BYTES: usize = 1024;
/// A small body can unpack to a thousand times its size, before anything shows who sent it.
pub(super) const LARGEST_UNPACKED: usize = 16 << 20;

/// A provider with what an endpoint has configured for it.
#[derive(Clone, Copy)]
pub struct Verifier<'a> {
    pub provider: &'static Provider,
    /// Empty if the provider has none, or it is not known yet.
    pub secret: &'a str,
    /// Also accepted.
    pub previous_secret: Option<&'a str>,
    pub verify_token: Option<&'a str>,

    pub scheme_settings: Option<&'a SchemeSettings>,
    /// The document that was fetched from the URL that [`Self::key_source`] gave.
    pub fetched: Option<&'a str>,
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

            scheme_settings: None,
            fetched: None,
            tolerance_seconds: None,
        }
    }

    /// Checks the request's signature and signed time, and returns its event id and type. The error says why it was
    /// refused.
    pub fn verify(&self, request: &Request<'_>, now: Time) -> Result<Event, Verification> {
        let verified = self.with_signed_body(request, |request| {
            self.check(request, now).or_else(|rejection| {
                let others = [self.previous(), self.secondary()].into_iter().flatten();
                let mut results = others.map(|other| other.check(request, now));
                results
                    .find(|result| matches!(result, Ok(()) | Err(Verification::TimestampOutOfTolerance)))
                    .unwrap_or(Err(rejection))
            })
        });
        verified
            .unwrap_or(Err(Verification::SignatureMismatch))
            .map(|()| read_event(self.event_id_source(), self.event_type_source(), request))
    }

    pub fn has_event_types(&self) -> bool {
        !matches!(self.event_type_source(), Source::Nowhere) || !self.provider.item_types.is_empty()
    }

    /// What the request says, whether or not it verifies.
    pub fn claimed_event_type(&self, request: &Request<'_>) -> Option<String> {
        label(self.event_type_source(), request)
    }

    /// What a repeat must share with this request besides its event id, where the provider reuses ids.
    pub fn event_scope(&self, request: &Request<'_>) -> Option<String> {
        self.provider
            .event_scope
            .text(request)
            .map(|text| super::hash::sha256_hex(text.as_bytes())[..16].into())
    }

    /// Whether checking this body means unpacking it.
    fn unpacks(&self, body: &[u8]) -> bool {
        self.settings().decompress == Some(true) && is_gzip(body)
    }

    /// Gives `work` the request with the body that the sender signed. `None` if that cannot be unpacked.
    pub(super) fn with_signed_body<T>(
        &self,
        request: &Request<'_>,
        work: impl FnOnce(&Request<'_>) -> T,
    ) -> Option<T> {
        if !self.unpacks(request.body) {
            return Some(work(request));
        }
        let unpacked = gunzip(request.body, LARGEST_UNPACKED).filter(|unpacked| unpacked.is_whole)?;
        Some(work(&request.with_body(&unpacked.bytes)))
    }

    fn check(&self, request: &Request<'_>, now: Time) -> Result<(), Verification> {
        let scheme = self.scheme(request)?;
        let offer = scheme.offer(request)?;
        if !scheme.matches(&offer, &self.keys(&scheme, request, now), request) {
            return Err(Verification::SignatureMismatch);
        }
        match scheme.timestamp {
            Some(timestamp) if timestamp.exceeded(offer.times(), now, self.tolerance_seconds).is_some() => {
                Err(Verification::TimestampOutOfTolerance)
            }
            Some(timestamp)
                if offer.signed_at.is_none()
                    && (self.tolerance_seconds.is_some()
                        || matches!(timestamp.window, Window::Retried { .. })) =>
            {
                Err(Verification::MalformedSignature)
            }
            _ => Ok(()),
        }
    }

    /// The keys that may have signed this request.
    pub(super) fn keys(&self, scheme: &Scheme<'_>, request: &Request<'_>, now: Time) -> Vec<Key> {
        if !self.is_for_this_user(request) {
            return Vec::new();
        }
        if let Some(read_key) = self.provider.sender_key {
            let is_trusted = self.provider.key_source.is_none_or(|locate| locate(self, request).is_some());
            return Vec::from_iter(is_trusted.then(|| read_key(self, request, now)).flatten());
        }
        let mut keys = scheme.key.keys(self.secret).unwrap_or_default();
        // During a rotation, one batch may have items under both secrets.
        if let (super::message::Message::EachItem(_), Some(previous)) = (scheme.message, self.previous_secret)
        {
            keys.extend(scheme.key.keys(previous).unwrap_or_default());
        }
        keys
    }

    /// A provider's own key signs for all its customers, so only the settings tie a request to this one.
    pub(super) fn is_for_this_user(&self, request: &Request<'_>) -> bool {
        self.provider.is_for_user.is_none_or(|is_for| is_for(self.settings(), request))
    }

    /// Whether the signature matches the present secret, whatever the time.
    pub(super) fn proves(&self, request: &Request<'_>) -> bool {
        matches!(self.check(request, Time(0)), Ok(()) | Err(Verification::TimestampOutOfTolerance))
    }

    pub(super) fn previous(&self) -> Option<Self> {
        Some(Self { secret: self.previous_secret?, previous_secret: None, ..*self })
    }

    fn secondary(&self) -> Option<Self> {
        let (provider, secret) = (self.provider.secondary?, self.settings().secondary_key.as_ref()?.expose());
        Some(Self { provider, secret, previous_secret: None, ..*self })
    }

    pub(super) fn settings(&self) -> &'a SchemeSettings {
        static NONE: LazyLock<SchemeSettings> = LazyLock::new(SchemeSettings::default);
        self.scheme_settings.unwrap_or(&NONE)
    }

    pub(super) fn event_id_source(&self) -> Source<'a> {
        let SchemeSettings { event_id_header, event_id_pointer, .. } = self.settings();
        Source::given(event_id_header, event_id_pointer).unwrap_or(self.provider.event_id)
    }

    pub(super) fn event_type_source(&self) -> Source<'a> {
        let SchemeSettings { event_type_header, event_type_pointer, .. } = self.settings();
        Source::given(event_type_header, event_type_pointer).unwrap_or(self.provider.event_type)
    }

    /// The provider's scheme with the user's settings.
    pub(super) fn configured_scheme(&self) -> Scheme<'a> {
        self.scheme_settings.map_or(self.provider.scheme, |own| own.over(self.provider.scheme))
    }

    /// The scheme that holds for this secret and this request.
    pub(super) fn scheme(&self, request: &Request<'_>) -> Result<Scheme<'a>, Verification> {
        let scheme = self.configured_scheme();
        self.provider.variant.map_or(Ok(scheme), |variant| variant(scheme, self, request))
    }

    /// The error says what the secret must be.
    pub fn check_secret(&self, secret: &str) -> Result<(), &'static str> {
        self.configured_scheme().key.keys(secret).map(drop)
    }
}

impl SchemeSettings {
    /// What a request to an endpoint without a provider says of itself.
    pub fn event_of(&self, request: &Request<'_>) -> Event {
        let id = Source::given(&self.event_id_header, &self.event_id_pointer).unwrap_or(Source::Nowhere);
        let kind =
            Source::given(&self.event_type_header, &self.event_type_pointer).unwrap_or(Source::Nowhere);
        read_event(id, kind, request)
    }
}

/// Only for a request that has been accepted, since it may unpack the body.
fn read_event(id: Source<'_>, kind: Source<'_>, request: &Request<'_>) -> Event {
    let read = |request: &Request<'_>| Event { id: label(id, request), kind: label(kind, request) };
    let body =
        (id.may_read_body() || kind.may_read_body()).then(|| Body::read(request.headers, request.body));
    body.filter(Body::is_converted)
        .map_or_else(|| read(request), |body| read(&request.with_body(body.bytes())))
}

fn label(source: Source<'_>, request: &Request<'_>) -> Option<String> {
    source.text(request).filter(|text| text.len() <= MAX_LABEL_BYTES)
}
