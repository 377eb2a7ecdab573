//! A leased forward, with all that its request is made from apart from the payload.

use std::sync::Arc;

use super::{Outbound, Trust};
use crate::model::{DeliveryId, Destination, DestinationUrl, Endpoint, Lease, Payload, Target, Time};

#[derive(Clone, Debug)]
pub struct Claim {
    pub lease: Lease,
    pub until: Time,
    /// The body's length.
    pub size: i64,
    /// Claims that were made together and have the same number are a run: they share a slot, and are sent one
    /// after another.
    pub run: usize,
    pub(crate) payload: DeliveryId,
    pub(crate) trust: Trust,
    pub(crate) recipient: Arc<Recipient>,
}

/// Where a claim goes, as the settings stood when it was made.
#[derive(Debug)]
pub(crate) struct Recipient {
    pub endpoint: Endpoint,
    pub destination: Destination,
    /// The destination's own, or the one that a listener gave.
    pub url: DestinationUrl,
}

impl Claim {
    /// Claims with the same key send the same payload, so it need be in memory only once.
    pub fn payload_key(&self) -> DeliveryId {
        self.payload
    }

    /// Whether the credentials in its URL go with it. A request that failed verification gets only
    /// those that were typed for it, into the URL of a one-off replay.
    pub fn sends_credentials(&self) -> bool {
        self.recipient.destination.name.is_none()
            || self.trust.earns_credentials(&self.recipient.endpoint.settings)
    }

    /// The request to send. Re-signing hashes the whole body.
    pub fn outbound(&self, mut payload: Payload, now: Time) -> Outbound {
        let Recipient { endpoint, destination, url } = &*self.recipient;
        let (endpoint, destination) = (&endpoint.settings, &destination.settings);
        let is_outdated = self.trust.renew_signature(&mut payload, url, endpoint, destination, now);
        if destination.owner.is_some() {
            payload.headers = payload.headers.masked().collect();
            payload.target = Target(payload.target.shown());
        }
        let url = if self.sends_credentials() { url.clone() } else { url.without_credentials() };
        let mut outbound = Outbound::new(payload, url, self.lease.delivery, self.lease.attempt);
        outbound.is_outdated = is_outdated;
        self.trust.add_headers(&mut outbound.headers, endpoint, destination);
        outbound
    }
}
