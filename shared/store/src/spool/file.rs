//! Creates and opens the spool's file.

use std::path::Path;
use std::time::Duration;

use rusqlite::Connection;

use crate::sqlite::{FLAGS, create_private_file, disk_space};
use crate::{Result, StoreError};

const APPLICATION_ID: i32 = i32::from_be_bytes(*b"hksp");
const FORMAT: i32 = 1;
/// How long to wait for the receiver before to close the file.
const PATIENCE: Duration = Duration::from_secs(3);
/// For the pages that removing requests changes.
const SPARE_BYTES: u64 = 256 << 10;

const SCHEMA: &str = "
CREATE TABLE spool (id TEXT NOT NULL, certificates TEXT NOT NULL) STRICT;
INSERT INTO spool VALUES (lower(hex(randomblob(8))), '');

CREATE TABLE endpoint (
    id TEXT PRIMARY KEY,
    created_at INTEGER NOT NULL,
    has_responder INTEGER NOT NULL,
    settings BLOB NOT NULL -- as the database has them, so encrypted if they are there
) STRICT;

CREATE TABLE request (
    number INTEGER PRIMARY KEY,
    ticket INTEGER NOT NULL,
    received_at INTEGER NOT NULL,
    reception INTEGER NOT NULL,
    bytes INTEGER NOT NULL, -- what it counts for against the limit
    maybe_stored_as INTEGER,
    method TEXT NOT NULL,
    target TEXT NOT NULL,
    remote_address TEXT,
    size INTEGER NOT NULL,
    headers BLOB NOT NULL,
    body BLOB NOT NULL
) STRICT;";

pub(super) fn open(path: &Path) -> Result<Connection> {
    let path = std::path::absolute(path)?;
    create_private_file(&path)?;
    let connection = Connection::open_with_flags(&path, FLAGS)?;
    let refuse = |cause: &str| Err(StoreError::Other(cause.into()));
    match prepare(&connection) {
        Ok(()) => Ok(connection),
        Err(StoreError::Busy) => refuse("another process has it open. Give each receiver a file of its own"),
        Err(StoreError::Foreign) => refuse("the file is not a spool. Name a new file"),
        Err(error) => Err(error),
    }
}

fn prepare(connection: &Connection) -> Result<()> {
    connection.busy_timeout(PATIENCE)?;
    let sql = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
               FROM pragma_application_id, pragma_user_version";
    let (application, format, tables): (i32, i32, i64) =
        connection.query_row(sql, [], |row| row.try_into())?;
    if tables > 0 && application != APPLICATION_ID {
        return Err(StoreError::Foreign);
    }
    if format > FORMAT {
        return Err(StoreError::Newer { found: format as usize, known: FORMAT as usize });
    }
    // In this locking mode the first write's lock is held until the file is closed. Large pages waste less room.
    connection.execute_batch(
        "PRAGMA page_size = 16384; PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL;
         PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA temp_store = MEMORY;
         PRAGMA wal_autocheckpoint = 512; PRAGMA journal_size_limit = 16777216; BEGIN EXCLUSIVE",
    )?;
    if tables == 0 {
        connection.execute_batch(SCHEMA)?;
        connection.pragma_update(None, "application_id", APPLICATION_ID)?;
        connection.pragma_update(None, "user_version", FORMAT)?;
    }
    Ok(connection.execute_batch("COMMIT")?)
}

/// The spool must not take a disk's last bytes, since emptying it takes some too: the log must fit into the file.
pub(super) fn check_free_space(connection: &Connection, bytes: u64) -> Result<()> {
    let has_room = || {
        let log = std::fs::metadata(format!("{}-wal", connection.path()?)).ok()?.len();
        Some(disk_space(connection)?.free >= log + 3 * bytes + SPARE_BYTES)
    };
    // The log may be all in the file already, and then takes no more.
    if has_room() == Some(false) {
        connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?;
    }
    if has_room() == Some(false) { Err(StoreError::Full) } else { Ok(()) }
}
