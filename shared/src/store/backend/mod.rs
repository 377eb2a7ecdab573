//! What a database must provide. Its row operations take sets and decide nothing: a rule that stood
//! in one of them would have to be written again for the next database.
//!
//! A transaction takes its locks in this order, and holds them until it ends:
//!
//! 1. arrivals ([`DeliveryRows::lock_arrivals`]), to take ids, remove deliveries or change configuration;
//! 2. destinations, by id ([`QueueRows::lock_destinations`]), to claim or settle;
//! 3. deliveries, by id ([`DeliveryRows::lock_deliveries`]), to change their forwards.
//!
//! What it then reads under a lock is what the last holder committed. In SQLite a write transaction
//! holds one lock that covers all three.

mod attachments;
mod attempts;
mod config;
mod counts;
mod deliveries;
mod events;
mod failures;
mod feed;
mod listing;
mod queue;
mod service;
mod stats;
mod team;

use std::fmt::Debug;
use std::io;
use std::panic::RefUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

pub use attachments::{Attachment, AttachmentKind, AttachmentRows};
pub use attempts::{AttemptChange, AttemptRow, AttemptRows, LastAttempt};
pub use config::{ConfigRows, EndpointSet, NewDestination, StoredDestination, StoredEndpoint};
pub use counts::{CountChanges, CountRows, Tally, Total};
pub use deliveries::{
    DeliveryChanges, DeliveryRows, NewDelivery, Relation, RequestInfo, StoredRequest, VisitBody,
};
pub use events::{EventKey, EventRole, EventRows, RememberedEvent, pack_ids, unpack_ids};
pub use failures::{FailureGroup, FailureRows, Miss, ReplayableGroup};
pub use feed::{FeedRows, NOTICES_KEPT, Notice, NoticeKind, Notices};
pub use listing::{LATE_ID_MARGIN, ListingRows, Order, STATUSES, Walk};
pub use queue::{BacklogChange, QueueRows, SavedSchedule, Turn};
pub use service::{Note, ServiceRows};
pub use stats::{Measure, Refusals, Stat, StatRows};
pub use team::{StoredEntry, StoredToken, TeamRows, TokenKey};

use super::{DatabaseKind, Durability, Result};
use crate::model::Time;

/// All the row operations, on one snapshot or in one transaction.
pub trait Rows:
    AttachmentRows
    + AttemptRows
    + ConfigRows
    + CountRows
    + DeliveryRows
    + EventRows
    + FailureRows
    + FeedRows
    + ListingRows
    + QueueRows
    + ServiceRows
    + StatRows
    + TeamRows
{
    fn kind(&self) -> DatabaseKind;

    /// Announces the reads and locks that come next, so that PostgreSQL can be asked for all of them in one round
    /// trip. Inside `reads` they return empty results; repeat them afterwards to get the rows. This is only an
    /// optimization, and an operation must be correct without it.
    fn read_ahead(&self, _reads: &dyn Fn() -> Result<()>) {}

    /// From here to the end of the transaction, all that is removed is overwritten, where the database can do that.
    fn overwrite_what_is_removed(&self) -> Result<()> {
        Ok(())
    }

    /// For tests that check what is left on the disk.
    #[cfg(test)]
    fn count_rows(&self, table: &str) -> Result<i64>;
}

pub trait Backend: Debug + Send + Sync + RefUnwindSafe {
    fn kind(&self) -> DatabaseKind;
    fn writer(&self, durability: Durability) -> Result<Box<dyn WriteConnection>>;
    fn pool(&self, connections: usize) -> Result<Arc<dyn Pool>>;
    fn watcher(&self) -> Result<Box<dyn CommitWatcher>>;

    /// See [`Database::wipe_free_space`](super::Database::wipe_free_space). A server offers no way to do it.
    fn wipe_free_space(&self, _is_wanted: &dyn Fn() -> bool) -> Result<()> {
        Ok(())
    }

    /// For tests, where notices reach the feed a little after their commit.
    #[cfg(test)]
    fn wait_for_feed(&self) {}
}

pub trait Snapshots {
    fn snapshot(&self, read: &mut dyn FnMut(&dyn Rows)) -> Result<()>;
}

pub trait Pool: Snapshots + Send + Sync {}

pub enum Ending {
    Commit,
    RollBack,
}

pub trait WriteConnection: Snapshots + Send {
    /// Calls `work` once, with the database's time. Success means that a commit is as durable as was asked.
    fn transaction(&mut self, work: &mut dyn FnMut(&dyn Rows, Time) -> Ending) -> Result<()>;

    /// How many rows this process has found to be damaged. The row operations leave those out.
    fn damaged_rows(&self) -> usize;
}

/// See [`Watcher`](super::Watcher).
pub trait CommitWatcher: Send {
    fn changed(&mut self) -> Result<bool>;
    fn ring_on_writes(&self, rest: Duration, ring: Box<dyn Fn() -> bool + Send>) -> io::Result<()>;
    /// False if a ring comes before its commit shows, so that the watcher must be asked again and again.
    fn rings_only_after_commits(&self) -> bool {
        false
    }
}
