//! Leases due forwards to a forwarder.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use super::changes::Notice;
use super::endpoints::Route;
use super::forwards::ForwardKey;
use super::{Reader, Result, Txn};
use crate::model::{DeliveryId, Destination, DestinationId, Status, Time};
use crate::outbound::{Outbound, Trust};

/// A delivery that takes its forwarder down each time must not do so for ever.
const MOST_LOST_IN_A_ROW: u32 = 3;
/// No more is claimed while a forwarder's attempts hold this much.
const MOST_BYTES_IN_FLIGHT: i64 = 64 << 20;

/// The right to make one attempt, and to settle it as long as no newer one exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lease {
    pub delivery: DeliveryId,
    pub destination: DestinationId,
    pub attempt: u32,
}

impl Lease {
    pub(super) fn forward(&self) -> ForwardKey {
        ForwardKey { delivery: self.delivery, destination: self.destination }
    }
}

#[derive(Clone, Debug)]
pub struct Claim {
    pub lease: Lease,
    pub until: Time,
    /// The body's length.
    pub size: i64,
    pub destination: Arc<Destination>,
    route: Arc<Route>,
    trust: Trust,
}

/// What one forwarder has in flight.
#[derive(Clone, Debug)]
pub struct Slots {
    capacity: usize,
    used: usize,
    bytes: i64,
    by_destination: HashMap<DestinationId, usize>,
}

impl Slots {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, used: 0, bytes: 0, by_destination: HashMap::new() }
    }

    pub fn used(&self) -> usize {
        self.used
    }

    pub fn take(&mut self, claim: &Claim) {
        self.used += 1;
        self.bytes += claim.size;
        *self.by_destination.entry(claim.lease.destination).or_default() += 1;
    }

    pub fn release(&mut self, claim: &Claim) {
        self.used -= 1;
        self.bytes -= claim.size;
        self.by_destination.retain(|id, held| {
            *held -= usize::from(*id == claim.lease.destination);
            *held > 0
        });
    }

    fn held_by(&self, destination: DestinationId) -> usize {
        self.by_destination.get(&destination).copied().unwrap_or(0)
    }

    /// The last slot is kept for a destination that has none, so those that hang never hold them all.
    fn admits(&self, destination: DestinationId) -> bool {
        let has_room = self.used + 1 < self.capacity && self.bytes < MOST_BYTES_IN_FLIGHT;
        has_room || (self.used < self.capacity && self.held_by(destination) == 0)
    }
}

/// A forward whose time has come.
struct Due {
    delivery: DeliveryId,
    attempts: u32,
    /// Counts the attempt whose lease has just run out, if there is one.
    lost_in_a_row: u32,
    lease_expired: bool,
}

/// A due destination during one claim.
struct Lane {
    destination: Arc<Destination>,
    route: Arc<Route>,
    shown_url: String,
    due: VecDeque<Due>,
}

impl Reader<'_> {
    /// The request to send for a claim; `None` if its delivery has been deleted since.
    pub fn outbound(&self, claim: &Claim, now: Time) -> Result<Option<Outbound>> {
        let Claim { lease, destination, route, trust, .. } = claim;
        let Some(payload) = self.payload(lease.delivery)? else { return Ok(None) };
        let mut outbound =
            Outbound::new(payload, destination.settings.url.clone(), lease.delivery, lease.attempt);
        outbound.vouch(trust, &route.endpoint.settings, &destination.settings, now);
        Ok(Some(outbound))
    }

    /// When a claim into these slots could next take something.
    pub fn next_due(&self, slots: &Slots) -> Result<Option<Time>> {
        let soonest: Vec<(DestinationId, Time)> = self.first(
            slots.by_destination.len() + 1,
            "SELECT id, due_at FROM destination WHERE due_at IS NOT NULL ORDER BY due_at",
            [],
            |row| row.try_into(),
        )?;
        Ok(soonest.into_iter().find(|(id, _)| slots.admits(*id)).map(|(_, due_at)| due_at))
    }

    /// When a claim could next take one of this destination's forwards.
    pub(super) fn due_at(&self, destination: &Destination) -> Result<Option<Time>> {
        if destination.deleted {
            return Ok(None);
        }
        let soonest = |leased: bool| {
            self.value::<Time>(
                "SELECT min(next_attempt_at) FROM forward
                 WHERE destination_id = ? AND leased = ? AND next_attempt_at IS NOT NULL",
                (destination.id, leased),
            )
        };
        Ok(soonest(false)?.into_iter().chain(soonest(true)?).min())
    }
}

