//! Destinations as queues.
//!
//! A destination's lock is an advisory one and not its row's, so an arrival can update the row while a
//! forwarder holds the lock. Neither waits for the other for longer than a commit takes.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Sql;
use super::fronts::Floors;
use super::values::{Values, bytes_of, column, first_column, limit};
use crate::model::{DeliveryId, DestinationId, Time};
use crate::rules::schedule::{QueueDepths, QueueFronts};
use crate::store::Result;
use crate::store::backend::{
    BacklogChange, ConfigRows, QueueRows, Rows, SavedSchedule, StoredDestination, Turn,
};

/// Destinations share this many locks, since the server has room for only a few thousand.
const LOCKS: i64 = 512;

/// What a transaction knows of destinations, and has yet to write.
#[derive(Default)]
pub struct DestinationChanges {
    pub(super) locked: BTreeMap<DestinationId, Locked>,
    backlogs: BTreeMap<DestinationId, (BacklogChange, Time)>,
    schedules: BTreeMap<DestinationId, SavedSchedule>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Locked {
    /// The destination's `arrivals` column, read before its queues. If it differs at the commit, a forward has
    /// arrived meanwhile.
    arrivals: i64,
    pub floors: Floors,
}

fn locks_of(ids: &[DestinationId]) -> Vec<i32> {
    let mut locks = column(ids, |id| (id.0 % LOCKS) as i32);
    locks.sort();
    locks.dedup();
    locks
}

impl QueueRows for Sql<'_> {
    fn turns(&self, until: Time, count: usize) -> Result<Vec<Turn>> {
        self.write_destinations()?;
        let sql = "SELECT id, turn, (SELECT revision FROM endpoint WHERE id = endpoint_id) FROM (
                       SELECT id, endpoint_id, greatest(due_at, last_claim_at) AS turn FROM destination
                       WHERE has_work AND greatest(due_at, last_claim_at) <= $1 ORDER BY turn, id LIMIT $2) first";
        self.all(sql, &[&until, &limit(count)], |row| {
            Ok(Turn { destination: row.get()?, at: row.get()?, revision: row.get()? })
        })
    }

    fn oldest_due_at(&self, now: Time) -> Result<Option<Time>> {
        self.write_destinations()?;
        self.value("SELECT min(due_at) FROM destination WHERE has_work AND due_at <= $1", &[&now])
    }

    fn fronts(&self, depths: &[QueueDepths]) -> Result<Vec<QueueFronts>> {
        self.read_fronts(depths)
    }

    fn scheduled_in_future(&self, now: Time, written_after: Time) -> Result<Vec<DestinationId>> {
        self.write_destinations()?;
        let sql = "SELECT id FROM destination
                   WHERE has_work AND greatest(due_at, last_claim_at) > $1 AND greatest(scheduled_at, lowered_at) > $2";
        self.all(sql, &[&now, &written_after], first_column)
    }

    fn abandoned_destinations(&self) -> Result<Vec<DestinationId>> {
        self.write_destinations()?;
        self.all("SELECT id FROM destination WHERE deleted AND pending > 0", &[], first_column)
    }

    fn pull_destinations_with_backlog(&self) -> Result<Vec<DestinationId>> {
        self.write_destinations()?;
        self.all("SELECT id FROM destination WHERE pull AND pending > 0", &[], first_column)
    }

    fn busy_destinations(&self) -> Result<Vec<DestinationId>> {
        self.write_destinations()?;
        let sql = "SELECT id FROM destination WHERE (pending > 0 OR faults > 0) AND NOT pull AND NOT deleted
                   AND name IS NOT NULL";
        self.all(sql, &[], first_column)
    }

    fn has_open_destination(&self) -> Result<bool> {
        self.write_destinations()?;
        let sql = "SELECT true FROM destination WHERE open_at IS NOT NULL AND name IS NOT NULL AND NOT deleted LIMIT 1";
        Ok(self.value(sql, &[])? == Some(true))
    }

    fn lock_destinations(&self, ids: &[DestinationId]) -> Result<Vec<StoredDestination>> {
        self.lock_and_read(ids, || self.take_destination_locks(ids).map(|()| ids.to_vec()))
    }

    fn try_lock_destinations(&self, ids: &[DestinationId]) -> Result<Vec<StoredDestination>> {
        self.lock_and_read(ids, || {
            let sql = "SELECT lock FROM unnest($2::integer[]) lock WHERE pg_try_advisory_xact_lock($1, lock)";
            let taken: Vec<i32> =
                self.returning(sql, &[&self.database.server.schema(), &locks_of(ids)], |row| {
                    first_column(row)
                })?;
            Ok(ids.iter().copied().filter(|id| taken.contains(&locks_of(&[*id])[0])).collect())
        })
    }

    fn change_backlogs(&self, changes: &BTreeMap<DestinationId, BacklogChange>, now: Time) -> Result<()> {
        let backlogs = &mut self.destinations.borrow_mut().backlogs;
        for (id, change) in changes {
            let (sum, _) = backlogs.entry(*id).or_insert((BacklogChange::default(), now));
            sum.added += change.added;
            sum.ended += change.ended;
            sum.removed_from_one_off += change.removed_from_one_off;
        }
        Ok(())
    }

    fn save_schedules(&self, schedules: Vec<SavedSchedule>) -> Result<()> {
        self.destinations.borrow_mut().schedules.extend(schedules.into_iter().map(|saved| (saved.id, saved)));
        Ok(())
    }

    fn make_retries_due(
        &self,
        destination: DestinationId,
        after: DeliveryId,
        count: usize,
        now: Time,
    ) -> Result<Vec<DeliveryId>> {
        self.destinations.borrow_mut().locked.entry(destination).or_default().floors.retries = 0;
        self.returning(
            "WITH found AS MATERIALIZED (
                 SELECT ctid AS place, delivery_id FROM forward
                 WHERE destination_id = $1 AND attempts > 0 AND NOT leased AND next_attempt_at IS NOT NULL
                     AND delivery_id + 0 > $2
                 ORDER BY delivery_id + 0 LIMIT $3),
             hastened AS (
                 UPDATE forward SET next_attempt_at = $4
                 WHERE ctid = ANY(ARRAY(SELECT place FROM found)) AND next_attempt_at > $4)
             SELECT delivery_id FROM found",
            &[&destination, &after, &limit(count), &now],
            first_column,
        )
    }

    fn move_waits_back(&self, destination: DestinationId, by: Duration) -> Result<()> {
        self.destinations.borrow_mut().locked.entry(destination).or_default().floors = Floors::default();
        let values: Values<'_> = &[&(by.as_millis() as i64), &destination];
        self.execute(
            "UPDATE forward SET next_attempt_at = next_attempt_at - $1 WHERE destination_id = $2 AND leased",
            values,
        )?;
        self.execute(
            "UPDATE forward SET next_attempt_at = next_attempt_at - $1
             WHERE destination_id = $2 AND attempts > 0 AND NOT leased AND next_attempt_at IS NOT NULL",
            values,
        )
    }
}

