//! Notices that the files which a connection has open are no longer the ones at the database's path.
//!
//! SQLite goes on committing to a file that was removed or replaced, and all of that is lost at the
//! next start.

use std::fs;
use std::os::unix::fs::MetadataExt;

use rusqlite::Connection;

use super::checkpoint::{Mode, checkpoint};
use super::format;
use crate::{Result, StoreError};

pub(crate) struct OpenFiles {
    database: OpenFile,
    log: OpenFile,
    is_replaced: bool,
}

struct OpenFile {
    path: String,
    /// Device and inode, which no other file can get while this one is open.
    identity: (u64, u64),
}

#[derive(PartialEq, Eq)]
enum AtPath {
    Same,
    Nothing,
    Another,
}

impl OpenFile {
    fn at(path: String) -> Result<Self> {
        let metadata = fs::metadata(&path)?;
        Ok(Self { identity: (metadata.dev(), metadata.ino()), path })
    }

    fn at_path(&self) -> Result<AtPath> {
        match fs::metadata(&self.path) {
            Ok(metadata) if (metadata.dev(), metadata.ino()) == self.identity => Ok(AtPath::Same),
            Ok(_) => Ok(AtPath::Another),
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(AtPath::Nothing),
            Err(error) => Err(error.into()),
        }
    }
}

impl OpenFiles {
    pub(crate) fn of(connection: &Connection) -> Result<Self> {
        // The first read opens the log.
        format(connection)?;
        let path = connection.path().unwrap_or_default();
        Ok(Self {
            database: OpenFile::at(path.into())?,
            log: OpenFile::at(format!("{path}-wal"))?,
            is_replaced: false,
        })
    }

    /// Once it has failed, it fails for good. The connection must not be in a transaction.
    pub(crate) fn check(&mut self, connection: &Connection) -> Result<()> {
        if !self.is_replaced {
            let (database, log) = (self.database.at_path()?, self.log.at_path()?);
            self.is_replaced = database != AtPath::Same || log != AtPath::Same;
            match (database, log) {
                (AtPath::Nothing | AtPath::Another, AtPath::Same) => self.retire_log(connection),
                (AtPath::Same, AtPath::Nothing) => drop(empty_log(connection)),
                _ => {}
            }
        }
        if self.is_replaced { Err(StoreError::Replaced) } else { Ok(()) }
    }

    /// The next start would apply the old file's log to whatever file it finds, and so damage it.
    fn retire_log(&self, connection: &Connection) {
        if empty_log(connection) && self.log.at_path() == Ok(AtPath::Same) {
            let _ = fs::remove_file(&self.log.path);
            let _ = fs::remove_file(format!("{}-shm", self.database.path));
        }
    }
}

/// Moves what is in the log into the file that is open, wherever that now is. False if it could not.
fn empty_log(connection: &Connection) -> bool {
    checkpoint(connection, Mode::Truncate).is_ok_and(|it| !it.was_blocked)
}
