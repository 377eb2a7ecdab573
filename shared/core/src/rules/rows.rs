//! Deliveries and forwards as they are stored, which is what the rules work on.

use hookshelf_base::{Reason, Status, Time, Verification};
use hookshelf_signature::Event;

use crate::model::{DeliveryId, DestinationId, EndpointKey, ForwardKey, Lease};
use crate::outbound::Trust;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeliveryRow {
    pub id: DeliveryId,
    pub endpoint: EndpointKey,
    /// The id of the delivery that brought its request, which replays and recoveries share.
    pub payload: DeliveryId,
    pub received_at: Time,
    /// The body's length as it arrived.
    pub size: i64,
    /// What it counts for against its endpoint's room for requests that are not verified events.
    pub unverified_bytes: i64,
    pub status: Status,
    pub reason: Option<Reason>,
    pub is_unresolved: bool,
    /// Its sender got an error, and it has not been recovered.
    pub is_refused: bool,
    pub trust: Trust,
    pub event: Event,
    /// Whether it took its event id, so that later arrivals with that id are its duplicates.
    pub owns_event: bool,
    pub replay_of: Option<DeliveryId>,
    /// The status that was asked for by the bulk replay that made it.
    pub bulk_status: Option<Status>,
    pub duplicate_of: Option<DeliveryId>,
    pub split_of: Option<DeliveryId>,
    /// `None` while it is unresolved or has a pending forward. Retention counts from it, so it lies ahead for a request
    /// that awaits recovery.
    pub finished_at: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ForwardRow {
    pub key: ForwardKey,
    pub status: Status,
    /// Set while it is pending and not [parked](super::lines), or is a dead letter that serves as its group's probe.
    /// During an attempt, it is when the lease ends.
    pub next_attempt_at: Option<Time>,
    /// Whether its newest attempt is not settled.
    pub is_leased: bool,
    pub attempts: u32,
    /// The attempts that count toward `maxAttempts`.
    pub failures: u32,
    pub lost_in_a_row: u32,
    /// Whether it failed or died, and has since been dismissed, or replaced by a replay or by the provider's resend.
    pub is_replayed: bool,
    /// Why it was skipped or dismissed. On a pending one, it means that the attempt in flight is the last.
    pub reason: Option<Reason>,
    pub role: DestinationRole,
}

/// The facts about a forward's destination that bear on its delivery's status.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DestinationRole {
    /// It is the URL of a one-off replay.
    pub is_one_off: bool,
    pub is_pull: bool,
    pub is_deleted: bool,
}

/// A delivery with all its forwards.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeliveryState {
    pub row: DeliveryRow,
    pub forwards: Vec<ForwardRow>,
}

impl DeliveryRow {
    /// When its request arrived, with no need to read the delivery that brought it. For a copy it may be a little late.
    pub fn arrived_about(&self) -> Time {
        if self.payload == self.id { self.received_at } else { self.payload.time() }
    }

    /// Whether it was refused although it carries the provider's signature, and so is likely a real event.
    pub fn awaits_recovery(&self) -> bool {
        self.is_refused && self.trust.provider.is_some()
    }

    pub fn is_recovered(&self) -> bool {
        self.reason.is_some_and(Reason::is_recoverable) && !self.is_refused && self.unverified_bytes == 0
    }

    /// Whether it is known to be an event, and so may be replayed without someone asking for it by its id.
    pub fn is_event(&self) -> bool {
        matches!(self.reason, None | Some(Reason::NoDestination | Reason::Filtered))
            && matches!(self.trust.verification, Verification::Valid | Verification::Skipped)
    }
}

impl ForwardRow {
    /// Whether an attempt is due or running.
    pub fn is_queued(&self) -> bool {
        self.next_attempt_at.is_some()
    }

    /// Whether it is a dead letter that is being tried once more. It stays one unless the app accepts it.
    pub fn is_probe(&self) -> bool {
        self.is_queued() && !self.is_pending()
    }

    pub fn is_pending(&self) -> bool {
        self.status == Status::Pending
    }

    /// Whether it failed or died, and nothing has made up for that. Nothing is owed to a one-off URL.
    pub fn is_dead_letter(&self) -> bool {
        self.status.is_missed() && !self.is_replayed && !self.role.is_one_off
    }

    pub fn newest_attempt(&self) -> Lease {
        Lease { delivery: self.key.delivery, destination: self.key.destination, attempt: self.attempts }
    }

    /// Whether it was cancelled or superseded during its present attempt.
    pub(crate) fn is_in_last_attempt(&self) -> bool {
        self.is_pending() && self.reason.is_some()
    }

    /// Whether its destination accepted it, or was meant not to get it.
    pub fn is_served(&self) -> bool {
        matches!(self.status, Status::Delivered | Status::Skipped) && !self.role.is_one_off
    }

    /// Whether it waits at its place in line, and in none of the destination's queues.
    pub fn is_parked(&self) -> bool {
        self.is_pending() && !self.is_queued()
    }

    /// An attempt in flight may yet be accepted, so it is left to end. The reason then keeps it from being retried.
    pub fn skip(&mut self, reason: Reason, now: Time) {
        self.reason = Some(reason);
        if !self.is_leased || self.next_attempt_at <= Some(now) {
            self.finish(Status::Skipped);
        }
    }

    /// Ends a dead letter's time as one.
    pub(crate) fn resolve(&mut self) {
        self.is_replayed = true;
        if !self.is_leased {
            // It may have been waiting to go as a probe.
            self.finish(self.status);
        }
    }

    /// One that was cancelled ends as skipped, unless the app accepted it.
    pub fn finish(&mut self, mut status: Status) {
        if status == Status::Delivered {
            self.reason = None;
        } else if self.is_in_last_attempt() {
            status = Status::Skipped;
        }
        (self.status, self.next_attempt_at, self.is_leased) = (status, None, false);
    }
}

impl DeliveryState {
    pub fn forward_to(&mut self, destination: DestinationId) -> Option<&mut ForwardRow> {
        self.forwards.iter_mut().find(|forward| forward.key.destination == destination)
    }

    /// The forwards that decide the delivery's status. Forwards to listeners count only if there are no others, so
    /// that a teammate's laptop cannot make a delivery that the app accepted look pending or failed.
    pub fn deciding_forwards(&self) -> impl Iterator<Item = &ForwardRow> {
        let has_push = self.forwards.iter().any(|forward| !forward.role.is_pull);
        self.forwards.iter().filter(move |forward| !(has_push && forward.role.is_pull))
    }

    /// Why it is captured: either it was never forwarded, or its forwards were all skipped.
    pub fn reason(&self) -> Option<Reason> {
        let skipped = self.deciding_forwards().filter(|_| self.row.status == Status::Captured);
        self.row.reason.or(skipped.filter_map(|forward| forward.reason).next())
    }

    /// Whether it would be refused or unresolved, had an operator not dismissed it.
    pub fn is_dismissed(&self) -> bool {
        let Self { row, forwards } = self;
        let was_refused =
            row.reason.is_some_and(Reason::is_refusal) && !row.is_refused && !row.is_recovered();
        was_refused || (!row.is_unresolved && forwards.iter().any(|it| it.reason == Some(Reason::Dismissed)))
    }

    pub fn has_pending_forward(&self) -> bool {
        self.forwards.iter().any(ForwardRow::is_pending)
    }
}
