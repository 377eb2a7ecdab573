//! Connections that read.

use std::sync::{PoisonError, RwLock};
use std::time::Duration;

use r2d2_sqlite::SqliteConnectionManager;
use rusqlite::{Connection, OptionalExtension, Params, Row};

use super::connection::{FLAGS, configure};
use super::{Database, Result, StoreError};

/// One consistent view of the database.
#[derive(Clone, Copy)]
pub struct Reader<'c> {
    pub(super) connection: &'c Connection,
}

impl Reader<'_> {
    pub(super) fn one<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnOnce(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.connection.prepare_cached(sql)?.query_row(params, read).optional()?)
    }

    /// The first column of the first row; `None` if there is no row or it is NULL.
    pub(super) fn value<T: rusqlite::types::FromSql>(
        &self,
        sql: &str,
        params: impl Params,
    ) -> Result<Option<T>> {
        Ok(self.one(sql, params, |row| row.get::<_, Option<T>>(0))?.flatten())
    }

    pub(super) fn all<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        self.first(usize::MAX, sql, params, read)
    }

    /// Stops after `limit` rows. A bound `LIMIT` would have SQLite plan the statement anew each time.
    pub(super) fn first<T>(
        &self,
        limit: usize,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        Ok(self
            .connection
            .prepare_cached(sql)?
            .query_map(params, read)?
            .take(limit)
            .collect::<Result<_, _>>()?)
    }

    /// Returns how many rows it changed.
    pub(super) fn run(&self, sql: &str, params: impl Params) -> Result<usize> {
        Ok(self.connection.prepare_cached(sql)?.execute(params)?)
    }
}

/// Runs `read` on one snapshot. The log cannot restart while it runs, so keep it short.
pub(super) fn snapshot<T, E: From<StoreError>>(
    connection: &Connection,
    read: impl FnOnce(Reader<'_>) -> Result<T, E>,
) -> Result<T, E> {
    let _rolled_back_on_drop = connection.unchecked_transaction().map_err(StoreError::from)?;
    read(Reader { connection })
}

pub struct ReadPool(RwLock<Option<r2d2::Pool<SqliteConnectionManager>>>);

impl ReadPool {
    pub const SIZE: usize = 4;

    pub fn open(database: &Database) -> Result<Self> {
        let manager =
            SqliteConnectionManager::file(&database.path).with_flags(FLAGS).with_init(|connection| {
                configure(connection)?;
                connection.execute_batch("PRAGMA query_only = ON; PRAGMA cache_size = -1000")
            });
        let pool = r2d2::Pool::builder()
            .max_size(Self::SIZE as u32)
            .idle_timeout(None)
            .max_lifetime(None)
            .test_on_check_out(false)
            .connection_timeout(Duration::from_secs(4))
            .build(manager);
        Ok(Self(RwLock::new(Some(pool.map_err(|error| StoreError::Other(error.to_string()))?))))
    }

    /// Blocks until a connection is free.
    pub fn read<T, E: From<StoreError>>(
        &self,
        read: impl FnOnce(Reader<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        let pool = self.0.read().unwrap_or_else(PoisonError::into_inner).clone().ok_or(StoreError::Closed)?;
        let connection = pool.get().map_err(|_| StoreError::Busy)?;
        snapshot(&connection, read)
    }

    pub fn close(&self) {
        self.0.write().unwrap_or_else(PoisonError::into_inner).take();
    }
}
