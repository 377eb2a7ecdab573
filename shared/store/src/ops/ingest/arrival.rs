//! A request that has been checked, and is ready to be stored.

use hookshelf_base::{Reason, Time, Verification};
use hookshelf_core::model::{DeliveryId, DestinationId, Endpoint, EndpointKey, Item, Payload};
use hookshelf_core::outbound::Trust;
use hookshelf_core::rules::admit::{self, EventHash, SingleUseProof};
use hookshelf_signature::Event;

use crate::ops::workset::{Draft, DraftSource};
use crate::tables::{EventKey, StoredRequest};

/// A request, and what was found on checking it against one revision of its endpoint.
#[derive(Clone, Debug)]
pub struct Arrival {
    pub endpoint: EndpointKey,
    pub revision: i64,
    pub received_at: Time,
    pub payload: Payload,
    pub verification: Verification,
    pub event: Event,
    /// The reason why the request is only stored and never forwarded, such as a failed signature or a handshake.
    pub capture_reason: Option<Reason>,
    /// Whether it was refused although it carries the provider's signature.
    pub awaits_recovery: bool,
    /// From [`Verifier::single_use_proof`](hookshelf_signature::Verifier::single_use_proof), if it verified.
    pub single_use_proof: Option<Vec<u8>>,
    /// From [`Route::filtered_out`](hookshelf_core::model::Route::filtered_out).
    pub filtered_out: Vec<DestinationId>,
    /// If it is a batch that is split: what goes on in its place.
    pub items: Vec<Item>,
}

/// An arrival with all the work done on it that needs no lock, such as compressing its body.
#[derive(Debug)]
pub struct PreparedArrival {
    pub(super) endpoint: EndpointKey,
    pub(super) revision: i64,
    pub(super) received_at: Time,
    request: StoredRequest,
    size: i64,
    pub(super) unverified_bytes: i64,
    verification: Verification,
    event: Event,
    /// Set if it has an event id, and may be forwarded.
    pub(super) event_hash: Option<EventHash>,
    pub(super) capture_reason: Option<Reason>,
    pub(super) awaits_recovery: bool,
    pub(super) is_sample: bool,
    pub(super) proof: Option<SingleUseProof>,
    pub(super) filtered_out: Vec<DestinationId>,
    pub(super) items: Vec<PreparedArrival>,
}

impl PreparedArrival {
    pub fn new(arrival: Arrival) -> Self {
        let Arrival {
            endpoint,
            revision,
            received_at,
            payload,
            verification,
            event,
            capture_reason,
            awaits_recovery,
            single_use_proof,
            filtered_out,
            items,
        } = arrival;
        let prepared = |Item { payload, event, filtered_out }: Item| {
            Self::new(Arrival {
                endpoint,
                revision,
                received_at,
                payload,
                verification,
                event,
                filtered_out,
                capture_reason: None,
                awaits_recovery: false,
                single_use_proof: None,
                items: Vec::new(),
            })
        };
        let items: Vec<Self> = items.into_iter().map(prepared).collect();
        let (size, unverified_bytes) = (payload.body.len() as i64, admit::unverified_bytes(&payload));
        let is_sample = payload.is_sample();
        let proof =
            single_use_proof.filter(|_| !is_sample).map(|signed| SingleUseProof::new(&signed, &payload.body));
        // A sample may be a copy of a real event that is yet to come.
        let event_hash = event
            .id
            .as_ref()
            .filter(|_| capture_reason.is_none() && !is_sample && items.is_empty())
            .map(|id| EventHash::new(id, &payload.target));
        let request = StoredRequest::compress(payload);
        Self {
            endpoint,
            revision,
            received_at,
            request,
            size,
            unverified_bytes,
            verification,
            event,
            event_hash,
            capture_reason,
            awaits_recovery,
            is_sample,
            proof,
            filtered_out,
            items,
        }
    }

    /// For a request whose sender was told that it is safe. It is kept even if it is refused now, whatever room the
    /// endpoint has for those.
    pub fn keep_if_refused(&mut self) {
        if self.capture_reason.is_some_and(Reason::is_refusal) {
            self.unverified_bytes = 0;
        }
    }

    /// Itself, and then its items.
    pub(super) fn with_items(&self) -> impl Iterator<Item = &Self> {
        std::iter::once(self).chain(&self.items)
    }

    pub fn deliveries(&self) -> usize {
        1 + self.items.len()
    }

    /// About how much it takes to write.
    pub fn stored_bytes(&self) -> usize {
        self.with_items().map(|it| it.request.headers.byte_len() + it.request.body.len()).sum()
    }

    pub(super) fn event_key(&self) -> Option<EventKey<'_>> {
        Some(EventKey { endpoint: self.endpoint, id: self.event.id.as_deref()?, hash: self.event_hash? })
    }

    pub(super) fn draft(
        &self,
        endpoint: &Endpoint,
        is_new_event: bool,
        split_of: Option<DeliveryId>,
    ) -> Draft<'_> {
        let provider = endpoint
            .settings
            .provider
            .filter(|_| self.verification == Verification::Valid || self.awaits_recovery);
        let unverified_bytes = if is_new_event { 0 } else { self.unverified_bytes };
        Draft {
            endpoint: self.endpoint,
            source: DraftSource::Arrival {
                request: &self.request,
                received_at: self.received_at,
                unverified_bytes,
                split_of,
            },
            size: self.size,
            trust: Trust {
                verification: self.verification,
                provider: provider.map(|it| it.id.into()),
                signing: None,
            },
            event: self.event.clone(),
            owns_event: self.event_hash.filter(|_| is_new_event),
        }
    }
}
