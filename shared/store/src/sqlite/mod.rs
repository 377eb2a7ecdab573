//! The store on one SQLite file in WAL mode. `rows` runs the row operations, and `file` what it takes for
//! several processes to share the file.

mod file;
mod rows;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use file::{Checkpointer, DatabaseFile, FileWatcher, Turnstile};
pub(crate) use file::{FLAGS, NewFile, OpenFiles, Snapshot, back_up, create_private_file, disk_space};
use hookshelf_base::Time;
use hookshelf_process::clock;
use r2d2_sqlite::SqliteConnectionManager;
use rows::{Shared, SqliteRows};
use rusqlite::{Connection, ErrorCode};

use super::backend::{Backend, CommitWatcher, Ending, Pool, Rows, Snapshots, WriteConnection};
use super::{DatabaseKind, Durability, Result, StoreError};

#[derive(Debug)]
pub(crate) struct Sqlite {
    file: DatabaseFile,
    shared: Arc<Shared>,
}

impl Sqlite {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        Ok(Self { file: DatabaseFile::open(path)?, shared: Arc::default() })
    }
}

impl Backend for Sqlite {
    fn kind(&self) -> DatabaseKind {
        DatabaseKind::Sqlite
    }

    fn writer(&self, durability: Durability) -> Result<Box<dyn WriteConnection>> {
        let connection = self.file.connect()?;
        connection.execute_batch(match durability {
            Durability::Synced => "PRAGMA synchronous = FULL; PRAGMA cache_size = -3000",
            Durability::Unsynced => "PRAGMA synchronous = NORMAL",
        })?;
        // What is deleted, such as a URL with a password, is overwritten wherever that takes no more writing.
        connection.execute_batch("PRAGMA secure_delete = FAST")?;
        Ok(Box::new(SqliteWriter {
            checkpointer: Checkpointer::start(&self.file)?,
            files: OpenFiles::of(&connection)?,
            connection,
            turnstile: Turnstile::open(&self.file)?,
            shared: self.shared.clone(),
        }))
    }

    fn pool(&self, connections: usize) -> Result<Arc<dyn Pool>> {
        let pool = r2d2::Pool::builder()
            .max_size(connections as u32)
            .idle_timeout(None)
            .max_lifetime(None)
            .test_on_check_out(false)
            .connection_timeout(Duration::from_secs(4))
            .build(self.file.read_only_manager())
            .map_err(|error| StoreError::Other(error.to_string()))?;
        Ok(Arc::new(SqlitePool { pool, shared: self.shared.clone() }))
    }

    fn watcher(&self) -> Result<Box<dyn CommitWatcher>> {
        Ok(Box::new(FileWatcher::open(&self.file)?))
    }

    fn wipe_free_space(&self, is_wanted: &dyn Fn() -> bool) -> Result<()> {
        file::wipe(&self.file, is_wanted)
    }
}

struct SqlitePool {
    pool: r2d2::Pool<SqliteConnectionManager>,
    shared: Arc<Shared>,
}

impl Pool for SqlitePool {}

impl Snapshots for SqlitePool {
    fn snapshot(&self, read: &mut dyn FnMut(&dyn Rows)) -> Result<()> {
        let connection = self.pool.get().map_err(|_| StoreError::Busy)?;
        read(&SqliteRows::begin_read(&connection, &self.shared)?);
        Ok(())
    }
}

struct SqliteWriter {
    checkpointer: Checkpointer,
    connection: Connection,
    files: OpenFiles,
    turnstile: Turnstile,
    shared: Arc<Shared>,
}

impl Snapshots for SqliteWriter {
    fn snapshot(&self, read: &mut dyn FnMut(&dyn Rows)) -> Result<()> {
        read(&SqliteRows::begin_read(&self.connection, &self.shared)?);
        Ok(())
    }
}

impl WriteConnection for SqliteWriter {
    fn transaction(&mut self, work: &mut dyn FnMut(&dyn Rows, Time) -> Ending) -> Result<()> {
        self.files.check(&self.connection)?;
        let sql = self.turnstile.pass(|| SqliteRows::begin_write(&self.connection, &self.shared))?;
        file::format(&self.connection)?;
        let ending = work(&sql, clock::now());
        // Whatever was decided was decided without the damaged row.
        sql.check_no_new_damage()?;
        if let Ending::Commit = ending {
            sql.commit()?;
            // The commit counts only if it went to the file that the next start will open.
            self.files.check(&self.connection)?;
            self.checkpointer.note_write();
        }
        Ok(())
    }

    fn damaged_rows(&self) -> usize {
        self.shared.damage.count()
    }
}

impl Drop for SqliteWriter {
    fn drop(&mut self) {
        let _ = self.files.check(&self.connection);
    }
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        use rusqlite::Error::{
            FromSqlConversionFailure, IntegralValueOutOfRange, InvalidColumnType, Utf8Error,
        };
        match (error.sqlite_error_code(), &error) {
            (Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked), _) => Self::Busy,
            (Some(ErrorCode::DiskFull), _) => Self::Full,
            (Some(ErrorCode::NotADatabase), _) => Self::Foreign,
            // Tables are STRICT, so a value of the wrong kind was not written as it is now.
            (Some(ErrorCode::DatabaseCorrupt), _)
            | (
                _,
                FromSqlConversionFailure(..)
                | IntegralValueOutOfRange(..)
                | InvalidColumnType(..)
                | Utf8Error(..),
            ) => Self::Damaged,
            _ => Self::Other(error.to_string()),
        }
    }
}
