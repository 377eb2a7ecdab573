//! Reads the fronts of destinations' queues.
//!
//! Each forward that leaves a queue leaves a dead index entry at its front, until vacuum comes. A busy
//! destination would walk past hundreds of thousands with every claim, so its row says where each queue begins.

use hookshelf_core::model::{DeliveryId, ForwardKey};
use hookshelf_core::rules::rows::ForwardRow;
use hookshelf_core::rules::schedule::{QueueDepths, QueueFronts, QueuedForward};

use super::PostgresRows;
use crate::Result;
use crate::backend::Rows;
use crate::sql::{Row, Table, values};

/// For each queue, a key that none of its forwards is below. Only the holder of the lock changes them.
#[derive(Clone, Copy, Default)]
pub(super) struct Floors {
    /// This and `retried` are ids, and the other two are times.
    pub untried: i64,
    pub leased: i64,
    pub retries: i64,
    pub retried: i64,
}

/// The alias makes this SQL differ from that of `last_delivery_id`. Results that were read ahead are matched by their
/// SQL, and this one must not be used up by another caller.
const LAST_ARRIVAL: &str = "SELECT value AS last_arrival FROM counter WHERE name = 'delivery'";
/// A floor that is NULL stands for the stored one.
const FRONTS: &str = "SELECT queue, delivery_id, destination_id, next_attempt_at, leased, attempts
    FROM (SELECT * FROM destination WHERE id = :destination OFFSET 0) stored, LATERAL (
        (SELECT 0 AS queue, * FROM forward
         WHERE destination_id = :destination AND attempts = 0 AND next_attempt_at IS NOT NULL
             AND delivery_id + 0 >= coalesce(:untried_from, stored.untried_from)
         ORDER BY delivery_id + 0 LIMIT :untried)
        UNION ALL (SELECT 1, * FROM forward
         WHERE destination_id = :destination AND leased AND next_attempt_at >= coalesce(:leased_from, stored.leased_from)
         ORDER BY next_attempt_at, delivery_id + 0 LIMIT :leased)
        UNION ALL (SELECT 2, * FROM forward
         WHERE destination_id = :destination AND attempts > 0 AND NOT leased AND next_attempt_at IS NOT NULL
             AND next_attempt_at >= coalesce(:retries_from, stored.retries_from)
         ORDER BY next_attempt_at, delivery_id + 0 LIMIT :retries)
        UNION ALL (SELECT 2, * FROM forward
         WHERE destination_id = :destination AND attempts > 0 AND NOT leased AND next_attempt_at IS NOT NULL
             AND delivery_id + 0 >= coalesce(:retried_from, stored.retried_from)
         ORDER BY delivery_id + 0 LIMIT :retried)
    ) front";

fn queued_forward(row: &Row<'_>) -> Result<QueuedForward> {
    Ok(QueuedForward {
        key: ForwardKey { delivery: row.get("delivery_id")?, destination: row.get("destination_id")? },
        next_attempt_at: row.get("next_attempt_at")?,
        is_leased: row.get("leased")?,
        attempts: row.get("attempts")?,
    })
}

impl Floors {
    /// Lowers the floors of the queue that this forward is now in, so that a scan finds it.
    fn lower_for(&mut self, forward: &ForwardRow) {
        let (id, Some(due_at)) = (forward.key.delivery.0, forward.next_attempt_at) else { return };
        if forward.is_leased {
            self.leased = self.leased.min(due_at.0);
        } else if forward.attempts == 0 {
            self.untried = self.untried.min(id);
        } else {
            (self.retries, self.retried) = (self.retries.min(due_at.0), self.retried.min(id));
        }
    }

    /// Raises each floor to the first forward that was just read from its queue. The floor of the untried queue stays
    /// at or below the id after `last_arrival`, so that later arrivals are found.
    fn raise_to(&mut self, fronts: &QueueFronts, depths: &QueueDepths, last_arrival: DeliveryId) {
        let first_time = |queue: &[QueuedForward]| queue.first().map_or(i64::MAX, |it| it.next_attempt_at.0);
        let first_id = |queue: &[QueuedForward]| queue.first().map_or(i64::MAX, |it| it.key.delivery.0);
        if depths.untried > 0 {
            self.untried = first_id(&fronts.untried).min(last_arrival.next().0);
        }
        if depths.leased > 0 {
            self.leased = first_time(&fronts.leased);
        }
        if depths.retries > 0 && (depths.retries_by_arrival || fronts.retries.is_empty()) {
            self.retried = first_id(&fronts.retries);
        }
        if depths.retries > 0 && (!depths.retries_by_arrival || fronts.retries.is_empty()) {
            self.retries = first_time(&fronts.retries);
        }
    }
}

impl PostgresRows<'_> {
    pub(super) fn read_fronts(&self, depths: &[QueueDepths]) -> Result<Vec<QueueFronts>> {
        let locked_floors = |it: &QueueDepths| {
            self.destinations.borrow().locked.get(&it.destination).map(|locked| locked.floors)
        };
        let floors = Vec::from_iter(depths.iter().map(locked_floors));
        let read = || {
            // Read this before the queues, so that any arrival which they do not show has a higher id.
            let last_arrival = if floors.iter().any(Option::is_some) {
                self.value(Table::Counter, LAST_ARRIVAL, [])?
            } else {
                None
            };
            let sets = depths.iter().zip(&floors).map(|(it, floors)| {
                values![
                    destination: it.destination,
                    untried: it.untried,
                    leased: it.leased,
                    retries: if it.retries_by_arrival { 0 } else { it.retries },
                    retried: if it.retries_by_arrival { it.retries } else { 0 },
                    untried_from: floors.map(|floors| floors.untried),
                    leased_from: floors.map(|floors| floors.leased),
                    retries_from: floors.map(|floors| floors.retries),
                    retried_from: floors.map(|floors| floors.retried)
                ]
            });
            let found = self.each(Table::Forward, FRONTS, sets, |row| {
                Ok((row.get::<i64>("queue")?, queued_forward(row)?))
            });
            Ok((last_arrival.unwrap_or_default(), found?))
        };
        self.read_ahead(&|| read().map(drop));
        let (last_arrival, found) = read()?;
        let all = found.iter().map(|forwards| {
            let queue = |wanted: i64| {
                forwards.iter().filter(|(queue, _)| *queue == wanted).map(|(_, it)| *it).collect()
            };
            QueueFronts { untried: queue(0), leased: queue(1), retries: queue(2), ..QueueFronts::default() }
        });
        let all: Vec<QueueFronts> = all.collect();
        for (fronts, depths) in all.iter().zip(depths).filter(|_| !self.pipeline.is_reading_ahead()) {
            if let Some(locked) = self.destinations.borrow_mut().locked.get_mut(&depths.destination) {
                locked.floors.raise_to(fronts, depths, last_arrival);
            }
        }
        Ok(all)
    }

    /// A forward can enter a queue only under its destination's lock, or as an arrival.
    pub(super) fn lower_floors(&self, changed: &[ForwardRow]) {
        let locked = &mut self.destinations.borrow_mut().locked;
        for forward in changed {
            locked.entry(forward.key.destination).and_modify(|locked| locked.floors.lower_for(forward));
        }
    }
}
