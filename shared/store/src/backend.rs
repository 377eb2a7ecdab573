//! What a database must provide: a way to run statements, and the few row operations that it does in a way of its own.
//!
//! A transaction takes its locks in this order, and holds them until it ends:
//!
//! 1. arrivals ([`Rows::lock_arrivals`]), to take ids, remove deliveries or change configuration;
//! 2. destinations, by id ([`Rows::lock_destinations`]), to claim or settle;
//! 3. deliveries, by id ([`Rows::lock_deliveries`]), to change their forwards.
//!
//! What it then reads under a lock is what the last holder committed. In SQLite a write transaction
//! holds one lock that covers all three.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use hookshelf_base::Time;
use hookshelf_core::model::{DeliveryId, DestinationId, EndpointKey};
use hookshelf_core::rules::alerts::DiskSpace;
use hookshelf_core::rules::schedule::{QueueDepths, QueueFronts};
use hookshelf_core::rules::select::Subset;

use super::sql::{Statement, ValueSets, Visit};
use super::tables::{
    BacklogChange, CountChanges, DeliveryChanges, EventKey, Notice, Notices, Order, SavedSchedule,
    StoredDestination, Walk,
};
use super::{DatabaseKind, Durability, Result, StoreError};

/// One snapshot or one transaction. `sql` and `tables` add the rest of its methods.
pub(crate) trait Rows {
    fn kind(&self) -> DatabaseKind;

    /// Runs the statement for each set of values. Gives the indexes of the sets whose rows are damaged.
    fn run(&self, statement: Statement, sets: &ValueSets<'_>, visit: Visit<'_>) -> Result<Vec<usize>>;

    /// Takes the arrival lock, and returns the greatest delivery id given out so far. Only the lock's holder gives out
    /// ids, so they rise in the order of commits.
    fn lock_arrivals(&self) -> Result<DeliveryId>;
    fn lock_destinations(&self, ids: &[DestinationId]) -> Result<Vec<StoredDestination>>;
    /// Like [`Self::lock_destinations`], but it skips destinations that another transaction holds, and never waits.
    fn try_lock_destinations(&self, ids: &[DestinationId]) -> Result<Vec<StoredDestination>>;
    fn lock_deliveries(&self, ids: &[DeliveryId]) -> Result<()>;

