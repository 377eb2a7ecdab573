//! Connections that read.

use std::sync::Arc;

use hookshelf_core::model::EndpointKey;
use parking_lot::RwLock;

use super::backend::{Pool, Rows, Snapshots};
use super::keys::Keyring;
use super::parsed_settings::ParsedSettings;
use super::{Database, Result, StoreError};

/// One consistent view of the database.
#[derive(Clone, Copy)]
pub struct Reader<'c> {
    pub(super) rows: &'c dyn Rows,
    pub(super) keys: &'c Keyring,
    /// Only in a write transaction.
    pub(super) parsed: Option<&'c ParsedSettings>,
    /// See [`Self::within`].
    pub(super) scope: Option<&'c [EndpointKey]>,
    /// See [`Self::seen_by`].
    pub(super) is_below_admin: bool,
}

/// Runs `read` on one snapshot. SQLite's log cannot restart while it runs, so keep it short.
pub(super) fn snapshot<T, E: From<StoreError>>(
    source: &dyn Snapshots,
    keys: &Keyring,
    read: impl FnOnce(Reader<'_>) -> Result<T, E>,
) -> Result<T, E> {
    let (mut read, mut result) = (Some(read), None);
    source.snapshot(&mut |rows| {
        result = read
            .take()
            .map(|read| read(Reader { rows, keys, parsed: None, scope: None, is_below_admin: false }))
    })?;
    result.unwrap_or(Err(StoreError::Closed.into()))
}

pub struct ReadPool {
    pool: RwLock<Option<Arc<dyn Pool>>>,
    keys: Arc<Keyring>,
}

impl ReadPool {
    pub const SIZE: usize = 4;

    pub fn open(database: &Database) -> Result<Self> {
        Self::with_size(database, Self::SIZE)
    }

    pub fn with_size(database: &Database, connections: usize) -> Result<Self> {
        Ok(Self { pool: RwLock::new(Some(database.backend.pool(connections)?)), keys: database.keys.clone() })
    }

    /// Blocks until a connection is free.
    pub fn read<T, E: From<StoreError>>(
        &self,
        read: impl FnOnce(Reader<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        let pool = self.pool.read().clone().ok_or(StoreError::Closed)?;
        snapshot(&*pool, &self.keys, read)
    }

    pub fn close(&self) {
        self.pool.write().take();
    }
}
