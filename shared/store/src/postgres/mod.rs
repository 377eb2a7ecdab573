//! The store on PostgreSQL, for any number of hosts. `rows` runs the row operations.

mod address;
mod connection;
mod error;
mod feed;
mod migrate;
mod prepared;
mod rows;
mod server;
#[cfg(test)]
pub(crate) mod tests;
mod tls;
mod transfer;
mod values;

use std::cell::Cell;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use address::Address;
use connection::{Connection, PATIENCE};
use feed::Feed;
use hookshelf_base::Time;
use hookshelf_process::clock;
use parking_lot::{Condvar, Mutex, MutexGuard};
use rows::PostgresRows;
use server::Server;
pub(crate) use transfer::{EmptyDatabase, Snapshot};

use super::backend::{Backend, CommitWatcher, Ending, Pool, Rows, Snapshots, WriteConnection};
use super::{DatabaseKind, Durability, Result, StoreError};

const LONGEST_VACUUM: Duration = Duration::from_secs(60 * 60);

#[derive(Clone)]
pub(crate) struct Postgres {
    server: Arc<Server>,
    feed: Arc<Feed>,
}

/// The hosts and the database of a URL, which may be logged.
pub(crate) fn describe(url: &str) -> Result<String> {
    Ok(Address::parse(url)?.to_string())
}

impl Postgres {
    pub(crate) fn open(url: &str) -> Result<Self> {
        let server = Server::new(Address::parse(url)?);
        match server.prepare() {
            Ok(()) | Err(StoreError::Unreachable(_)) => {
                Ok(Self { server: server.into(), feed: Arc::default() })
            }
            Err(error) => Err(error),
        }
    }

    fn snapshot(&self, connection: &Connection, read: &mut dyn FnMut(&dyn Rows)) -> Result<()> {
        let sql = PostgresRows::begin_read(self, connection)?;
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
            // Every other level is at least a sync to the local disk, and is the operator's choice. It is set even where it
            // is right already, or a reload of the server's settings could turn it off for this session.
            Durability::Synced => {
                "SELECT set_config('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), false)"
            }
            Durability::Unsynced => "SET synchronous_commit = off",
        };
        Ok(Box::new(PostgresWriter { database: self.clone(), setup, kept: Cell::new(None) }))
    }

    fn pool(&self, connections: usize) -> Result<Arc<dyn Pool>> {
        Ok(Arc::new(PostgresPool {
            database: self.clone(),
            size: connections,
            state: Mutex::default(),
            returned: Condvar::new(),
        }))
    }

    fn round_trip(&self) -> Duration {
        self.server.round_trip.get().copied().unwrap_or_default()
    }

    /// Autovacuum comes once a minute at best, and by then a busy relay's tables are mostly dead rows. A vacuum reads
    /// whole indexes, so it waits until a good share of them can go.
    fn reclaim(&self, removed: usize) -> Result<bool> {
        let connection = self.server.connect("SET statement_timeout = 0; SET client_min_messages = error")?;
        let sql =
            format!("SELECT 1 FROM pg_class WHERE oid = 'delivery'::regclass AND reltuples < {removed} * 4");
        let is_worth_it = !connection.run(PATIENCE, &sql)?.is_empty();
        if is_worth_it {
            // Giving room back to the system would lock each table.
            let sql = "VACUUM (SKIP_LOCKED, TRUNCATE false) payload, delivery, forward, attempt, response, attachment, place";
            connection.run(LONGEST_VACUUM, sql)?;
        }
        Ok(is_worth_it)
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
    size: usize,
    state: Mutex<PoolState>,
    returned: Condvar,
}

#[derive(Default)]
struct PoolState {
    /// The one that was used last is used next.
    idle: Vec<Connection>,
    /// Places in the pool that are taken, and how many of those have a connection.
    borrowed: usize,
    connected: usize,
}

/// A place in the pool, which is given back when it is dropped.
struct Borrowed<'p> {
    pool: &'p PostgresPool,
    connection: Option<Connection>,
}

impl Pool for PostgresPool {}

impl PostgresPool {
    fn locked(&self) -> MutexGuard<'_, PoolState> {
        self.state.lock()
    }

    /// Waits until `must_wait` is false, and then takes a place, with a connection in it.
    fn borrow(&self, must_wait: impl Fn(&PoolState) -> bool) -> Result<Borrowed<'_>> {
        let mut state = self.locked();
        let wait = self.returned.wait_while_for(
            &mut state,
            |state| must_wait(state) || state.borrowed >= self.size,
            PATIENCE,
        );
        if wait.timed_out() {
            return Err(StoreError::Busy);
        }
        let (kept, mut borrowed) = (state.idle.pop(), Borrowed { pool: self, connection: None });
        let was_kept = usize::from(kept.is_some());
        (state.borrowed, state.connected) = (state.borrowed + 1, state.connected + was_kept);
        drop(state);
        let connection = self.database.server.reuse_or_connect(kept, "");
        let mut state = self.locked();
        state.connected = state.connected - was_kept + usize::from(connection.is_ok());
        drop(state);
        borrowed.connection = Some(connection?);
        Ok(borrowed)
    }
}

impl Snapshots for PostgresPool {
    fn snapshot(&self, read: &mut dyn FnMut(&dyn Rows)) -> Result<()> {
        let has_connection = |state: &PoolState| state.connected + state.idle.len() > 0;
        let borrowed = match self.borrow(|_| false) {
            // The server may have no connection to spare, while one of the pool's own works.
            Err(StoreError::Unreachable(_)) if has_connection(&self.locked()) => {
                self.borrow(|state| state.idle.is_empty() && state.connected > 0)
            }
            borrowed => borrowed,
        };
        self.database.snapshot(borrowed?.connection.as_ref().ok_or(StoreError::Closed)?, read)
    }
}

impl Drop for Borrowed<'_> {
    fn drop(&mut self) {
        let mut state = self.pool.locked();
        state.borrowed -= 1;
        state.connected -= usize::from(self.connection.is_some());
        state.idle.extend(self.connection.take().filter(|connection| !connection.is_spent()));
        self.pool.returned.notify_all();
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
            let now = clock::now();
            let sql = PostgresRows::begin_write(&self.database, connection, now)?;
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
