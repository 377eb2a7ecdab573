//! Connections that read.

use std::sync::{Arc, PoisonError, RwLock};

use super::backend::{Pool, Rows, Snapshots};
use super::{Database, Result, StoreError};

/// One consistent view of the database.
#[derive(Clone, Copy)]
pub struct Reader<'c> {
    pub(super) rows: &'c dyn Rows,
}

/// Runs `read` on one snapshot. SQLite's log cannot restart while it runs, so keep it short.
pub(super) fn snapshot<T, E: From<StoreError>>(
    source: &dyn Snapshots,
    read: impl FnOnce(Reader<'_>) -> Result<T, E>,
) -> Result<T, E> {
    let (mut read, mut result) = (Some(read), None);
    source.snapshot(&mut |rows| result = read.take().map(|read| read(Reader { rows })))?;
    result.unwrap_or(Err(StoreError::Closed.into()))
}

pub struct ReadPool(RwLock<Option<Arc<dyn Pool>>>);

impl ReadPool {
    pub const SIZE: usize = 4;

    pub fn open(database: &Database) -> Result<Self> {
        Self::with_size(database, Self::SIZE)
    }

    pub fn with_size(database: &Database, connections: usize) -> Result<Self> {
        Ok(Self(RwLock::new(Some(database.backend.pool(connections)?))))
    }

    /// Blocks until a connection is free.
    pub fn read<T, E: From<StoreError>>(
        &self,
        read: impl FnOnce(Reader<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        let pool = self.0.read().unwrap_or_else(PoisonError::into_inner).clone().ok_or(StoreError::Closed)?;
        snapshot(&*pool, read)
    }

    pub fn close(&self) {
        self.0.write().unwrap_or_else(PoisonError::into_inner).take();
    }
}
