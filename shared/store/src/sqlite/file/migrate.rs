//! Brings a database to this release's format.

use std::time::{Duration, Instant};

use rusqlite::{Connection, Transaction, TransactionBehavior};

use super::waiting::pause;
use crate::{Result, StoreError};

/// A released migration is never edited; a change of format is a new one at the end.
const MIGRATIONS: &[&str] = &[
    include_str!("../migrations/1.sql"),
    include_str!("../migrations/2.sql"),
    include_str!("../migrations/3.sql"),
];
const APPLICATION_ID: i32 = i32::from_be_bytes(*b"hksf");
/// How long to wait for another process's migration.
const PATIENCE: Duration = Duration::from_secs(60);

pub(super) fn run(connection: &Connection) -> Result<()> {
    let since = Instant::now();
    loop {
        // The switch to WAL reports a rival at once, without the busy handler.
        match try_run(connection) {
            Err(StoreError::Busy) if pause(since, PATIENCE) => {}
            result => return result,
        }
    }
}

/// Whether it holds nothing yet. Fails if it holds another program's tables.
pub(super) fn is_new(connection: &Connection) -> Result<bool> {
    let (application, tables): (i32, i64) = connection.query_row(
        "SELECT application_id, (SELECT count(*) FROM sqlite_schema) FROM pragma_application_id",
        [],
        |row| row.try_into(),
    )?;
    if tables == 0 || application == APPLICATION_ID { Ok(tables == 0) } else { Err(StoreError::Foreign) }
}

pub(super) fn is_current(connection: &Connection) -> Result<bool> {
    Ok(format(connection)? == MIGRATIONS.len())
}

fn try_run(connection: &Connection) -> Result<()> {
    if is_new(connection)? {
        connection.execute_batch("PRAGMA auto_vacuum = INCREMENTAL")?;
    }
    let found = format(connection)?;
    let mode: String = connection.query_row("PRAGMA journal_mode = WAL", [], |row| row.get(0))?;
    if mode != "wal" {
        return Err(StoreError::Other(
            "its file system cannot hold a write-ahead log; use a local disk".into(),
        ));
    }
    if found == MIGRATIONS.len() {
        return Ok(());
    }
    // What a migration deletes may hold a password.
    connection.execute_batch("PRAGMA secure_delete = FAST")?;
    let transaction = Transaction::new_unchecked(connection, TransactionBehavior::Immediate)?;
    // Read again under the lock: another process may have been first.
    for migration in &MIGRATIONS[format(connection)?..] {
        transaction.execute_batch(migration)?;
    }
    transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
    transaction.pragma_update(None, "user_version", MIGRATIONS.len() as i64)?;
    Ok(transaction.commit()?)
}

/// The database's format, unless it is newer than this release.
pub(crate) fn format(connection: &Connection) -> Result<usize> {
    let found: u32 = connection.prepare_cached("PRAGMA user_version")?.query_row([], |row| row.get(0))?;
    let (found, known) = (found as usize, MIGRATIONS.len());
    if found > known { Err(StoreError::Newer { found, known }) } else { Ok(found) }
}