impl Sql<'_> {
    pub(super) fn take_destination_locks(&self, ids: &[DestinationId]) -> Result<()> {
        let sql = "SELECT count(pg_advisory_xact_lock($1, lock)) FROM unnest($2::integer[]) lock";
        self.returning(sql, &[&self.database.server.schema(), &locks_of(ids)], |_| Ok(())).map(drop)
    }

    /// `lock` gives those that it has locked. They are read by later statements, whose snapshots have
    /// what the last holder committed.
    fn lock_and_read(
        &self,
        ids: &[DestinationId],
        lock: impl Fn() -> Result<Vec<DestinationId>>,
    ) -> Result<Vec<StoredDestination>> {
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        self.write_destinations()?;
        let queue_states = || {
            let sql = "SELECT id, arrivals, untried_from, leased_from, retries_from, retried_from
                       FROM destination WHERE id = ANY($1)";
            self.all(sql, &[&ids], |row| {
                let (id, arrivals) = (row.get::<DestinationId>()?, row.get()?);
                let floors = Floors {
                    untried: row.get()?,
                    leased: row.get()?,
                    retries: row.get()?,
                    retried: row.get()?,
                };
                Ok((id, Locked { arrivals, floors }))
            })
        };
        self.read_ahead(&|| lock().and(queue_states()).and(self.destinations(ids)).map(drop));
        let (locked, states, mut found) = (lock()?, queue_states()?, self.destinations(ids)?);
        self.destinations
            .borrow_mut()
            .locked
            .extend(states.into_iter().filter(|(id, _)| locked.contains(id)));
        found.retain(|destination| locked.contains(&destination.id));
        Ok(found)
    }

    pub(super) fn write_destinations(&self) -> Result<()> {
        let mut changes = self.destinations.borrow_mut();
        let (backlogs, schedules) =
            (std::mem::take(&mut changes.backlogs), std::mem::take(&mut changes.schedules));
        let mut ids: Vec<DestinationId> = backlogs.keys().chain(schedules.keys()).copied().collect();
        ids.sort();
        ids.dedup();
        let saved: Vec<SavedSchedule> = schedules.into_values().collect();
        let locked = column(&saved, |it| changes.locked.get(&it.id).copied().unwrap_or_default());
        drop(changes);
        // Two statements write them, so the rows are first locked in one order.
        if ids.len() > 1 {
            self.execute(
                "SELECT FROM destination WHERE id = ANY($1) ORDER BY id FOR NO KEY UPDATE",
                &[&ids],
            )?;
        }
        self.write_schedules(&saved, &locked)?;
        self.write_backlogs(&Vec::from_iter(backlogs))
    }

    /// If a forward has arrived since the queues were read, the due time must not be raised past it.
    fn write_schedules(&self, saved: &[SavedSchedule], locked: &[Locked]) -> Result<()> {
        self.execute_for(
            saved,
            "UPDATE destination SET
                 due_at = CASE WHEN destination.arrivals = new.arrivals OR new.open_at IS NULL THEN new.due_at
                               ELSE least(new.due_at, greatest(new.open_at, new.scheduled_at)) END,
                 open_at = new.open_at, faults = new.faults, next_probe_at = new.next_probe_at,
                 last_start = new.last_start, last_claim_at = new.last_claim_at, recent = new.recent,
                 scheduled_at = new.scheduled_at, lowered_at = 0, untried_from = new.untried_from,
                 leased_from = new.leased_from, retries_from = new.retries_from, retried_from = new.retried_from,
                 last_seen_at = new.last_seen_at, online_until = new.online_until, last_error = new.last_error
             FROM unnest($1::bigint[], $2::bigint[], $3::bigint[], $4::bigint[], $5::bigint[], $6::bigint[],
                         $7::bigint[], $8::bigint[], $9::bigint[], $10::bigint[], $11::bigint[], $12::bigint[],
                         $13::bigint[], $14::bigint[], $15::bigint[], $16::bigint[], $17::bytea[])
                 new (id, due_at, open_at, faults, next_probe_at, last_start, last_claim_at, recent, scheduled_at,
                      arrivals, untried_from, leased_from, retries_from, retried_from, last_seen_at, online_until,
                          last_error)
             WHERE destination.id = new.id",
            &[
                &column(saved, |it| it.id),
                &column(saved, |it| it.schedule.due_at),
                &column(saved, |it| it.schedule.open_at),
                &column(saved, |it| i64::from(it.progress.faults)),
                &column(saved, |it| it.progress.next_probe_at),
                &column(saved, |it| it.progress.last_start),
                &column(saved, |it| it.progress.last_claim_at),
                &column(saved, |it| it.progress.recent),
                &column(saved, |it| it.progress.scheduled_at),
                &column(locked, |it| it.arrivals),
                &column(locked, |it| it.floors.untried),
                &column(locked, |it| it.floors.leased),
                &column(locked, |it| it.floors.retries),
                &column(locked, |it| it.floors.retried),
                &column(saved, |it| it.progress.last_seen_at),
                &column(saved, |it| it.progress.online_until),
                &column(saved, |it| bytes_of(&it.last_error)),
            ],
        )
    }

    fn write_backlogs(&self, backlogs: &[(DestinationId, (BacklogChange, Time))]) -> Result<()> {
        // If the clock has gone back, open_at is by the old one, and a claim must look at once. Hosts' readings of the
        // server's clock differ slightly, so a step of under a second does not count here, unlike in SQLite.
        self.execute_for(
            backlogs,
            "UPDATE destination SET pending = pending + added - ended, arrivals = arrivals + added,
                 one_off_forwards = one_off_forwards + CASE WHEN name IS NULL THEN added - removed ELSE 0 END,
                 due_at = CASE WHEN added = 0 OR open_at IS NULL THEN due_at
                               WHEN scheduled_at > now + 1000 THEN least(due_at, now)
                               ELSE least(due_at, greatest(open_at, now)) END,
                 lowered_at = CASE WHEN added = 0 OR due_at <= now THEN lowered_at ELSE now END,
                 last_claim_at = CASE WHEN added = 0 THEN last_claim_at ELSE least(last_claim_at, now) END
             FROM unnest($1::bigint[], $2::bigint[], $3::bigint[], $4::bigint[], $5::bigint[])
                 change (id, added, ended, removed, now)
             WHERE destination.id = change.id",
            &[
                &column(backlogs, |(id, _)| id),
                &column(backlogs, |(_, (change, _))| change.added),
                &column(backlogs, |(_, (change, _))| change.ended),
                &column(backlogs, |(_, (change, _))| change.removed_from_one_off),
                &column(backlogs, |(_, (_, now))| now),
            ],
        )?;
        let emptied: Vec<DestinationId> = backlogs
            .iter()
            .filter(|(_, (change, _))| change.removed_from_one_off > 0)
            .map(|(id, _)| *id)
            .collect();
        let sql = "DELETE FROM destination WHERE id = ANY($1) AND name IS NULL AND one_off_forwards <= 0";
        self.execute_for(&emptied, sql, &[&emptied])
    }
}
