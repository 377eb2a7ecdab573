//! What a database must provide. Its row operations take sets and decide nothing: a rule that stood
//! in one of them would have to be written again for the next database.
//!
//! A transaction takes its locks in this order, and holds them until it ends:
//!
//! 1. arrivals ([`DeliveryRows::lock_arrivals`]), to take ids, remove deliveries or change configuration;
//! 2. destinations, by id ([`QueueRows::lock_destinations`]), to claim or settle;
//! 3. deliveries, by id ([`DeliveryRows::lock_deliveries`]), to change their forwards.
//!
//! In SQLite a write transaction holds one lock that covers all three.

mod attempts;
mod config;
mod counts;
mod deliveries;
mod events;
mod feed;
mod listing;
mod queue;
mod service;

use std::fmt::Debug;
use std::io;
use std::panic::RefUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

pub use attempts::{AttemptChange, AttemptRow, AttemptRows};
pub use config::{ConfigRows, EndpointSet, StoredDestination, StoredEndpoint};
pub use counts::{CountChanges, CountRows, Tally, Total};
pub use deliveries::{DeliveryChanges, DeliveryRows, NewDelivery, Relation, RequestHead, StoredRequest};
pub use events::{EventKey, EventRole, EventRows, RememberedEvent};
pub use feed::{FeedRows, Notice, NoticeKind, Notices};
pub use listing::{ListingRows, Order, Walk};
pub use queue::{BacklogChange, QueueRows, Turn};
pub use service::ServiceRows;

use super::{Durability, Result};
use crate::model::Time;

/// All the row operations, on one snapshot or in one transaction.
pub trait Rows:
    AttemptRows
    + ConfigRows
    + CountRows
    + DeliveryRows
    + EventRows
    + FeedRows
    + ListingRows
    + QueueRows
    + ServiceRows
{
    /// For tests that check what is left on the disk.
    #[cfg(test)]
    fn count_rows(&self, table: &str) -> Result<i64>;
}

pub trait Backend: Debug + Send + Sync + RefUnwindSafe {
    fn writer(&self, durability: Durability) -> Result<Box<dyn WriteConnection>>;
    fn pool(&self, connections: usize) -> Result<Arc<dyn Pool>>;
    fn watcher(&self) -> Result<Box<dyn CommitWatcher>>;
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
}
