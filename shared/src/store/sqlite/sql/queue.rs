//! Destinations as queues. Each of a destination's three queues has an index, whose front alone is read.

use std::collections::BTreeMap;
use std::time::Duration;

use rusqlite::Row;

use super::damage::Part;
use super::{Sql, first_column};
use crate::model::{DeliveryId, DestinationId, ForwardKey, Time};
use crate::rules::schedule::{QueueDepths, QueueFronts, QueuedForward};
use crate::store::Result;
use crate::store::backend::{BacklogChange, ConfigRows, QueueRows, SavedSchedule, StoredDestination, Turn};

/// It selects only what the index holds, so a damaged page of the table holds up no forward behind it.
macro_rules! queue {
    ($index:literal, $rest:literal) => {
        concat!(
            "SELECT delivery_id, next_attempt_at, attempts FROM forward INDEXED BY ",
            $index,
            " WHERE destination_id = ? AND next_attempt_at IS NOT NULL AND ",
            $rest
        )
    };
}

pub const UNTRIED: &str = queue!("forward_untried", "attempts = 0 ORDER BY delivery_id");
pub const LEASED: &str = queue!("forward_due", "attempts > 0 AND leased = 1 ORDER BY next_attempt_at");
pub const RETRIES_BY_TIME: &str =
    queue!("forward_due", "attempts > 0 AND leased = 0 ORDER BY next_attempt_at");
pub const RETRIES_BY_ARRIVAL: &str =
    queue!("forward_retried", "attempts > 0 AND leased = 0 ORDER BY delivery_id");
pub const TURNS: &str = "SELECT destination.id, max(due_at, last_claim_at), revision
    FROM destination INDEXED BY destination_turn CROSS JOIN endpoint ON endpoint.id = endpoint_id
    WHERE due_at IS NOT NULL AND max(due_at, last_claim_at) <= ? ORDER BY max(due_at, last_claim_at)";

