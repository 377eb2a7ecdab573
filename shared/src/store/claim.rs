//! Leases due forwards to a forwarder.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use super::changes::Notice;
use super::forwards::ForwardKey;
use super::queue::Queued;
use super::{Reader, Result, Route, Txn};
use crate::model::{DeliveryId, Destination, DestinationId, DestinationUrl, Status, Time};
use crate::outbound::{Outbound, Trust};

/// A delivery that takes its forwarder down each time must not do so for ever.
const MOST_LOST_IN_A_ROW: u32 = 3;
/// No more is claimed while a forwarder's attempts hold this much.
const MOST_BYTES_IN_FLIGHT: i64 = 64 << 20;

pub(super) const DUE_DESTINATIONS: &str =
    "SELECT id FROM destination WHERE due_at <= ? ORDER BY last_claim_at";
pub(super) const SOONEST_DESTINATIONS: &str =
    "SELECT id, due_at FROM destination WHERE due_at IS NOT NULL ORDER BY due_at";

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
    destination: Arc<Destination>,
    url: Arc<DestinationUrl>,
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

    /// The last slot, and as much memory again, are kept for a destination that has none in flight, so
    /// one that hangs never holds everything.
    fn admits(&self, destination: DestinationId) -> bool {
        let has_room = self.used + 1 < self.capacity && self.bytes < MOST_BYTES_IN_FLIGHT;
        has_room
            || (self.used < self.capacity
                && self.bytes < 2 * MOST_BYTES_IN_FLIGHT
                && self.held_by(destination) == 0)
    }
}

/// A due destination during one claim.
struct Lane {
    destination: Arc<Destination>,
    route: Arc<Route>,
    url: Arc<DestinationUrl>,
    shown_url: String,
    due: VecDeque<Queued>,
}

impl Reader<'_> {
    /// The request to send for a claim; `None` if its delivery has been deleted since.
    pub fn outbound(&self, claim: &Claim, now: Time) -> Result<Option<Outbound>> {
        let Claim { lease, destination, url, route, trust, .. } = claim;
        let Some(mut payload) = self.payload(lease.delivery)? else { return Ok(None) };
        let (endpoint, destination) = (&route.endpoint.settings, &destination.settings);
        let is_outdated = trust.renew_signature(&mut payload, url, endpoint, destination, now);
        let mut outbound = Outbound::new(payload, DestinationUrl::clone(url), lease.delivery, lease.attempt);
        outbound.is_outdated = is_outdated;
        trust.add_headers(&mut outbound.headers, endpoint, destination);
        Ok(Some(outbound))
    }

    /// When a claim into these slots could next take something.
    pub fn next_due(&self, slots: &Slots) -> Result<Option<Time>> {
        let soonest: Vec<(DestinationId, Time)> =
            self.first(slots.by_destination.len() + 1, SOONEST_DESTINATIONS, [], |row| row.try_into())?;
        Ok(soonest.into_iter().find(|(id, _)| slots.admits(*id)).map(|(_, due_at)| due_at))
    }
}

impl Txn<'_> {
    /// Fills free slots, each from the due destination with the fewest in flight, and among those
    /// the one that has waited longest for its turn. The caller takes the slots once this has committed.
    pub fn claim(&mut self, slots: &Slots, lease: Duration) -> Result<Vec<Claim>> {
        // What was settled in this transaction may have made more due.
        self.flush_ledger()?;
        let free = slots.capacity - slots.used;
        let ids: Vec<DestinationId> =
            self.first(free + slots.by_destination.len(), DUE_DESTINATIONS, [self.now], |row| row.get(0))?;
        let mut lanes = Vec::new();
        for id in ids.into_iter().filter(|id| slots.admits(*id)) {
            lanes.extend(self.lane(id, None, free)?);
        }
        self.fill(lanes, slots.clone(), lease)
    }

    /// Claims a pull destination's next forward, for a client that sends it to `url`.
    pub fn claim_pulled(
        &mut self,
        id: DestinationId,
        url: DestinationUrl,
        lease: Duration,
    ) -> Result<Option<Claim>> {
        let lane = self.lane(id, Some(url), 1)?;
        Ok(self.fill(Vec::from_iter(lane), Slots::new(1), lease)?.pop())
    }

    fn fill(&mut self, mut lanes: Vec<Lane>, mut slots: Slots, lease: Duration) -> Result<Vec<Claim>> {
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
        Ok(claims)
    }

    fn lane(&mut self, id: DestinationId, url: Option<DestinationUrl>, limit: usize) -> Result<Option<Lane>> {
        let Some(destination) = self.working_destination(id)?.cloned() else { return Ok(None) };
        let (Some(route), Some(url)) =
            (self.route(destination.endpoint)?, url.or(destination.settings.url.clone()))
        else {
            return Ok(None);
        };
        let due = self.due_forwards(&destination, limit, self.now)?.into();
        Ok(Some(Lane {
            destination: destination.into(),
            route,
            shown_url: url.to_string(),
            url: url.into(),
            due,
        }))
    }

    /// Takes the destination's turn, unless its rate allows no start now.
    fn take_turn(&mut self, id: DestinationId) -> Result<bool> {
        let now = self.now;
        let Some(Destination { settings, progress, .. }) = self.working_destination(id)? else {
            return Ok(false);
        };
        progress.last_claim_at = now;
        Ok(settings.max_per_second.is_none_or(|rate| progress.take_start(rate, now)))
    }

    fn lease_next(&mut self, lane: &mut Lane, duration: Duration) -> Result<Option<Claim>> {
        if !self.take_turn(lane.destination.id)? {
            lane.due.clear();
        }
        let Some(due) = lane.due.pop_front() else { return Ok(None) };
        let lease =
            Lease { delivery: due.delivery, destination: lane.destination.id, attempt: due.attempts + 1 };
        if due.is_leased {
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
            let (destination, url, route) = (lane.destination.clone(), lane.url.clone(), lane.route.clone());
            Ok(Claim {
                lease,
                until,
                size,
                destination,
                url,
                route,
                trust: Trust { verification, provider, signing },
            })
        })
    }
}
