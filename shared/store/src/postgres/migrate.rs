//! Brings the tables to this release's format.

use std::time::Duration;

use super::connection::{Connection, PATIENCE};
use crate::{Result, StoreError};

struct Migration {
    sql: &'static str,
    /// The oldest format whose release can go on running beside this one. Keep it as low as the change
    /// allows: older processes stop at once, and an upgrade then has a gap.
    oldest_compatible: usize,
}

/// A released migration is never edited; a change of format is a new one at the end.
const MIGRATIONS: &[Migration] = &[
    Migration { sql: include_str!("migrations/1.sql"), oldest_compatible: 1 },
    Migration { sql: include_str!("migrations/2.sql"), oldest_compatible: 1 },
];
/// For a migration or a restore, this process's or another's.
pub(crate) const LONG_PATIENCE: Duration = Duration::from_secs(24 * 60 * 60);
/// The first key of an advisory lock keeps installations in different schemas apart.
const LOCK_SCHEMA: &str =
    "SELECT pg_advisory_xact_lock(oid::integer, -1) FROM pg_namespace WHERE nspname = current_schema()";

pub(crate) fn check_compatible(oldest_compatible: i64) -> Result<()> {
    let (found, known) = (oldest_compatible as usize, MIGRATIONS.len());
    if found > known { Err(StoreError::Newer { found, known }) } else { Ok(()) }
}

pub(crate) fn run(connection: &Connection) -> Result<()> {
    if version(connection)? < MIGRATIONS.len() {
        begin(connection)?;
        connection.run(LONG_PATIENCE, "COMMIT")?;
    }
    Ok(())
}

/// Migrates in a transaction, and leaves that open. Other processes that start wait for its end.
pub(crate) fn begin(connection: &Connection) -> Result<()> {
    let start = "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL statement_timeout = 0; SET LOCAL \
                 lock_timeout = 0;
                 SET LOCAL idle_in_transaction_session_timeout = '60s'; SET LOCAL synchronous_commit = on;";
    connection.run(LONG_PATIENCE, &format!("{start} {LOCK_SCHEMA}"))?;
    // Read under the lock: another process may have been first.
    let found = version(connection)?;
    for (version, Migration { sql, oldest_compatible }) in (1..).zip(MIGRATIONS).skip(found) {
        let note = format!(
            "DELETE FROM hookshelf_format; INSERT INTO hookshelf_format VALUES ({version}, \
             {oldest_compatible})"
        );
        connection.run(LONG_PATIENCE, &format!("{sql}; {note}")).map_err(|error| match error {
            StoreError::Other(cause) => StoreError::Other(format!(
                "cannot create its tables: {cause}. Give hookshelf a database or a schema of its own"
            )),
            error => error,
        })?;
    }
    Ok(())
}

/// Fails unless the database is in exactly this release's format. A copy works from a fixed list of tables, and would
/// leave out whatever another format adds.
pub(crate) fn check_exact_format(connection: &Connection) -> Result<()> {
    match (version(connection)?, MIGRATIONS.len()) {
        (found, known) if found > known => Err(StoreError::Newer { found, known }),
        (found, known) if found == known => Ok(()),
        (0, _) => Err(StoreError::Other("there is no database of hookshelf's there; check the URL".into())),
        _ => Err(StoreError::Other("it is in an older format; use the release that runs on it".into())),
    }
}

/// Zero if the schema has no hookshelf in it.
fn version(connection: &Connection) -> Result<usize> {
    let exists =
        "SELECT 1 FROM pg_tables WHERE schemaname = current_schema() AND tablename = 'hookshelf_format'";
    if connection.run(PATIENCE, exists)?.is_empty() {
        return Ok(0);
    }
    let format = connection.run(LONG_PATIENCE, "SELECT version, oldest_compatible FROM hookshelf_format")?;
    let numbers: Vec<i64> = format.iter().filter_map(|text| text.parse().ok()).collect();
    let [version, oldest_compatible] = numbers[..] else { return Err(StoreError::Foreign) };
    check_compatible(oldest_compatible).map(|()| version as usize)
}
