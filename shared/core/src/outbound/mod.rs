//! The request that a destination gets for a stored one.

mod claim;
mod queue;
mod rewrite;
mod send_options;
pub(crate) mod standard_webhooks;
mod trust;

use bytes::Bytes;
pub use claim::{Claim, Recipient};
use hookshelf_base::Headers;
pub use queue::{QueueEnvelope, judge_queue};
pub(crate) use rewrite::OF_THE_BODY;
pub use rewrite::{Edits, Rewritten};
pub use send_options::SendOptions;
pub use trust::{Age, Journey, SIGNATURE_REFUSALS, Trust};

use crate::model::{DeliveryId, DestinationUrl, EDITED_HEADER, Payload, SAMPLE_HEADER, Target};

#[derive(Clone, Debug)]
pub struct Outbound {
    pub method: String,
    pub url: DestinationUrl,
    /// As it arrived; its sub-path and query go after the URL's own.
    pub target: Target,
    pub headers: Headers,
    pub body: Bytes,
    /// Whether an app that verifies must refuse it: it signs a time long past, or another URL.
    pub is_outdated: bool,
}

impl Outbound {
    pub fn new(payload: Payload, url: DestinationUrl, delivery: DeliveryId, attempt: u32) -> Self {
        let mut headers = payload.headers.end_to_end();
        headers.push("x-hookshelf-delivery", delivery.to_string().as_bytes());
        headers.push("x-hookshelf-attempt", attempt.to_string().as_bytes());
        if payload.headers.get("x-hookshelf-delivery").is_some() {
            headers.push("x-hookshelf-hops", payload.headers.hops().saturating_add(1).to_string().as_bytes());
        }
        if payload.is_sample() {
            headers.push(SAMPLE_HEADER, b"1");
        }
        if payload.target.is_fetched() {
            headers.push("x-hookshelf-fetched", b"1");
        }
        if payload.is_edited() {
            headers.push(EDITED_HEADER, b"1");
        }
        Self {
            method: payload.method,
            url,
            target: payload.target,
            headers,
            body: payload.body,
            is_outdated: false,
        }
    }
}

#[cfg(test)]
mod tests;