impl Txn<'_> {
    /// Fills free slots, each from the due destination with the fewest in flight, and among those
    /// the one that has waited longest for its turn. The caller takes the slots once this has committed.
    pub fn claim(&mut self, slots: &Slots, lease: Duration) -> Result<Vec<Claim>> {
        // What was settled in this transaction may have made more due.
        self.flush_ledger()?;
        let mut slots = slots.clone();
        let mut lanes = self.due_lanes(&slots)?;
        let mut claims = Vec::new();
        while let Some(lane) = lanes
            .iter_mut()
            .filter(|lane| !lane.due.is_empty() && slots.admits(lane.destination.id))
            .min_by_key(|lane| slots.held_by(lane.destination.id))
        {
            if let Some(claim) = self.lease_next(lane, lease)? {
                slots.take(&claim);
                claims.push(claim);
            }
        }
        let mut served: Vec<DestinationId> = claims.iter().map(|claim| claim.lease.destination).collect();
        served.sort();
        served.dedup();
        for id in served {
            self.run("UPDATE destination SET last_claim_at = ? WHERE id = ?", (self.now, id))?;
        }
        Ok(claims)
    }

    fn due_lanes(&mut self, slots: &Slots) -> Result<Vec<Lane>> {
        let free = slots.capacity - slots.used;
        let ids: Vec<DestinationId> = self.first(
            free + slots.by_destination.len(),
            "SELECT id FROM destination WHERE due_at <= ? ORDER BY last_claim_at",
            [self.now],
            |row| row.get(0),
        )?;
        let mut lanes = Vec::new();
        for id in ids.into_iter().filter(|id| slots.admits(*id)) {
            let Some(destination) = self.any_destination(id)? else { continue };
            let Some(route) = self.route(destination.endpoint)? else { continue };
            self.ledger.touch(id, 0);
            let mut due = self.due_forwards(id, true, free)?;
            due.extend(self.due_forwards(id, false, free - due.len())?);
            let shown_url = destination.settings.url.to_string();
            lanes.push(Lane { destination: destination.into(), route, shown_url, due: due.into() });
        }
        Ok(lanes)
    }

    fn due_forwards(&self, destination: DestinationId, leased: bool, limit: usize) -> Result<Vec<Due>> {
        self.first(
            limit,
            "SELECT delivery_id, attempts, lost_in_a_row + leased, leased FROM forward
             WHERE destination_id = ? AND leased = ? AND next_attempt_at <= ? ORDER BY next_attempt_at, delivery_id",
            (destination, leased, self.now),
            |row| {
                let (delivery, attempts, lost_in_a_row, lease_expired) = row.try_into()?;
                Ok(Due { delivery, attempts, lost_in_a_row, lease_expired })
            },
        )
    }

    fn lease_next(&mut self, lane: &mut Lane, duration: Duration) -> Result<Option<Claim>> {
        let Some(due) = lane.due.pop_front() else { return Ok(None) };
        let lease =
            Lease { delivery: due.delivery, destination: lane.destination.id, attempt: due.attempts + 1 };
        if due.lease_expired {
            self.mark_lost(lease.forward(), due.attempts)?;
            if due.lost_in_a_row >= MOST_LOST_IN_A_ROW {
                self.finish_forward(lease.forward(), Status::Dead)?;
                return Ok(None);
            }
        }
        let until = self.now + duration;
        self.run(
            "UPDATE forward SET leased = 1, next_attempt_at = ?, attempts = ?, lost_in_a_row = ?
             WHERE delivery_id = ? AND destination_id = ?",
            (until, lease.attempt, due.lost_in_a_row, lease.delivery, lease.destination),
        )?;
        self.open_attempt(lease.forward(), lease.attempt, &lane.shown_url, None)?;
        self.ledger.notices.insert(Notice::Delivery(lane.destination.endpoint, lease.delivery));
        let sql = "SELECT size, verification, provider, signing FROM delivery WHERE id = ?";
        self.one(sql, [lease.delivery], |row| {
            let (size, verification, provider, signing) = row.try_into()?;
            let (destination, route) = (lane.destination.clone(), lane.route.clone());
            Ok(Claim {
                lease,
                until,
                size,
                destination,
                route,
                trust: Trust { verification, provider, signing },
            })
        })
    }
}
