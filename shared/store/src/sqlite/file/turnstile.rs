//! Makes writers take turns.
//!
//! SQLite's write lock has no queue, so a busy receiver would take it again before a waiting
//! forwarder woke. Whoever waits for that lock holds this one, and the last writer must pass it
//! before it can start again. It only orders writers: one that cannot get it goes ahead anyway.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::os::unix::fs::OpenOptionsExt;
use std::time::{Duration, Instant};

use super::DatabaseFile;
use super::connection::OWNER_ONLY;
use super::waiting::pause;
use crate::Result;

/// How long a writer waits for the file lock. If a frozen process holds it, every write is delayed by this much.
const PATIENCE: Duration = Duration::from_millis(50);

/// Empty if the file is another user's alone.
pub(crate) struct Turnstile(Option<File>);

impl Turnstile {
    pub(crate) fn open(database: &DatabaseFile) -> Result<Self> {
        // Whoever may use the database may lock this, whatever the umask of the process that made it.
        let (path, mode) = (database.sibling("-turn"), fs::metadata(&database.path)?.permissions());
        match OpenOptions::new().write(true).create_new(true).mode(OWNER_ONLY).open(&path) {
            Ok(file) => Ok(file.set_permissions(mode).map(|()| Self(Some(file)))?),
            Err(_) => Ok(Self(File::open(path).ok())),
        }
    }

    pub(crate) fn pass<T>(&self, take_write_lock: impl FnOnce() -> T) -> T {
        let Some(file) = &self.0 else { return take_write_lock() };
        let since = Instant::now();
        while matches!(file.try_lock(), Err(TryLockError::WouldBlock)) && pause(since, PATIENCE) {}
        let result = take_write_lock();
        let _ = file.unlock();
        result
    }
}