    /// Lets it keep its own indexes in step.
    fn before_writing(&self, changes: &DeliveryChanges<'_>) -> Result<()>;
    /// Every transaction changes the same few rows through these three, so a database may put that off until the commit.
    fn add_counts(&self, changes: CountChanges) -> Result<()>;
    fn change_backlogs(&self, changes: &BTreeMap<DestinationId, BacklogChange>, now: Time) -> Result<()>;
    fn save_schedules(&self, schedules: Vec<SavedSchedule>) -> Result<()>;

    fn queue_fronts(&self, depths: &[QueueDepths]) -> Result<Vec<QueueFronts>>;
    /// Moves the ends of a locked destination's leases and the times of its retries earlier.
    fn move_waits_back(&self, destination: DestinationId, by: Duration) -> Result<()>;
    /// Makes a locked destination's first `limit` retries of deliveries after this one due by `now`, and gives those
    /// deliveries.
    fn make_retries_due(
        &self,
        destination: DestinationId,
        after: DeliveryId,
        limit: usize,
        now: Time,
    ) -> Result<Vec<DeliveryId>>;

    /// For each event, the newest `limit` deliveries that own it, newest first.
    fn owners(&self, events: &[EventKey<'_>], limit: usize) -> Result<Vec<Vec<DeliveryId>>>;
    /// For each event, the replays that may have its id, at any URL.
    fn replays_with_id(&self, events: &[EventKey<'_>]) -> Result<Vec<Vec<DeliveryId>>>;
    /// The deliveries of these subsets, which do not overlap. Without `endpoints`, those of deleted ones may be among them.
    fn walk<'a>(
        &'a self,
        endpoints: Option<&[EndpointKey]>,
        subsets: &[Subset<'a>],
        ids: Range<DeliveryId>,
        order: Order,
    ) -> Result<Box<dyn Walk + 'a>>;

    /// The position of the newest notice.
    fn feed_position(&self) -> Result<i64>;
    /// `None` if some of them are no longer kept.
    fn notices_after(&self, position: i64, endpoint: Option<EndpointKey>) -> Result<Option<Vec<Notice>>>;
    fn publish(&self, notices: &Notices) -> Result<()>;

    /// Announces the reads and locks that come next, so that PostgreSQL can be asked for all of them in one round
    /// trip. Inside `reads` they return empty results; repeat them afterwards to get the rows. This is only an
    /// optimization, and an operation must be correct without it.
    fn read_ahead(&self, _reads: &dyn Fn() -> Result<()>) {}

    // The rest is for a database that is a file of this process's. The defaults are right for a server.

    /// From here to the end of the transaction, all that is removed is overwritten.
    fn overwrite_what_is_removed(&self) -> Result<()> {
        Ok(())
    }

    /// A body that was too large to be selected.
    fn large_body(&self, _payload: DeliveryId) -> Result<Vec<u8>> {
        Err(StoreError::Damaged)
    }

    /// How many rows this process has found to be damaged.
    fn damaged_rows(&self) -> usize {
        0
    }

    fn is_damaged(&self, _delivery: DeliveryId) -> bool {
        false
    }

    fn disk_space(&self) -> Option<DiskSpace> {
        None
    }

    /// Whether so much of the database is free that some should be given back to the system.
    fn wants_shrinking(&self) -> Result<bool> {
        Ok(false)
    }

    /// Gives some free space back to the system. False if there was none.
    fn shrink(&self) -> Result<bool> {
        Ok(false)
    }
}

pub(crate) trait Backend: Debug + Send + Sync {
    fn kind(&self) -> DatabaseKind;
    fn round_trip(&self) -> Duration {
        Duration::ZERO
    }

    fn writer(&self, durability: Durability) -> Result<Box<dyn WriteConnection>>;
    fn pool(&self, connections: usize) -> Result<Arc<dyn Pool>>;
    /// See [`Database::reclaim`](crate::Database::reclaim).
    fn reclaim(&self, _removed: usize) -> Result<bool> {
        Ok(true)
    }

    fn watcher(&self) -> Result<Box<dyn CommitWatcher>>;

    /// See [`Database::wipe_free_space`](super::Database::wipe_free_space). A server offers no way to do it.
    fn wipe_free_space(&self, _is_wanted: &dyn Fn() -> bool) -> Result<()> {
        Ok(())
    }

    /// For tests, where notices reach the feed a little after their commit.
    #[cfg(test)]
    fn wait_for_feed(&self) {}
}

pub(crate) trait Snapshots {
    fn snapshot(&self, read: &mut dyn FnMut(&dyn Rows)) -> Result<()>;
}

pub(crate) trait Pool: Snapshots + Send + Sync {}

pub(crate) enum Ending {
    Commit,
    RollBack,
}

pub(crate) trait WriteConnection: Snapshots + Send {
    /// Calls `work` once, with the database's time. Success means that a commit is as durable as was asked.
    fn transaction(&mut self, work: &mut dyn FnMut(&dyn Rows, Time) -> Ending) -> Result<()>;

    /// How many rows this process has found to be damaged. The row operations leave those out.
    fn damaged_rows(&self) -> usize;
}

/// See [`Watcher`](super::Watcher).
pub(crate) trait CommitWatcher: Send {
    fn changed(&mut self) -> Result<bool>;
    fn ring_on_writes(&self, rest: Duration, ring: Box<dyn Fn() -> bool + Send>) -> io::Result<()>;
    /// False if a ring comes before its commit shows, so that the watcher must be asked again and again.
    fn rings_only_after_commits(&self) -> bool {
        false
    }
}
