//! The connection that writes, and its transactions.

use std::ops::Deref;
use std::sync::Arc;
use std::time::Instant;

use hookshelf_base::Time;

use super::backend::{Ending, Rows, WriteConnection};
use super::keys::Keyring;
use super::parsed_settings::ParsedSettings;
use super::reader::snapshot;
use super::{Database, DatabaseKind, Reader, Result, StoreError};

const MOST_CONFLICTS: usize = 3;

#[derive(Clone, Copy, Debug)]
pub enum Durability {
    /// A commit returns once it is on the disk.
    Synced,
    /// A power cut may undo the last commits. Enough for a forwarder: that only repeats a delivery.
    Unsynced,
}

pub struct Writer {
    connection: Box<dyn WriteConnection>,
    keys: Arc<Keyring>,
    parsed: ParsedSettings,
    pub(super) kind: DatabaseKind,
}

/// A write transaction. It reads too, and sees all its own writes.
pub struct Txn<'c> {
    reader: Reader<'c>,
    /// When it began.
    pub now: Time,
    pub(super) began: Instant,
    /// Set it to have everything undone at the end.
    pub is_trial: bool,
}

impl Writer {
    pub fn open(database: &Database, durability: Durability) -> Result<Self> {
        Ok(Self {
            connection: database.backend.writer(durability)?,
            keys: database.keys.clone(),
            parsed: ParsedSettings::default(),
            kind: database.backend.kind(),
        })
    }

    /// Commits what `work` does, or nothing if it fails.
    pub fn write<T, E: From<StoreError>>(
        &mut self,
        work: impl FnOnce(&mut Txn<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        self.transact(work)?
    }

    /// Like [`Self::write`], but it may run `work` more than once, so `work` must be safe to repeat.
    ///
    /// It retries a few times after a [`StoreError::Conflict`]. It also retries whenever the transaction found a
    /// newly damaged row, because the next try leaves that row out.
    pub fn write_with_retries<T, E: From<StoreError>>(
        &mut self,
        mut work: impl FnMut(&mut Txn<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        let mut conflicts = 0;
        loop {
            let known = self.connection.damaged_rows();
            match self.transact(&mut work) {
                Err(StoreError::Conflict) if conflicts < MOST_CONFLICTS => conflicts += 1,
                Err(_) | Ok(Err(_)) if self.connection.damaged_rows() > known => {}
                result => return result?,
            }
        }
    }

    /// Runs `work` in one transaction. The outer error comes from the database, and the inner one from `work`.
    fn transact<T, E>(&mut self, work: impl FnOnce(&mut Txn<'_>) -> Result<T, E>) -> Result<Result<T, E>> {
        let (mut work, mut result) = (Some(work), None);
        self.connection.transaction(&mut |rows, now| {
            let mut txn = Txn::new(rows, &self.keys, now);
            txn.reader.parsed = Some(&self.parsed);
            result = work.take().map(|work| work(&mut txn));
            if matches!(result, Some(Ok(_))) && !txn.is_trial { Ending::Commit } else { Ending::RollBack }
        })?;
        result.ok_or(StoreError::Closed)
    }

    pub fn read<T>(&self, read: impl FnOnce(Reader<'_>) -> Result<T>) -> Result<T> {
        snapshot(&*self.connection, &self.keys, read)
    }
}

impl<'c> Txn<'c> {
    pub(super) fn new(rows: &'c dyn Rows, keys: &'c Keyring, now: Time) -> Self {
        Self {
            reader: Reader { rows, keys, parsed: None, scope: None, is_below_admin: false },
            now,
            began: Instant::now(),
            is_trial: false,
        }
    }
}

impl<'c> Deref for Txn<'c> {
    type Target = Reader<'c>;

    fn deref(&self) -> &Reader<'c> {
        &self.reader
    }
}
