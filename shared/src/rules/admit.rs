//! What becomes of a request that arrives or is recovered: forwarded, a duplicate, or only kept.

use std::time::Duration;

use sha2::{Digest, Sha256};

use super::rows::DeliveryState;
use crate::model::{Dedupe, DeliveryId, DestinationId, Payload, Reason, Status, Target, Time};

/// About what a delivery's rows and index entries take beside its own bytes.
const ROW_BYTES: usize = 256;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Admission {
    Captured(Reason),
    DuplicateOf(DeliveryId),
    Forwarded(Vec<DestinationId>),
}

/// Tells events apart within an endpoint: a hash of the event id, the sub-path and the query.
///
/// The URL is part of it because providers send one event to several: Stripe does during an upgrade
/// of its API version, and the app then discards all but one of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct EventHash(pub [u8; 16]);

impl EventHash {
    pub fn new(event_id: &str, target: &Target) -> Self {
        let mut hasher = Sha256::new();
        for part in [event_id, target.sub_path(), target.query()].into_iter().chain(target.event_scope()) {
            hasher.update((part.len() as u32).to_be_bytes());
            hasher.update(part);
        }
        let digest = hasher.finalize();
        Self(std::array::from_fn(|at| digest[at]))
    }
}

/// The delivery that took an event id, and that later arrivals are duplicates of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EventOwner {
    pub id: DeliveryId,
    pub first_received_at: Time,
    /// Later than `first_received_at` if it was recovered.
    pub received_at: Time,
    pub is_missed: bool,
}

impl EventOwner {
    /// Whether a request that arrived at `arrived_at` falls within its time to live.
    fn covers(&self, arrived_at: Time, ttl: Duration, now: Time) -> bool {
        let since_recovery = self.received_at..self.received_at + ttl;
        // A time so far ahead was written by a wrong clock, and would hold the id for too long.
        let is_plausible = self.received_at < now + ttl;
        is_plausible && (arrived_at < self.first_received_at + ttl || since_recovery.contains(&arrived_at))
    }
}

/// What is known of one event, from its stored deliveries and from those that were deleted.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct EventHistory {
    /// The event's newest owner.
    pub owner: Option<EventOwner>,
    /// The destinations that have accepted it, or are still to get it.
    pub served: Vec<DestinationId>,
}

impl EventHistory {
    pub fn add_owner(&mut self, owner: EventOwner) {
        self.owner = self.owner.into_iter().chain([owner]).max_by_key(|owner| owner.id);
    }

    /// Counts the destinations of one of the event's deliveries whose forward has one of these statuses.
    pub fn add_served(&mut self, delivery: &DeliveryState, statuses: &[Status]) {
        let served =
            delivery.forwards.iter().filter(|it| statuses.contains(&it.status) && !it.role.is_one_off);
        self.served.extend(served.map(|forward| forward.key.destination));
        self.served.sort();
        self.served.dedup();
    }

    /// Whether [`admit`] will look at `served`, which takes more to load than the owner.
    pub fn needs_served(&self, dedupe: Dedupe) -> bool {
        dedupe == Dedupe::UnlessFailed && self.owner.is_some_and(|owner| owner.is_missed)
    }
}

/// A verified event, or a request to an endpoint that verifies nothing.
pub struct Candidate<'a> {
    pub arrived_at: Time,
    pub dedupe: Dedupe,
    /// All the endpoint's destinations, including those in `filtered_out`.
    pub destinations: &'a [DestinationId],
    pub filtered_out: &'a [DestinationId],
}

#[derive(Debug, PartialEq, Eq)]
pub struct Decision {
    pub admission: Admission,
    /// An earlier, missed delivery of the same event that this one replaces. It is marked as replayed, so that a bulk
    /// replay does not send the event again.
    pub resolves: Option<DeliveryId>,
}

pub fn admit(
    candidate: &Candidate<'_>,
    history: Option<&EventHistory>,
    ttl: Duration,
    now: Time,
) -> Decision {
    let &Candidate { arrived_at, dedupe, destinations, filtered_out } = candidate;
    let mut recipients = recipients(destinations, filtered_out);
    let earlier = history
        .filter(|_| dedupe != Dedupe::Off)
        .and_then(|history| Some((history, history.owner?)))
        .filter(|(_, owner)| owner.covers(arrived_at, ttl, now));
    let Some((history, owner)) = earlier else {
        let admission = if !recipients.is_empty() {
            Admission::Forwarded(recipients)
        } else if destinations.is_empty() {
            Admission::Captured(Reason::NoDestination)
        } else {
            Admission::Captured(Reason::Filtered)
        };
        return Decision { admission, resolves: None };
    };
    recipients.retain(|id| history.needs_served(dedupe) && !history.served.contains(id));
    if recipients.is_empty() {
        Decision { admission: Admission::DuplicateOf(owner.id), resolves: None }
    } else {
        Decision { admission: Admission::Forwarded(recipients), resolves: Some(owner.id) }
    }
}

pub fn recipients(destinations: &[DestinationId], filtered_out: &[DestinationId]) -> Vec<DestinationId> {
    destinations.iter().copied().filter(|id| !filtered_out.contains(id)).collect()
}

/// What a request that is not a new event counts for against its endpoint's room for those.
pub fn unverified_bytes(Payload { target, headers, body, .. }: &Payload) -> i64 {
    (ROW_BYTES + target.0.len() + headers.byte_len() + body.len()) as i64
}

/// Ids rise with each commit. They also follow the clock, so that a database that was restored or
/// made again does not hand an app an id that it has already seen.
pub fn next_id(last: DeliveryId, received_at: Time) -> DeliveryId {
    last.next().max(DeliveryId::first_at(received_at))
}
