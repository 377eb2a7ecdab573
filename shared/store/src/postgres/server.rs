//! Hands out connections that are set up and known to work, and follows the server's clock.

use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::time::{Duration, Instant};

use hookshelf_base::Time;
use hookshelf_process::clock;
use parking_lot::Mutex;

use super::address::Address;
use super::connection::{Connection, PATIENCE};
use super::migrate;
use crate::{Result, StoreError};

const OLDEST_SERVER: u32 = 140_000;
const NOTIFICATION_PATIENCE: Duration = Duration::from_secs(3);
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
pub(crate) const CLOCK_AND_FORMAT: &str = "SELECT (extract(epoch
    FROM clock_timestamp()) * 1000)::bigint AS now, oldest_compatible::bigint FROM hookshelf_format";

#[derive(Debug)]
pub(crate) struct Server {
    pub address: Address,
    /// The host that responded last.
    preferred: AtomicUsize,
    /// Set once the server has been checked and its tables migrated.
    schema: OnceLock<i32>,
    pub round_trip: OnceLock<Duration>,
    last_failure: Mutex<Option<(Instant, StoreError)>>,
}

impl Server {
    pub(crate) fn new(address: Address) -> Self {
        Self {
            address,
            preferred: AtomicUsize::new(0),
            schema: OnceLock::new(),
            round_trip: OnceLock::new(),
            last_failure: Mutex::default(),
        }
    }

    /// The number of the schema that holds the tables. It names this installation's locks and notifications.
    pub(crate) fn schema(&self) -> i32 {
        self.schema.get().copied().unwrap_or_default()
    }

    /// Checks the server and migrates its tables, unless that has been done.
    pub(crate) fn prepare(&self) -> Result<()> {
        if self.schema.get().is_none() {
            let (connection, schema) = check_server(self)?;
            migrate::run(&connection)?;
            ping(&connection)?;
            let _ = self.round_trip.set(quickest_round_trip(&connection)?);
            let _ = self.schema.set(schema);
        }
        Ok(())
    }

    /// A connection with the server's own settings, to a database that may have no tables yet.
    pub(crate) fn connect_plainly(&self) -> Result<Connection> {
        Connection::open(&self.address, &self.preferred)
    }

    /// `setup` holds further statements to run first.
    pub(crate) fn connect(&self, setup: &str) -> Result<Connection> {
        let last_failure = || self.last_failure.lock();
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
    pub(crate) fn reuse_or_connect(&self, kept: Option<Connection>, setup: &str) -> Result<Connection> {
        let works = |kept: &Connection| {
            kept.notice_closing();
            !kept.is_spent() && (kept.used_at.get().elapsed() < TRUSTED_IDLE || ping(kept).is_ok())
        };
        kept.filter(works).map_or_else(|| self.connect(setup), Ok)
    }
}

/// Sets this process's clock by the server's, and fails if the database has become too new.
pub(crate) fn ping(connection: &Connection) -> Result<()> {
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

fn quickest_round_trip(connection: &Connection) -> Result<Duration> {
    (0..5).try_fold(Duration::MAX, |quickest, _| {
        let asked_at = Instant::now();
        connection.run(PING_PATIENCE, "SELECT 1").map(|_| quickest.min(asked_at.elapsed()))
    })
}

/// Gives a connection, and the number of the schema that holds the tables.
pub(crate) fn check_server(server: &Server) -> Result<(Connection, i32)> {
    let connection = server.connect_plainly()?;
    let facts = connection.run(
        PATIENCE,
        "SELECT current_setting('server_version_num'), current_setting('server_encoding'), \
         current_setting('fsync'),
                current_setting('search_path'), (SELECT oid::integer FROM pg_namespace
                WHERE nspname = current_schema())",
    )?;
    let [version, encoding, fsync, search_path, schema] = &facts[..] else { return Err(StoreError::Foreign) };
    let refuse = |message: String| Err(StoreError::Other(message));
    if let Some(version) = version.parse::<u32>().ok().filter(|version| *version < OLDEST_SERVER) {
        return refuse(format!("it is PostgreSQL {}, and hookshelf needs 14 or later", version / 10_000));
    }
    if !matches!(encoding.as_str(), "UTF8" | "SQL_ASCII") {
        return refuse(format!("its encoding is {encoding}. Create the database with ENCODING 'UTF8'"));
    }
    let Ok(schema) = schema.parse() else {
        return refuse(format!(
            "no schema on the search path ({search_path}) exists and is open to this user. Create one that \
             the user owns"
        ));
    };
    if fsync == "off" {
        log::warn!("PostgreSQL has fsync off, so a power cut can lose webhooks that were acknowledged");
    }
    check_own_session(server, &connection)?;
    Ok((connection, schema))
}

/// Behind a pooler that shares sessions, a connection hears no notification, and its settings and prepared
/// statements go astray.
fn check_own_session(server: &Server, connection: &Connection) -> Result<()> {
    let channel = format!("hookshelf_check_{:016x}", rand::random::<u64>());
    connection.run(PATIENCE, &format!("LISTEN {channel}"))?;
    server.connect_plainly()?.run(PATIENCE, &format!("NOTIFY {channel}"))?;
    let heard = connection.notifications(NOTIFICATION_PATIENCE)?;
    connection.run(PATIENCE, &format!("UNLISTEN {channel}"))?;
    if heard.is_empty() && connection.notifications(Duration::ZERO)?.is_empty() {
        return Err(StoreError::Other(
            "its connections share their sessions, as behind PgBouncer with pool_mode = transaction. Use \
             pool_mode = session, or connect to PostgreSQL directly"
                .into(),
        ));
    }
    Ok(())
}
