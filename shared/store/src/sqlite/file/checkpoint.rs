//! Keeps the write-ahead log short, from a thread beside each writer.
//!
//! SQLite's automatic checkpoint runs inside a commit, and under several writers never finds the
//! quiet moment that it needs to start the log over.

use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rusqlite::Connection;

use super::DatabaseFile;
use super::turnstile::Turnstile;
use super::waiting::wait_for_lock;
use crate::Result;

/// 16 MiB. A longer log is no faster, and its checkpoints hold writers up for longer.
const LONG_LOG_PAGES: i64 = 4096;
const REST: Duration = Duration::from_millis(5);

pub(crate) struct Checkpointer {
    running: Option<(SyncSender<()>, JoinHandle<()>)>,
}

impl Checkpointer {
    pub(crate) fn start(database: &DatabaseFile) -> Result<Self> {
        let mut connection = database.connect()?;
        // Writers wait while a restart waits for readers, so it soon gives up.
        connection.busy_handler(Some(wait_for_lock::<50>))?;
        let log = Log { connection, turnstile: Turnstile::open(database)?, database: database.clone() };
        let (sender, commits) = sync_channel(1);
        let thread = thread::Builder::new().name("checkpoint".into()).spawn(move || log.watch(&commits))?;
        Ok(Self { running: Some((sender, thread)) })
    }

    pub(crate) fn note_write(&self) {
        if let Some((sender, _)) = &self.running {
            let _ = sender.try_send(());
        }
    }
}

impl Drop for Checkpointer {
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.running.take() {
            drop(sender);
            let _ = thread.join();
        }
    }
}

struct Log {
    connection: Connection,
    turnstile: Turnstile,
    database: DatabaseFile,
}

/// See <https://sqlite.org/pragma.html#pragma_wal_checkpoint>.
#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "UPPERCASE")]
pub(super) enum Mode {
    /// Only reports.
    Noop,
    /// Copies what it can without waiting for anyone.
    Passive,
    /// Copies everything, so that the next writer starts the log over.
    Restart,
    /// The same, and it empties the log's file.
    Truncate,
}

pub(super) struct Checkpoint {
    pub was_blocked: bool,
    /// The pages in the log.
    pages: i64,
    /// How many of them have been copied to the database file.
    copied: i64,
}

impl Checkpoint {
    /// Whether the main file now has every commit.
    pub(super) fn is_complete(&self) -> bool {
        !self.was_blocked && self.copied == self.pages
    }
}

pub(super) fn checkpoint(connection: &Connection, mode: Mode) -> Result<Checkpoint> {
    Ok(connection.query_row(&format!("PRAGMA wal_checkpoint({mode})"), [], |row| {
        Ok(Checkpoint { was_blocked: row.get(0)?, pages: row.get(1)?, copied: row.get(2)? })
    })?)
}

impl Log {
    fn watch(self, commits: &Receiver<()>) {
        while commits.recv().is_ok() {
            match self.shorten() {
                Ok(true) => thread::sleep(REST),
                // Someone's long read is in the way; trying again at once would only hold up writers.
                Ok(false) => thread::sleep(REST * 40),
                Err(error) => {
                    log::warn!("could not checkpoint the database: {error}");
                    thread::sleep(REST * 100);
                }
            }
        }
    }

    /// False if the log is long and could not be restarted.
    fn shorten(&self) -> Result<bool> {
        let Checkpoint { pages, copied, .. } = checkpoint(&self.connection, Mode::Noop)?;
        if pages < LONG_LOG_PAGES || copied == pages {
            return Ok(true);
        }
        // Copy and sync most of it while writers go on; the restart then stops them only for the rest.
        if checkpoint(&self.connection, Mode::Passive)?.was_blocked {
            // Another process is checkpointing.
            return Ok(true);
        }
        // SQLite syncs only in a checkpoint that reaches the end of the log.
        self.database.handle()?.sync_data()?;
        Ok(!self.turnstile.pass(|| checkpoint(&self.connection, Mode::Restart))?.was_blocked)
    }
}
