//! Destinations as queues.
//!
//! A destination's lock is an advisory one and not its row's, so an arrival can update the row while a
//! forwarder holds the lock. Neither waits for the other for longer than a commit takes.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use hookshelf_base::Time;
use hookshelf_core::model::{DeliveryId, DestinationId};

use super::PostgresRows;
use super::fronts::Floors;
use crate::Result;
use crate::backend::Rows;
use crate::sql::{Table, Value, by_id, values};
use crate::tables::{BacklogChange, SavedSchedule, StoredDestination};

/// Destinations share this many locks, since the server has room for only a few thousand.
const LOCKS: i64 = 512;

/// What a transaction knows of destinations, and has yet to write.
#[derive(Default)]
pub(crate) struct DestinationChanges {
    pub(super) locked: BTreeMap<DestinationId, Locked>,
    backlogs: BTreeMap<DestinationId, (BacklogChange, Time)>,
    pub(super) schedules: BTreeMap<DestinationId, SavedSchedule>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Locked {
    /// The destination's `arrivals` column, read before its queues. If it differs at the commit, a forward has
    /// arrived meanwhile.
    arrivals: i64,
    pub floors: Floors,
}

impl DestinationChanges {
    pub(super) fn add_backlogs(&mut self, changes: &BTreeMap<DestinationId, BacklogChange>, now: Time) {
        for (id, change) in changes {
            let (sum, _) = self.backlogs.entry(*id).or_insert((BacklogChange::default(), now));
            sum.added += change.added;
            sum.ended += change.ended;
            sum.removed_from_one_off += change.removed_from_one_off;
        }
    }
}

impl PostgresRows<'_> {
    /// `lock` gives the locks that it has taken. The destinations are read by later statements, whose snapshots have
    /// what the last holder committed.
    pub(super) fn lock_and_read(
        &self,
        ids: &[DestinationId],
        lock: &'static str,
    ) -> Result<Vec<StoredDestination>> {
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        let (schema, locks) = (
            i64::from(self.database.server.schema()),
            BTreeSet::from_iter(ids.iter().map(|id| id.0 % LOCKS)),
        );
        let lock = || {
            self.returning::<i64>(
                Table::Destination,
                lock,
                values![schema, locks: Value::list(locks.iter().copied())],
            )
        };
        let queue_states = || {
            let sql = "SELECT id, arrivals, untried_from, leased_from, retries_from, retried_from FROM destination WHERE id = :id";
            self.found(Table::Destination, sql, by_id(ids), |row| {
                let (id, arrivals): (DestinationId, i64) = (row.get("id")?, row.get("arrivals")?);
                let floors = Floors {
                    untried: row.get("untried_from")?,
                    leased: row.get("leased_from")?,
                    retries: row.get("retries_from")?,
                    retried: row.get("retried_from")?,
                };
                Ok((id, Locked { arrivals, floors }))
            })
        };
        self.read_ahead(&|| lock().and(queue_states()).and(self.destinations(ids)).map(drop));
        let (taken, states, mut found) = (lock()?, queue_states()?, self.destinations(ids)?);
        let is_locked = |id: DestinationId| taken.contains(&(id.0 % LOCKS));
        self.destinations.borrow_mut().locked.extend(states.into_iter().filter(|(id, _)| is_locked(*id)));
        found.retain(|destination| is_locked(destination.id));
        Ok(found)
    }

    /// The rows are taken in order of id, so two transactions never deadlock.
    pub(super) fn write_destinations(&self) -> Result<()> {
        let mut changes = self.destinations.borrow_mut();
        let (backlogs, schedules) =
            (std::mem::take(&mut changes.backlogs), std::mem::take(&mut changes.schedules));
        drop(changes);
        for id in BTreeSet::from_iter(backlogs.keys().chain(schedules.keys())) {
            schedules.get(id).map_or(Ok(()), |saved| self.write_schedule(saved))?;
            backlogs.get(id).map_or(Ok(()), |(change, now)| self.write_backlog(*id, *change, *now))?;
        }
        Ok(())
    }

    /// If a forward has arrived since the queues were read, the due time must not be raised past it.
    fn write_schedule(&self, saved: &SavedSchedule) -> Result<()> {
        let sql = "UPDATE destination SET
                       due_at = CASE WHEN arrivals = :arrivals OR :open_at::bigint IS NULL THEN :due_at::bigint
                                     ELSE least(:due_at, greatest(:open_at, :scheduled_at)) END,
                       open_at = :open_at, faults = :faults, next_probe_at = :next_probe_at, last_start = :last_start,
                       last_claim_at = :last_claim_at, recent = :recent, scheduled_at = :scheduled_at, lowered_at = :lowered_at,
                       last_seen_at = :last_seen_at, online_until = :online_until, last_error = :last_error, lining = :lining,
                       untried_from = :untried, leased_from = :leased, retries_from = :retries, retried_from = :retried
                   WHERE id = :id";
        let Locked { arrivals, floors } =
            self.destinations.borrow().locked.get(&saved.id).copied().unwrap_or_default();
        let Floors { untried, leased, retries, retried } = floors;
        let values = saved.values().into_iter().chain(values![arrivals, untried, leased, retries, retried]);
        self.execute(Table::Destination, sql, values)
    }

    pub(super) fn hasten_retries(
        &self,
        destination: DestinationId,
        after: DeliveryId,
        limit: usize,
        now: Time,
    ) -> Result<Vec<DeliveryId>> {
        self.destinations.borrow_mut().locked.entry(destination).or_default().floors.retries = 0;
        let sql = "WITH found AS MATERIALIZED (
                       SELECT ctid, delivery_id FROM forward
                       WHERE destination_id = :destination AND attempts > 0 AND NOT leased AND next_attempt_at IS NOT NULL
                           AND delivery_id + 0 > :after
                       ORDER BY delivery_id + 0 LIMIT :limit),
                   hastened AS (
                       UPDATE forward SET next_attempt_at = :now
                       WHERE ctid = ANY(ARRAY(SELECT ctid FROM found)) AND next_attempt_at > :now)
                   SELECT delivery_id FROM found";
        self.returning(Table::Forward, sql, values![destination, after, limit, now])
    }

    pub(super) fn subtract_from_waits(&self, destination: DestinationId, by: Duration) -> Result<()> {
        self.destinations.borrow_mut().locked.entry(destination).or_default().floors = Floors::default();
        // One for each index.
        let statements = [
            "UPDATE forward SET next_attempt_at = next_attempt_at - :millis WHERE destination_id = :destination AND leased",
            "UPDATE forward SET next_attempt_at = next_attempt_at - :millis
             WHERE destination_id = :destination AND attempts > 0 AND NOT leased AND next_attempt_at IS NOT NULL",
        ];
        let values = values![destination, millis: by.as_millis() as i64];
        statements.into_iter().try_for_each(|sql| self.execute(Table::Forward, sql, values.clone()))
    }
}
