//! Destinations as queues.

use hookshelf_base::Time;
use hookshelf_core::model::{Activity, DestinationId};
use hookshelf_core::rules::schedule::{SMALLEST_CLOCK_STEP, Schedule};

use crate::Result;
use crate::backend::Rows;
use crate::sql::{Dialects, Named, Table, values};

/// A destination's place in the line for a forwarder.
#[derive(Clone, Copy)]
pub(crate) struct DueDestination {
    pub destination: DestinationId,
    /// When it is due or was last claimed from, whichever is later. So an old backlog does not keep
    /// its destination at the front.
    pub at: Time,
    /// The revision of the destination's endpoint.
    pub revision: i64,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct BacklogChange {
    /// New forwards. They lower the destination's `due_at` to its `open_at`, or to now if that is later.
    pub added: i64,
    /// Pending forwards that have ended or were removed.
    pub ended: i64,
    /// Forwards that were removed. A one-off destination goes with its last.
    pub removed_from_one_off: i64,
}

/// What the holder of a destination's lock writes.
#[derive(Clone)]
pub(crate) struct SavedSchedule {
    pub id: DestinationId,
    pub activity: Activity,
    pub last_error: Option<String>,
    pub schedule: Schedule,
}

impl SavedSchedule {
    pub(crate) fn values(&self) -> [Named<'_>; 14] {
        let Self { id, activity, last_error, schedule } = self;
        values![
            id: *id,
            due_at: schedule.due_at,
            open_at: schedule.open_at,
            faults: activity.faults,
            next_probe_at: activity.next_probe_at,
            last_start: activity.last_start,
            last_claim_at: activity.last_claim_at,
            recent: activity.recent,
            scheduled_at: activity.scheduled_at,
            last_seen_at: activity.last_seen_at,
            online_until: activity.online_until,
            lining: activity.lining,
            lowered_at: Time(0),
            last_error
        ]
    }
}

pub(crate) const DUE_DESTINATIONS: Dialects = Dialects {
    sqlite: "SELECT destination.id, max(due_at, last_claim_at) AS at, revision
             FROM destination INDEXED BY destination_turn CROSS JOIN endpoint ON endpoint.id = endpoint_id
             WHERE due_at IS NOT NULL AND max(due_at, last_claim_at) <= :until
             ORDER BY max(due_at, last_claim_at) LIMIT :limit",
    postgres: "SELECT id, at, (SELECT revision FROM endpoint WHERE id = endpoint_id) FROM (
                   SELECT id, endpoint_id, greatest(due_at, last_claim_at) AS at FROM destination
                   WHERE has_work AND greatest(due_at, last_claim_at) <= :until ORDER BY at, id LIMIT :limit) first",
};

impl dyn Rows + '_ {
    /// The first `limit` of those whose turn comes by `until`.
    pub(crate) fn due_destinations(&self, until: Time, limit: usize) -> Result<Vec<DueDestination>> {
        self.all(Table::Destination, DUE_DESTINATIONS, values![until, limit], |row| {
            Ok(DueDestination {
                destination: row.get("id")?,
                at: row.get("at")?,
                revision: row.get("revision")?,
            })
        })
    }

    pub(crate) fn oldest_due_at(&self, now: Time) -> Result<Option<Time>> {
        let sql = Dialects {
            sqlite: "SELECT min(due_at) FROM destination INDEXED BY destination_turn WHERE due_at <= :now",
            postgres: "SELECT min(due_at) FROM destination WHERE has_work AND due_at <= :now",
        };
        self.value(Table::Destination, sql, values![now])
    }

    /// The destinations whose turn is after `now` and was written after `written_after`. With a `written_after` in
    /// the future, these are the ones that were scheduled before the clock went back.
    pub(crate) fn scheduled_in_future(&self, now: Time, written_after: Time) -> Result<Vec<DestinationId>> {
        let sql = Dialects {
            sqlite: "SELECT id FROM destination INDEXED BY destination_turn
                     WHERE due_at IS NOT NULL AND max(due_at, last_claim_at) > :now AND max(scheduled_at, lowered_at) > :written_after",
            postgres: "SELECT id FROM destination
                       WHERE has_work AND greatest(due_at, last_claim_at) > :now AND greatest(scheduled_at, lowered_at) > :written_after",
        };
        self.column(Table::Destination, sql, values![now, written_after])
    }

    /// Deleted destinations that still have pending forwards.
    pub(crate) fn abandoned_destinations(&self) -> Result<Vec<DestinationId>> {
        self.column(Table::Destination, "SELECT id FROM destination WHERE deleted AND pending > 0", [])
    }

    pub(crate) fn pull_destinations_with_backlog(&self) -> Result<Vec<DestinationId>> {
        self.column(Table::Destination, "SELECT id FROM destination WHERE pull AND pending > 0", [])
    }

    /// The named push destinations that are not deleted, and have pending forwards or faults.
    pub(crate) fn busy_destinations(&self) -> Result<Vec<DestinationId>> {
        let sql = "SELECT id FROM destination WHERE (pending > 0 OR faults > 0) AND NOT pull AND NOT deleted AND name IS NOT NULL";
        self.column(Table::Destination, sql, [])
    }

    /// Whether there is a named push destination that is neither deleted nor paused.
    pub(crate) fn has_open_destination(&self) -> Result<bool> {
        let sql = "SELECT true FROM destination WHERE open_at IS NOT NULL AND name IS NOT NULL AND NOT deleted LIMIT 1";
        Ok(self.value(Table::Destination, sql, [])? == Some(true))
    }

    /// It needs no lock on the destination, because it only adds to its counts and only ever lowers `due_at`.
    pub(crate) fn write_backlog(&self, id: DestinationId, change: BacklogChange, now: Time) -> Result<()> {
        macro_rules! count {
            ($more:literal) => {
                concat!(
                    "UPDATE destination SET pending = pending + :added - :ended,
                         one_off_forwards = CASE WHEN name IS NULL THEN one_off_forwards + :added - :removed ELSE 0 END",
                    $more,
                    " WHERE id = :id"
                )
            };
        }
        let BacklogChange { added, ended, removed_from_one_off: removed } = change;
        let sql = Dialects { sqlite: count!(""), postgres: count!(", arrivals = arrivals + :added") };
        self.execute(Table::Destination, sql, values![id, added, ended, removed])?;
        if added > 0 {
            // If the clock has gone back, `open_at` is by the old one, and a claim must look at once.
            let sql = "UPDATE destination SET due_at = CASE WHEN scheduled_at > :future THEN :now ELSE greatest(open_at, :now) END,
                           lowered_at = :now, last_claim_at = least(last_claim_at, :now)
                       WHERE id = :id AND open_at IS NOT NULL
                           AND (due_at IS NULL OR (due_at > :now AND (due_at > open_at OR scheduled_at > :future)))";
            self.execute(Table::Destination, sql, values![id, now, future: now + SMALLEST_CLOCK_STEP])?;
        }
        if removed > 0 {
            let sql = "DELETE FROM destination WHERE id = :id AND name IS NULL AND one_off_forwards <= 0";
            self.execute(Table::Destination, sql, values![id])?;
        }
        Ok(())
    }
}
