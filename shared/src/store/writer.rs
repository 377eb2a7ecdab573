//! The connection that writes, and its transactions.

use std::ops::Deref;

use rusqlite::Connection;

use super::checkpoint::Checkpointer;
use super::ledger::Ledger;
use super::reader::snapshot;
use super::turnstile::Turnstile;
use super::{Database, Reader, Result, StoreError, migrate};
use crate::model::Time;

#[derive(Clone, Copy, Debug)]
pub enum Durability {
    /// A commit returns once it is on the disk.
    Synced,
    /// A power cut may undo the last commits. Enough for a forwarder: that only repeats a delivery.
    Unsynced,
}

pub struct Writer {
    checkpointer: Checkpointer,
    connection: Connection,
    turnstile: Turnstile,
}

/// A write transaction. It reads too, and sees its own writes, except counts: those are written
/// when it commits.
pub struct Txn<'c> {
    reader: Reader<'c>,
    /// When it got the write lock.
    pub now: Time,
    /// Set it to have everything undone at the end.
    pub is_trial: bool,
    pub(super) ledger: Ledger,
}

impl Writer {
    pub fn open(database: &Database, durability: Durability) -> Result<Self> {
        let connection = database.connect()?;
        connection.execute_batch(match durability {
            Durability::Synced => "PRAGMA synchronous = FULL; PRAGMA cache_size = -6000",
            Durability::Unsynced => "PRAGMA synchronous = NORMAL",
        })?;
        Ok(Self {
            checkpointer: Checkpointer::start(database)?,
            connection,
            turnstile: Turnstile::open(database)?,
        })
    }

    /// Commits what `work` does, or nothing if it fails.
    pub fn write<T, E: From<StoreError>>(
        &mut self,
        work: impl FnOnce(&mut Txn<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        self.write_by(Time::now, work)
    }

    pub(super) fn write_by<T, E: From<StoreError>>(
        &mut self,
        clock: impl FnOnce() -> Time,
        work: impl FnOnce(&mut Txn<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        let reader = Reader { connection: &self.connection };
        self.turnstile.pass(|| reader.run("BEGIN IMMEDIATE", []))?;
        let mut txn = Txn { reader, now: clock(), is_trial: false, ledger: Ledger::default() };
        migrate::format(&self.connection)?;
        let value = work(&mut txn)?;
        if txn.is_trial {
            return Ok(value);
        }
        txn.flush_ledger()?;
        txn.run("COMMIT", [])?;
        self.checkpointer.note_write();
        Ok(value)
    }

    pub fn read<T>(&self, read: impl FnOnce(Reader<'_>) -> Result<T>) -> Result<T> {
        snapshot(&self.connection, read)
    }
}

impl<'c> Deref for Txn<'c> {
    type Target = Reader<'c>;

    fn deref(&self) -> &Reader<'c> {
        &self.reader
    }
}

impl Drop for Txn<'_> {
    fn drop(&mut self) {
        if !self.connection.is_autocommit() {
            let _ = self.run("ROLLBACK", []);
        }
    }
}
