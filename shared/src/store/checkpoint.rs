//! Keeps the write-ahead log short, from a thread beside each writer.
//!
//! SQLite's automatic checkpoint runs inside a commit, and under several writers never finds the
//! quiet moment that it needs to start the log over.

use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rusqlite::Connection;

use super::connection::wait_for_lock;
use super::turnstile::Turnstile;
use super::{Database, Result};

/// 16 MiB. A longer log is no faster, and its checkpoints hold writers up for longer.
const LONG_LOG_PAGES: i64 = 4096;
const REST: Duration = Duration::from_millis(5);

pub(super) struct Checkpointer {
    running: Option<(SyncSender<()>, JoinHandle<()>)>,
}

impl Checkpointer {
    pub fn start(database: &Database) -> Result<Self> {
        let mut connection = database.connect()?;
        // Writers wait while a restart waits for readers, so it soon gives up.
        connection.busy_handler(Some(wait_for_lock::<50>))?;
        let turnstile = Turnstile::open(database)?;
        let (sender, commits) = sync_channel(1);
        let thread = thread::Builder::new()
            .name("checkpoint".into())
            .spawn(move || watch(&connection, &turnstile, &commits))?;
        Ok(Self { running: Some((sender, thread)) })
    }

    pub fn note_write(&self) {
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

fn watch(connection: &Connection, turnstile: &Turnstile, commits: &Receiver<()>) {
    while commits.recv().is_ok() {
        match shorten(connection, turnstile) {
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
fn shorten(connection: &Connection, turnstile: &Turnstile) -> Result<bool> {
    let checkpoint = |mode: &str| -> Result<(bool, i64, i64)> {
        Ok(connection.query_row(&format!("PRAGMA wal_checkpoint({mode})"), [], |row| row.try_into())?)
    };
    let (_, pages, copied) = checkpoint("NOOP")?;
    if pages < LONG_LOG_PAGES || copied == pages {
        return Ok(true);
    }
    // Copy most of it while writers go on; the restart then stops them only for the rest.
    let (another_is_at_it, ..) = checkpoint("PASSIVE")?;
    if another_is_at_it {
        return Ok(true);
    }
    let (blocked, ..) = turnstile.pass(|| checkpoint("RESTART"))?;
    Ok(!blocked)
}
