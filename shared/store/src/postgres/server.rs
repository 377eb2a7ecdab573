//! Hands out connections that are set up and known to work, and follows the server's clock.

use std::sync::atomic::AtomicUsize;
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use hookshelf_base::Time;
use hookshelf_process::clock;

use super::address::Address;
use super::connection::{Connection, PATIENCE};
use super::migrate;
use crate::{Result, StoreError};

/// A connection that has been idle this long is tested before it is used.
const TRUSTED_IDLE: Duration = Duration::from_secs(1);
const PING_PATIENCE: Duration = Duration::from_secs(2);
/// After a failure to connect, others get the same error at once for this long.
const REST_AFTER_FAILURE: Duration = Duration::from_millis(200);
/// A slower round trip says too little about the server's clock.
const LONGEST_CLOCK_READING: Duration = Duration::from_millis(200);

/// Session settings for every connection.
///
/// `idle_in_transaction_session_timeout` and `tcp_user_timeout` end the transaction of a frozen or
/// cut-off host, whose locks would block all the others. The keepalives close such a host's idle
/// connections. The planner settings pin each statement to the index it was written for, since a plan
/// made while a table was empty is kept as the table grows.
const SETTINGS: &str = "SET idle_in_transaction_session_timeout = '2s'; SET tcp_user_timeout = '2500ms';
    SET tcp_keepalives_idle = 20; SET tcp_keepalives_interval = 5;
    SET lock_timeout = '4s'; SET statement_timeout = '9s'; SET idle_session_timeout = 0;
    SET default_transaction_isolation = 'read committed';
    SET plan_cache_mode = force_generic_plan; SET jit = off; SET max_parallel_workers_per_gather = 0;
    SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off;
    SET enable_memoize = off; SET enable_material = off; SET enable_sort = off;";

/// The server's clock in milliseconds, and the oldest format of a release that may use the database.
pub const CLOCK_AND_FORMAT: &str = "SELECT (extract(epoch
    FROM clock_timestamp()) * 1000)::bigint AS now, oldest_compatible::bigint FROM hookshelf_format";

#[derive(Debug)]
pub struct Server {
    pub address: Address,
    /// The host that responded last.
    preferred: AtomicUsize,
    /// Set once the server has been checked and its tables migrated.
    schema: OnceLock<i32>,
    last_failure: Mutex<Option<(Instant, StoreError)>>,
}

impl Server {
    pub fn new(address: Address) -> Self {
        Self {
            address,
            preferred: AtomicUsize::new(0),
            schema: OnceLock::new(),
            last_failure: Mutex::default(),
        }
    }

    /// The number of the schema that holds the tables. It names this installation's locks and notifications.
    pub fn schema(&self) -> i32 {
        self.schema.get().copied().unwrap_or_default()
    }

    /// Checks the server and migrates its tables, unless that has been done.
    pub fn prepare(&self) -> Result<()> {
        if self.schema.get().is_none() {
            let (connection, schema) = migrate::check_server(self)?;
            migrate::run(&connection)?;
            ping(&connection)?;
            let _ = self.schema.set(schema);
        }
        Ok(())
    }

    /// A connection with the server's own settings, to a database that may have no tables yet.
    pub fn connect_plainly(&self) -> Result<Connection> {
        Connection::open(&self.address, &self.preferred)
    }

    /// `setup` holds further statements to run first.
    pub fn connect(&self, setup: &str) -> Result<Connection> {
        let last_failure = || self.last_failure.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, error)) = last_failure().as_ref().filter(|(at, _)| at.elapsed() < REST_AFTER_FAILURE)
        {
            return Err(error.clone());
        }
        // Once hookshelf runs, even a wrong password is something to wait out.
        let connection = self.prepare().and_then(|()| self.connect_plainly()).map_err(|error| match error {
            StoreError::Other(cause) => StoreError::Unreachable(cause),
            error => error,
        });
        let connection =
            connection.inspect_err(|error| *last_failure() = Some((Instant::now(), error.clone())))?;
        connection.run(PATIENCE, &format!("{SETTINGS} {setup}"))?;
        ping(&connection).map(|()| connection)
    }

    /// The connection that was kept if it still works, and else a new one.
    pub fn reuse_or_connect(&self, kept: Option<Connection>, setup: &str) -> Result<Connection> {
        let works = |kept: &Connection| {
            kept.notice_closing();
            !kept.is_spent() && (kept.used_at.get().elapsed() < TRUSTED_IDLE || ping(kept).is_ok())
        };
        kept.filter(works).map_or_else(|| self.connect(setup), Ok)
    }
}

/// Sets this process's clock by the server's, and fails if the database has become too new.
pub fn ping(connection: &Connection) -> Result<()> {
    let asked_at = Instant::now();
    let columns = connection.run(PING_PATIENCE, CLOCK_AND_FORMAT)?;
    let number =
        |column: usize| columns.get(column).and_then(|text| text.parse().ok()).ok_or(StoreError::Foreign);
    let (took, time) = (asked_at.elapsed(), Time(number(0)?) + asked_at.elapsed() / 2);
    if took < LONGEST_CLOCK_READING || clock::now().distance(time) > took {
        clock::follow_server(time);
    }
    migrate::check_compatible(number(1)?)
}
