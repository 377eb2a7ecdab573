//! Decides what a request is: an event, a handshake, or something to refuse.

use std::sync::Arc;

use hookshelf_base::{Reason, Secret, Time, Verification};
use hookshelf_core::model::{EndpointSettings, Payload};
use hookshelf_signature::{Event, KeySource, Reply, Request, Verifier};

use super::cors;

const MOST_HOPS: u64 = 8;

/// The provider's key document, or the reason why fetching it failed. `None` if the request needs no fetched key.
pub(crate) type FetchedKey = Option<Result<Arc<str>, String>>;

pub(crate) struct Checked {
    pub verification: Verification,
    pub event: Event,
    /// Why the request is stored without being forwarded, if it is.
    pub capture_reason: Option<Reason>,
    /// Whether it was refused although it carries the provider's signature.
    pub awaits_recovery: bool,
    /// Whether its body is left out, since it is large and did not verify.
    pub is_body_dropped: bool,
    pub single_use_proof: Option<Vec<u8>>,
    pub handshake: Option<Reply>,
    /// Set if the provider needs a different response to this event than to its other events.
    pub own_reply: Option<Reply>,
    /// A URL that the receiver must call to confirm the subscription, so that the provider starts sending.
    pub confirmation_url: Option<String>,
    /// The secret that the provider's handshake brought, if the endpoint was waiting for one.
    pub learned_secret: Option<Secret>,
}

impl Checked {
    pub(crate) fn unverified(capture_reason: Option<Reason>) -> Self {
        Self {
            verification: Verification::Skipped,
            event: Event::default(),
            capture_reason,
            awaits_recovery: false,
            is_body_dropped: false,
            single_use_proof: None,
            handshake: None,
            own_reply: None,
            confirmation_url: None,
            learned_secret: None,
        }
    }
}

/// Handles what needs no signature check: a denied address, a relay loop and a CORS preflight.
fn screen(settings: &EndpointSettings, payload: &Payload) -> Option<Checked> {
    if !settings.allowed_addresses.admit(payload.remote_address.as_deref()) {
        return Some(Checked::unverified(Some(Reason::AddressDenied)));
    }
    if payload.headers.hops() > MOST_HOPS {
        return Some(Checked::unverified(Some(Reason::Loop)));
    }
    let handshake = cors::preflight(settings, payload)?;
    Some(Checked { handshake: Some(handshake), ..Checked::unverified(Some(Reason::Handshake)) })
}

/// Where to fetch the key that this request needs, if it needs one. This may parse the body.
pub(crate) fn key_source(settings: &EndpointSettings, payload: &Payload, url: &str) -> Option<KeySource> {
    let verifier = settings.verifier().filter(|_| screen(settings, payload).is_none())?;
    verifier.key_source(&Request::new(&payload.method, url, &payload.headers, &payload.body))
}

pub(crate) fn check(
    settings: &EndpointSettings,
    payload: &Payload,
    url: &str,
    key: &FetchedKey,
    now: Time,
) -> Checked {
    let checked = judge(settings, payload, url, key, now);
    let request = Request::new(&payload.method, url, &payload.headers, &payload.body);
    let awaits_recovery = checked.capture_reason.is_some_and(Reason::is_recoverable)
        && settings.verifier().is_some_and(|verifier| verifier.is_signed(&request));
    Checked { awaits_recovery, ..checked }
}

fn judge(settings: &EndpointSettings, payload: &Payload, url: &str, key: &FetchedKey, now: Time) -> Checked {
    if let Some(checked) = screen(settings, payload) {
        return checked;
    }
    let request = Request::new(&payload.method, url, &payload.headers, &payload.body);
    let Some(verifier) = settings.verifier() else {
        let event = settings.scheme.as_ref().map(|scheme| scheme.event_of(&request)).unwrap_or_default();
        return Checked { event, ..Checked::unverified(None) };
    };
    let verifier = match key {
        Some(Ok(document)) => Verifier { fetched: Some(document), ..verifier },
        Some(Err(_)) => return Checked::unverified(Some(Reason::KeyUnavailable)),
        None => verifier,
    };
    let result = verifier.verify(&request, now);
    let handshake = verifier.handshake(&request, result.is_ok());
    let (verification, capture_reason) = match (&result, &handshake) {
        (Ok(_), None) => (Verification::Valid, None),
        (Ok(_), Some(_)) => (Verification::Valid, Some(Reason::Handshake)),
        (Err(_), Some(Reply { status: 400.., .. })) => {
            (Verification::SignatureMismatch, Some(Reason::Handshake))
        }
        (Err(_), Some(_)) => (Verification::Skipped, Some(Reason::Handshake)),
        (Err(rejection), None) => (*rejection, Some(Reason::VerificationFailed)),
    };
    Checked {
        verification,
        own_reply: capture_reason.is_none().then(|| verifier.reply_to(&request)).flatten(),
        confirmation_url: result.is_ok().then(|| verifier.confirmation_url(&request)).flatten(),
        learned_secret: settings.awaiting_secret.then(|| verifier.secret_to_learn(&request)).flatten(),
        single_use_proof: capture_reason.is_none().then(|| verifier.single_use_proof(&request)).flatten(),
        event: result.unwrap_or_default(),
        handshake,
        ..Checked::unverified(capture_reason)
    }
}