impl QueueRows for Sql<'_> {
    fn turns(&self, until: Time, limit: usize) -> Result<Vec<Turn>> {
        self.prepare(TURNS)?.first(limit, [until], |row| {
            let (destination, at, revision) = row.try_into()?;
            Ok(Turn { destination, at, revision })
        })
    }

    fn oldest_due_at(&self, now: Time) -> Result<Option<Time>> {
        self.value("SELECT min(due_at) FROM destination INDEXED BY destination_turn WHERE due_at <= ?", [now])
    }

    fn fronts(&self, depths: &[QueueDepths]) -> Result<Vec<QueueFronts>> {
        let fronts =
            |&QueueDepths { destination, untried, leased, retries, retries_by_arrival }: &QueueDepths| {
                let retry_order = if retries_by_arrival { RETRIES_BY_ARRIVAL } else { RETRIES_BY_TIME };
                Ok(QueueFronts {
                    untried: self.front(UNTRIED, destination, untried)?,
                    leased: self.front(LEASED, destination, leased)?,
                    retries: self.front(retry_order, destination, retries)?,
                })
            };
        depths.iter().map(fronts).collect()
    }

    fn scheduled_in_future(&self, now: Time, written_after: Time) -> Result<Vec<DestinationId>> {
        self.all(
            "SELECT id FROM destination INDEXED BY destination_turn
             WHERE due_at IS NOT NULL AND max(due_at, last_claim_at) > ? AND max(scheduled_at, lowered_at) > ?",
            (now, written_after),
            first_column,
        )
    }

    fn abandoned_destinations(&self) -> Result<Vec<DestinationId>> {
        self.all("SELECT id FROM destination WHERE deleted AND pending > 0", [], first_column)
    }

    fn pull_destinations_with_backlog(&self) -> Result<Vec<DestinationId>> {
        self.all("SELECT id FROM destination WHERE pull AND pending > 0", [], first_column)
    }

    fn busy_destinations(&self) -> Result<Vec<DestinationId>> {
        let sql = "SELECT id FROM destination WHERE (pending > 0 OR faults > 0) AND NOT pull AND NOT deleted
                   AND name IS NOT NULL";
        self.all(sql, [], first_column)
    }

    fn has_open_destination(&self) -> Result<bool> {
        let sql = "SELECT EXISTS (SELECT 1 FROM destination WHERE open_at IS NOT NULL AND name IS NOT NULL)";
        Ok(self.value(sql, [])? == Some(true))
    }

    fn lock_destinations(&self, ids: &[DestinationId]) -> Result<Vec<StoredDestination>> {
        self.destinations(ids)
    }

    fn try_lock_destinations(&self, ids: &[DestinationId]) -> Result<Vec<StoredDestination>> {
        self.destinations(ids)
    }

    fn change_backlogs(&self, changes: &BTreeMap<DestinationId, BacklogChange>, now: Time) -> Result<()> {
        let sql = "UPDATE destination SET pending = pending + ?2 - ?3,
                       one_off_forwards = one_off_forwards + iif(name IS NULL, ?2 - ?4, 0)
                   WHERE id = ?1";
        self.each(sql, changes, |update, (id, change)| {
            update.run((id, change.added, change.ended, change.removed_from_one_off))
        })?;
        // If the clock has gone back, open_at is by the old one, and a claim must look at once.
        let sql =
            "UPDATE destination SET due_at = iif(scheduled_at > ?2, ?2, max(open_at, ?2)), lowered_at = ?2,
                       last_claim_at = min(last_claim_at, ?2)
                   WHERE id = ?1 AND open_at IS NOT NULL
                     AND (due_at IS NULL OR due_at > iif(scheduled_at > ?2, ?2, max(open_at, ?2)))";
        self.each(sql, changes.iter().filter(|(_, it)| it.added > 0), |update, (id, _)| {
            update.run((id, now))
        })?;
        let sql = "DELETE FROM destination WHERE id = ? AND name IS NULL AND one_off_forwards <= 0";
        let emptied = changes.iter().filter(|(_, change)| change.removed_from_one_off > 0);
        self.each(sql, emptied, |delete, (id, _)| delete.run([id])).map(drop)
    }

    fn save_schedules(&self, schedules: Vec<SavedSchedule>) -> Result<()> {
        let sql =
            "UPDATE destination SET due_at = ?, open_at = ?, faults = ?, next_probe_at = ?, last_start = ?,
                       last_claim_at = ?, recent = ?, scheduled_at = ?, lowered_at = 0, last_seen_at = ?,
                       online_until = ?, last_error = ?
                   WHERE id = ?";
        let saved =
            self.each(sql, schedules, |update, SavedSchedule { id, progress, last_error, schedule }| {
                update.run((
                    schedule.due_at,
                    schedule.open_at,
                    progress.faults,
                    progress.next_probe_at,
                    progress.last_start,
                    progress.last_claim_at,
                    progress.recent,
                    progress.scheduled_at,
                    progress.last_seen_at,
                    progress.online_until,
                    last_error,
                    id,
                ))
            });
        saved.map(drop)
    }

    fn make_retries_due(
        &self,
        destination: DestinationId,
        after: DeliveryId,
        limit: usize,
        now: Time,
    ) -> Result<Vec<DeliveryId>> {
        let sql =
            queue!("forward_retried", "attempts > 0 AND leased = 0 AND delivery_id > ? ORDER BY delivery_id");
        let ids: Vec<DeliveryId> = self.prepare(sql)?.first(limit, (destination, after), first_column)?;
        let sql = "UPDATE forward SET next_attempt_at = ?1
                   WHERE delivery_id = ?2 AND destination_id = ?3 AND next_attempt_at > ?1";
        self.each(sql, &ids, |update, id| {
            self.write_part(Part::Forwards(*id), || update.run((now, id, destination)))
        })?;
        Ok(ids)
    }

    fn move_waits_back(&self, destination: DestinationId, by: Duration) -> Result<()> {
        let sql = "UPDATE forward INDEXED BY forward_due SET next_attempt_at = next_attempt_at - ?
                   WHERE destination_id = ? AND attempts > 0 AND next_attempt_at IS NOT NULL";
        self.write_part(Part::Queue(destination), || self.run(sql, (by.as_millis() as i64, destination)))
    }
}

impl Sql<'_> {
    /// Leaves out the forwards that are known to be damaged. A claim finds that out when it reads their rows.
    fn front(&self, queue: &str, destination: DestinationId, limit: usize) -> Result<Vec<QueuedForward>> {
        if limit == 0 {
            return Ok(Vec::new());
        }
        let is_leased = queue == LEASED;
        let queued = |row: &Row<'_>| {
            let (delivery, next_attempt_at, attempts) = row.try_into()?;
            Ok(QueuedForward {
                key: ForwardKey { delivery, destination },
                next_attempt_at,
                is_leased,
                attempts,
            })
        };
        let is_damaged = |QueuedForward { key, .. }: &QueuedForward| {
            let damage = &self.shared.damage;
            damage.has(Part::Delivery(key.delivery)) || damage.has(Part::Forwards(key.delivery))
        };
        self.read_part(Part::Queue(destination), || {
            let mut select = self.prepare(queue)?;
            let front = select.0.query_map([destination], queued)?;
            Ok(front.filter(|it| !it.as_ref().is_ok_and(is_damaged)).take(limit).collect::<Result<_, _>>()?)
        })
    }
}
