//! Decides what a request is: an event, a handshake, or something to refuse.

use hookshelf_shared::model::{EndpointSettings, Payload, Reason, Time, Verification};
use hookshelf_shared::signature::{Event, Reply, Request};

const MOST_HOPS: u64 = 8;

pub struct Checked {
    pub verification: Verification,
    pub event: Event,
    /// Set if it is not to be forwarded.
    pub kept_back: Option<Reason>,
    pub handshake: Option<Reply>,
}

pub fn check(
    settings: &EndpointSettings,
    payload: &Payload,
    is_too_large: bool,
    url: &str,
    now: Time,
) -> Checked {
    let unchecked = |kept_back| Checked {
        verification: Verification::Skipped,
        event: Event::default(),
        kept_back,
        handshake: None,
    };
    if is_too_large {
        return unchecked(Some(Reason::BodyTooLarge));
    }
    if payload.headers.hops() > MOST_HOPS {
        return unchecked(Some(Reason::Loop));
    }
    let Some(verifier) = settings.verifier() else { return unchecked(None) };

    let request = Request::new(&payload.method, url, &payload.headers, &payload.body);
    let result = verifier.verify(&request, now);
    let handshake = verifier.handshake(&request, result.is_ok());
    let (verification, kept_back) = match (&result, &handshake) {
        (Ok(_), None) => (Verification::Valid, None),
        (Ok(_), Some(_)) => (Verification::Valid, Some(Reason::Handshake)),
        (Err(_), Some(Reply { status: 400.., .. })) => {
            (Verification::SignatureMismatch, Some(Reason::Handshake))
        }
        (Err(_), Some(_)) => (Verification::Skipped, Some(Reason::Handshake)),
        (Err(rejection), None) => (*rejection, Some(Reason::VerificationFailed)),
    };
    Checked { verification, event: result.unwrap_or_default(), kept_back, handshake }
}
