//! Makes writers take turns.
//!
//! SQLite's write lock has no queue, so a busy receiver would take it again before a waiting
//! forwarder woke. Whoever waits for that lock holds this one, and the last writer must pass it
//! before it can start again. It only orders writers: one that cannot get it goes ahead anyway.

use std::fs::{File, OpenOptions, TryLockError};
use std::os::unix::fs::OpenOptionsExt;
use std::time::{Duration, Instant};

use super::DatabaseFile;
use super::connection::{OWNER_ONLY, pause};
use crate::store::Result;

/// How long a writer waits for the file lock. If a frozen process holds it, every write is delayed by this much.
const PATIENCE: Duration = Duration::from_millis(50);

pub struct Turnstile(File);

impl Turnstile {
    pub fn open(database: &DatabaseFile) -> Result<Self> {
        Ok(Self(
            OpenOptions::new().append(true).create(true).mode(OWNER_ONLY).open(database.sibling("-turn"))?,
        ))
    }

    pub fn pass<T>(&self, take_write_lock: impl FnOnce() -> T) -> T {
        let since = Instant::now();
        while matches!(self.0.try_lock(), Err(TryLockError::WouldBlock)) && pause(since, PATIENCE) {}
        let result = take_write_lock();
        let _ = self.0.unlock();
        result
    }
}
