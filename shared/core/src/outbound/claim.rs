//! A leased forward, with all that its request is made from apart from the payload.

use std::sync::Arc;

use hookshelf_base::body::Unreadable;
use hookshelf_base::{Signing, Time};
use hookshelf_signature::Event;

use super::rewrite::describe;
use super::trust::SignatureState;
use super::{Journey, Outbound, Rewritten, SIGNATURE_REFUSALS, SendOptions, Trust, standard_webhooks};
use crate::model::{
    DeliveryId, Destination, DestinationSettings, DestinationUrl, Endpoint, Lease, Payload, RespondFrom,
    SentRequest, Target,
};

/// How much of a transformed body the history keeps.
const KEPT_SENT_BYTES: usize = 32 << 10;

#[derive(Clone, Debug)]
pub struct Claim {
    pub lease: Lease,
    pub until: Time,
    /// The body's length.
    pub size: i64,
    /// Claims that were made together and have the same number are a run: they share a slot, and are sent one
    /// after another.
    pub run: usize,
    pub payload: DeliveryId,
    /// The arrival that it comes from: its batch, or the delivery that brought its payload.
    pub origin: DeliveryId,
    pub trust: Trust,
    pub journey: Journey,
    /// Empty unless the destination has a transform or `auth`, or its responses are passed on.
    pub event: Event,
    pub recipient: Arc<Recipient>,
}

/// Where a claim goes, as the settings stood when it was made.
#[derive(Clone, Debug)]
pub struct Recipient {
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

    /// Whether the credentials in the destination's URL are sent. A request that failed verification gets them only in
    /// a replay to a one-off URL, where the user typed them for this request.
    pub fn sends_credentials(&self) -> bool {
        self.recipient.destination.name.is_none()
            || self.trust.earns_credentials(&self.recipient.endpoint.settings)
    }

    /// The settings of the claim's destination.
    pub fn settings(&self) -> &DestinationSettings {
        &self.recipient.destination.settings
    }

    /// Why the destination's filter could not tell whether to take it, if it could not. A replay is sent regardless.
    pub fn unjudged(&self, payload: &Payload) -> Option<Unreadable> {
        self.settings().filter.as_ref().filter(|_| self.payload == self.lease.delivery)?.cannot_judge(payload)
    }

    /// For a listener that sends its own `Host` header, which a signature may cover.
    pub fn send_as(&mut self, host: String) {
        Arc::make_mut(&mut self.recipient).destination.settings.host = Some(host);
    }

    pub fn send_options(&self, now: Time) -> SendOptions {
        let mut options = SendOptions::of(self.settings());
        options.auth.take_if(|_| !self.sends_credentials());
        if !self.journey.was_refused
            && self.trust.can_sign_for_other_url(&self.recipient.endpoint.settings, self.settings())
        {
            options.retry_on.extend(SIGNATURE_REFUSALS);
        }
        // A sender waits only for a while after its own request, but it may send an event that has an id again.
        options.is_awaited &= self.event.id.is_some()
            || (self.payload == self.lease.delivery
                && now.since(self.lease.delivery.time()) < RespondFrom::LONGEST_WAIT);
        options
    }

    /// The request to send, unless the destination has a transform. Re-signing hashes the whole body.
    pub fn outbound(&self, mut payload: Payload, now: Time) -> Outbound {
        let signature = self.trust.sign(&mut payload, &self.recipient, self.journey, now);
        self.finish(payload, signature, now)
    }

    /// The request to send after a transform, and what the history keeps of it.
    pub fn rewritten_outbound(&self, mut rewritten: Rewritten, now: Time) -> (Outbound, SentRequest) {
        let unsigned = rewritten.payload.headers.clone();
        let journey = Journey { has_new_body: rewritten.has_new_body, ..self.journey };
        let signature = self.trust.sign(&mut rewritten.payload, &self.recipient, journey, now);
        if signature != SignatureState::Renewed {
            rewritten.drop_void_signatures();
        }
        let outbound = self.finish(rewritten.payload, signature, now);
        let mut shown = outbound.headers.clone();
        // A header that the script did not produce is the destination's own or a new signature. Mask both in the
        // history.
        for (name, value) in outbound.headers.iter().filter(|(name, _)| hookshelf_base::is_relayed(name)) {
            if !unsigned.all(name).any(|own| own == value) {
                shown.mark_secret(name);
            }
        }
        let sent = describe(&outbound.method, &outbound.target, &shown, &outbound.body, KEPT_SENT_BYTES);
        (outbound, sent)
    }

    fn finish(&self, mut payload: Payload, signature: SignatureState, now: Time) -> Outbound {
        let Recipient { endpoint, destination, url } = &*self.recipient;
        if destination.settings.owner.is_some() {
            payload.headers = payload.headers.masked().collect();
            payload.target = Target(payload.target.shown());
        }
        let url = if self.sends_credentials() { url.clone() } else { url.without_credentials() };
        let is_vouched_for = self.trust.verifier(&endpoint.settings).is_some()
            && !(payload.is_edited() && self.trust.signing == Some(Signing::Original));
        let mut outbound = Outbound::new(payload, url, self.lease.delivery, self.lease.attempt);
        if destination.settings.signing == Signing::StandardWebhooks {
            standard_webhooks::remove_senders_own(&mut outbound.headers);
            if is_vouched_for {
                standard_webhooks::sign(&mut outbound, &destination.settings, self.payload, now);
            }
        } else {
            outbound.is_outdated = signature == SignatureState::Outdated;
        }
        self.trust.add_headers(&mut outbound.headers, &endpoint.settings, &destination.settings);
        outbound
    }
}
