//! The store on PostgreSQL, for any number of hosts. `sql` has the row operations.

mod address;
mod connection;
mod error;
mod feed;
mod migrate;
mod server;
mod sql;
#[cfg(test)]
pub mod tests;
mod tls;
mod transfer;

use std::cell::Cell;
use std::fmt;
use std::sync::{Arc, Condvar, Mutex, PoisonError};

use address::Address;
use connection::{Connection, PATIENCE};
use feed::Feed;
use server::Server;
use sql::Sql;
pub use transfer::{EmptyDatabase, Snapshot};

use super::backend::{Backend, CommitWatcher, Ending, Pool, Rows, Snapshots, WriteConnection};
use super::{DatabaseKind, Durability, Result, StoreError};
use crate::model::Time;

#[derive(Clone)]
pub struct Postgres {
    server: Arc<Server>,
    feed: Arc<Feed>,
}

/// The hosts and the database of a URL, which may be logged.
pub fn describe(url: &str) -> Result<String> {
    Ok(Address::parse(url)?.to_string())
}

impl Postgres {
    pub fn open(url: &str) -> Result<Self> {
        let server = Server::new(Address::parse(url)?);
        match server.prepare() {
            Ok(()) | Err(StoreError::Unreachable(_)) => {
                Ok(Self { server: server.into(), feed: Arc::default() })
            }
            Err(error) => Err(error),
        }
    }

    fn snapshot(&self, connection: &Connection, read: &mut dyn FnMut(&dyn Rows)) -> Result<()> {
        let sql = Sql::begin_read(self, connection)?;
        read(&sql);
        sql.roll_back()
    }
}

impl fmt::Debug for Postgres {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.server.address.fmt(f)
    }
}

/// Connections are made at their first use, so that a role can start while the server is down.
impl Backend for Postgres {
    fn kind(&self) -> DatabaseKind {
        DatabaseKind::Postgresql
    }

    fn writer(&self, durability: Durability) -> Result<Box<dyn WriteConnection>> {
        let setup = match durability {
            // Every other level is at least a sync to the local disk, and is the operator's choice.
            Durability::Synced => {
                "SELECT set_config('synchronous_commit', 'on', false)
                 WHERE current_setting('synchronous_commit') = 'off'"
            }
            Durability::Unsynced => "SET synchronous_commit = off",
        };
        Ok(Box::new(PostgresWriter { database: self.clone(), setup, kept: Cell::new(None) }))
    }

    fn pool(&self, connections: usize) -> Result<Arc<dyn Pool>> {
        let idle = Mutex::new((0..connections).map(|_| None).collect());
        Ok(Arc::new(PostgresPool { database: self.clone(), idle, returned: Condvar::new() }))
    }

    fn watcher(&self) -> Result<Box<dyn CommitWatcher>> {
        Ok(Box::new(self.feed.watcher(&self.server)?))
    }

    #[cfg(test)]
    fn wait_for_feed(&self) {
        self.send_and_hear_marker();
    }
}

/// A pool of read connections. r2d2 is not used, because it makes a caller wait out a timeout even when
/// the error is known at once.
struct PostgresPool {
    database: Postgres,
    /// `None` is room for a connection. The one that was used last is used next.
    idle: Mutex<Vec<Option<Connection>>>,
    returned: Condvar,
}

/// Goes back to its pool when it is dropped.
struct Borrowed<'p> {
    pool: &'p PostgresPool,
    connection: Option<Connection>,
}

impl Pool for PostgresPool {}

impl Snapshots for PostgresPool {
    fn snapshot(&self, read: &mut dyn FnMut(&dyn Rows)) -> Result<()> {
        let idle = self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let waited = self.returned.wait_timeout_while(idle, PATIENCE, |idle| idle.is_empty());
        let kept = waited.unwrap_or_else(PoisonError::into_inner).0.pop().ok_or(StoreError::Busy)?;
        let mut borrowed = Borrowed { pool: self, connection: None };
        self.database
            .snapshot(borrowed.connection.insert(self.database.server.reuse_or_connect(kept, "")?), read)
    }
}

impl Drop for Borrowed<'_> {
    fn drop(&mut self) {
        let connection = self.connection.take().filter(|connection| !connection.is_spent());
        self.pool.idle.lock().unwrap_or_else(PoisonError::into_inner).push(connection);
        self.pool.returned.notify_one();
    }
}

struct PostgresWriter {
    database: Postgres,
    setup: &'static str,
    kept: Cell<Option<Connection>>,
}

impl PostgresWriter {
    fn with_connection(&self, work: impl FnOnce(&Connection) -> Result<()>) -> Result<()> {
        let connection = self.database.server.reuse_or_connect(self.kept.take(), self.setup)?;
        let result = work(&connection);
        self.kept.set(Some(connection).filter(|connection| !connection.is_spent()));
        result
    }
}

impl Snapshots for PostgresWriter {
    fn snapshot(&self, read: &mut dyn FnMut(&dyn Rows)) -> Result<()> {
        self.with_connection(|connection| self.database.snapshot(connection, read))
    }
}

impl WriteConnection for PostgresWriter {
    fn transaction(&mut self, work: &mut dyn FnMut(&dyn Rows, Time) -> Ending) -> Result<()> {
        self.with_connection(|connection| {
            let now = Time::now();
            let sql = Sql::begin_write(&self.database, connection, now)?;
            match work(&sql, now) {
                Ending::Commit => sql.commit(),
                Ending::RollBack => sql.roll_back(),
            }
        })
    }

    fn damaged_rows(&self) -> usize {
        0
    }
}
