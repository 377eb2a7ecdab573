//! The database. Every SQL statement and every rusqlite type stays inside this module, behind
//! operations named for what they do: reads are methods of [`Reader`], writes of [`Txn`].

mod backup;
mod bulk_replay;
mod changes;
mod checkpoint;
mod claim;
mod columns;
mod connection;
mod deliveries;
mod delivery_ids;
mod destinations;
mod endpoints;
mod error;
mod forwards;
mod ledger;
mod listing;
mod migrate;
mod queue;
mod reader;
mod record;
mod recover;
mod remove;
mod replay;
mod route;
mod selection;
mod sessions;
mod settle;
mod status;
mod totals;
mod traffic;
mod turnstile;
mod upkeep;
mod watcher;
mod writer;

pub use bulk_replay::{BulkReplay, Replayed};
pub use changes::{Change, Cursor};
pub use claim::{Claim, Lease, Slots};
pub use connection::Database;
pub use error::StoreError;
pub use listing::Filter;
pub use reader::{ReadPool, Reader};
pub use record::{Arrival, Recorded};
pub use recover::{Passed, Recovered, Recovery, Refused};
pub use replay::{NotReplayed, ReplayTo};
pub use route::Route;
pub use selection::Selection;
pub use settle::{Outcome, Report, Settled, Verdict};
pub use status::{ForwarderStatus, ServiceStatus};
pub use totals::AttemptTotals;
pub use upkeep::Chore;
pub use watcher::Watcher;
pub use writer::{Durability, Txn, Writer};

pub type Result<T, E = StoreError> = std::result::Result<T, E>;

#[cfg(test)]
mod tests;
