//! What becomes of a request that arrives or is recovered: forwarded, a duplicate, or only kept.

use std::time::Duration;

use hookshelf_base::{Reason, Time};
use sha2::{Digest, Sha256};

use super::rows::{DeliveryState, ForwardRow};
use crate::model::{Dedupe, DeliveryId, DestinationId, Payload, Target};

/// About what a delivery's rows and index entries take beside its own bytes.
const ROW_BYTES: usize = 256;
/// Retention starts this long after the arrival of a request that awaits recovery.
pub const SPARED_FOR: Duration = Duration::from_secs(30 * 24 * 60 * 60);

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
        Self::of(
            [event_id, target.sub_path(), target.query()]
                .into_iter()
                .chain(target.event_scope())
                .map(str::as_bytes),
        )
    }

    /// Stands in for an event id where there is none. The empty first part is no event's id.
    pub fn of_request(Payload { target, body, .. }: &Payload) -> Self {
        Self::of([b"", target.sub_path().as_bytes(), target.query().as_bytes(), body])
    }

    fn of<'p>(parts: impl IntoIterator<Item = &'p [u8]>) -> Self {
        let mut hasher = Sha256::new();
        for part in parts {
            hasher.update((part.len() as u32).to_be_bytes());
            hasher.update(part);
        }
        let digest = hasher.finalize();
        Self(std::array::from_fn(|at| digest[at]))
    }
}

/// A signature that leaves the body out, and so is good only with the first body that it comes with.
#[derive(Clone, Copy, Debug)]
pub struct SingleUseProof {
    pub alone: EventHash,
    pub with_body: EventHash,
}

impl SingleUseProof {
    pub fn new(signed: &[u8], body: &[u8]) -> Self {
        Self { alone: EventHash::of([b"", signed]), with_body: EventHash::of([b"", signed, body]) }
    }
}

/// The delivery that took an event id, and that later arrivals are duplicates of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EventOwner {
    pub id: DeliveryId,
    pub first_received_at: Time,
    /// Later than `first_received_at` if it was recovered.
    pub received_at: Time,
    /// False if no repeat may be forwarded, whoever has or has not accepted the event: after an erasure.
    pub is_open: bool,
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
    /// The destinations that have accepted or skipped it, or are still to get it.
    pub served: Vec<DestinationId>,
    /// Its stored deliveries that are dead letters at any destination.
    pub missed: Vec<DeliveryId>,
}

impl EventHistory {
    pub fn add_owner(&mut self, owner: EventOwner) {
        self.owner = self.owner.into_iter().chain([owner]).max_by_key(|owner| owner.id);
    }

    pub fn add_served(&mut self, destinations: impl IntoIterator<Item = DestinationId>) {
        self.served.extend(destinations);
        self.served.sort();
        self.served.dedup();
    }

    /// Takes in one of the event's stored deliveries.
    pub fn add_delivery(&mut self, DeliveryState { row, forwards }: &DeliveryState) {
        // A probe that has not started gives way to a repeat.
        let is_served =
            |it: &&ForwardRow| it.is_served() || ((it.is_pending() || it.is_leased) && !it.role.is_one_off);
        self.add_served(forwards.iter().filter(is_served).map(|forward| forward.key.destination));
        self.missed.extend(forwards.iter().any(ForwardRow::is_dead_letter).then_some(row.id));
    }

    /// Whether [`admit`] will look at `served`, which takes more to load than the owner.
    pub fn needs_served(&self, dedupe: Dedupe) -> bool {
        dedupe == Dedupe::UnlessFailed && self.owner.is_some_and(|owner| owner.is_open)
    }
}

impl Admission {
    pub fn duplicate_of(&self) -> Option<DeliveryId> {
        if let Self::DuplicateOf(owner) = self { Some(*owner) } else { None }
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
    /// The event's earlier dead letters, which this one replaces. They are marked as replayed, so that no replay sends
    /// the event again.
    pub resolves: Vec<DeliveryId>,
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
        return Decision { admission, resolves: Vec::new() };
    };
    recipients.retain(|id| history.needs_served(dedupe) && !history.served.contains(id));
    if recipients.is_empty() {
        Decision { admission: Admission::DuplicateOf(owner.id), resolves: Vec::new() }
    } else {
        Decision { admission: Admission::Forwarded(recipients), resolves: history.missed.clone() }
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
