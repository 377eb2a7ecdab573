//! The database, behind operations named for what they do: reads are methods of [`Reader`], and
//! writes are methods of [`Txn`].
//!
//! Each operation in `ops` is written once: it locks, loads a set of rows, lets a rule decide, and
//! writes a set. It reaches the rows through `tables`, whose SQL `sqlite` and `postgres` run.

mod backend;
mod compression;
mod database;
mod error;
mod keys;
mod ops;
mod parsed_settings;
mod postgres;
mod reader;
mod spool;
mod sql;
mod sqlite;
mod stored_settings;
mod tables;
mod transfer;
mod wakeups;
mod writer;

pub use compression::StoredBody;
pub use database::{Database, DatabaseKind, Location};
pub use error::StoreError;
pub use ops::history::counts::AttemptTotals;
pub use ops::history::deliveries::StoredPayload;
pub use ops::history::details::StoredDelivery;
pub use ops::history::export::Export;
pub use ops::history::feed::{Change, Cursor};
pub use ops::history::listing::NewMatches;
pub use ops::ingest::arrival::{Arrival, PreparedArrival};
pub use ops::ingest::record::Recorded;
pub use ops::ingest::recover::{Passed, Recovered, Recovery, Refused};
pub use ops::ingest::spooled::DrainedRequest;
pub use ops::queue::attachments::AwaitedResponse;
pub use ops::queue::bulk_replay::{BulkReplay, ReplayBatch, Replayed};
pub use ops::queue::replay::{NotReplayed, PlannedReplay, ReplayPlan, ReplayTo};
pub use ops::queue::withdraw::{BulkWithdrawal, WithdrawalBatch};
pub use ops::team::erase::Erasure;
pub use ops::upkeep::alerts::{AlertRound, QueuedMessage};
pub use ops::upkeep::chores::Chore;
pub use ops::upkeep::remove::{BulkDelete, BulkDeleteBatch};
pub use ops::upkeep::retention::{Expired, Retention};
pub use ops::upkeep::service::{ForwarderStatus, ReceiverStatus, ServiceStatus};
pub use reader::{ReadPool, Reader};
pub use spool::{KnownEndpoint, KnownEndpoints, Reception, SpoolFile, SpoolMark, SpoolUsage, SpooledRequest};
pub use tables::{MissingEvent, SpoolReport, TokenKey};
pub use transfer::Copied;
pub use wakeups::{Wakeups, Watcher};
pub use writer::{Durability, Txn, Writer};

pub type Result<T, E = StoreError> = std::result::Result<T, E>;

#[cfg(test)]
mod tests;
