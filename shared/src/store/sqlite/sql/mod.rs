//! The row operations in SQLite's dialect. A statement costs no round trip here, so an operation on a
//! set is a loop over one prepared statement.

mod attachments;
mod attempts;
mod columns;
mod config;
mod counts;
mod damage;
mod deliveries;
mod event_index;
mod events;
mod failures;
mod feed;
mod listing;
pub(super) mod queue;
mod service;
mod stats;
mod team;

use std::cell::{Cell, RefCell};

use damage::Damage;
pub use event_index::index_all_events;
use event_index::{IndexChanges, RecentOwners};
use rusqlite::types::FromSql;
use rusqlite::{CachedStatement, Connection, OptionalExtension, Params, Row};

use crate::store::backend::Rows;
use crate::store::{DatabaseKind, Result};

/// What all of a process's connections know.
#[derive(Debug, Default)]
pub struct Shared {
    pub damage: Damage,
    recent_owners: RecentOwners,
}

/// A connection in a transaction, which is rolled back when this is dropped.
pub struct Sql<'c> {
    connection: &'c Connection,
    shared: &'c Shared,
    index_changes: RefCell<IndexChanges>,
    is_writing: bool,
    has_met_damage: Cell<bool>,
    is_overwriting: Cell<bool>,
}

impl Rows for Sql<'_> {
    fn kind(&self) -> DatabaseKind {
        DatabaseKind::Sqlite
    }

    fn overwrite_what_is_removed(&self) -> Result<()> {
        self.is_overwriting.set(true);
        Ok(self.connection.execute_batch("PRAGMA secure_delete = ON")?)
    }

    #[cfg(test)]
    fn count_rows(&self, table: &str) -> Result<i64> {
        Ok(self.value(&format!("SELECT count(*) FROM {table}"), [])?.unwrap_or(0))
    }
}

impl<'c> Sql<'c> {
    pub fn begin_read(connection: &'c Connection, shared: &'c Shared) -> Result<Self> {
        Self::begin(connection, shared, "BEGIN")
    }

    pub fn begin_write(connection: &'c Connection, shared: &'c Shared) -> Result<Self> {
        let mut sql = Self::begin(connection, shared, "BEGIN IMMEDIATE")?;
        sql.is_writing = true;
        Ok(sql)
    }

    fn begin(connection: &'c Connection, shared: &'c Shared, statement: &str) -> Result<Self> {
        connection.prepare_cached(statement)?.execute([])?;
        Ok(Self {
            connection,
            shared,
            index_changes: RefCell::default(),
            is_writing: false,
            has_met_damage: Cell::new(false),
            is_overwriting: Cell::new(false),
        })
    }

    pub fn commit(self) -> Result<()> {
        self.run("COMMIT", [])?;
        self.shared.recent_owners.note_commit(self.index_changes.take());
        Ok(())
    }

    fn prepare(&self, sql: &str) -> Result<Statement<'c>> {
        Ok(Statement(self.connection.prepare_cached(sql)?))
    }

    /// Calls `work` with the statement for each item.
    fn each<I, T>(
        &self,
        sql: &str,
        items: impl IntoIterator<Item = I>,
        mut work: impl FnMut(&mut Statement<'c>, I) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut items = items.into_iter().peekable();
        if items.peek().is_none() {
            return Ok(Vec::new());
        }
        let (mut statement, mut results) = (self.prepare(sql)?, Vec::with_capacity(items.size_hint().0));
        for item in items {
            results.push(work(&mut statement, item)?);
        }
        Ok(results)
    }

    fn value<T: FromSql>(&self, sql: &str, params: impl Params) -> Result<Option<T>> {
        self.prepare(sql)?.value(params)
    }

    fn all<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        self.prepare(sql)?.first(usize::MAX, params, read)
    }

    fn run(&self, sql: &str, params: impl Params) -> Result<usize> {
        self.prepare(sql)?.run(params)
    }
}

impl Drop for Sql<'_> {
    fn drop(&mut self) {
        if !self.connection.is_autocommit() {
            let _ = self.run("ROLLBACK", []);
        }
        if self.is_overwriting.get() {
            let _ = self.connection.execute_batch("PRAGMA secure_delete = FAST");
        }
    }
}

struct Statement<'c>(CachedStatement<'c>);

impl Statement<'_> {
    fn one<T>(
        &mut self,
        params: impl Params,
        read: impl FnOnce(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.0.query_row(params, read).optional()?)
    }

    /// The first column of the first row; `None` if there is no row or it is NULL.
    fn value<T: FromSql>(&mut self, params: impl Params) -> Result<Option<T>> {
        Ok(self.one(params, |row| row.get::<_, Option<T>>(0))?.flatten())
    }

    /// Stops after `limit` rows. A bound `LIMIT` would have SQLite plan the statement again each time.
    fn first<T>(
        &mut self,
        limit: usize,
        params: impl Params,
        read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        Ok(self.0.query_map(params, read)?.take(limit).collect::<Result<_, _>>()?)
    }

    /// Gives how many rows it changed.
    fn run(&mut self, params: impl Params) -> Result<usize> {
        Ok(self.0.execute(params)?)
    }
}

fn first_column<T: FromSql>(row: &Row<'_>) -> rusqlite::Result<T> {
    row.get(0)
}

/// The bytes of a text or a blob, whatever they are.
fn bytes_at(row: &Row<'_>, column: usize) -> rusqlite::Result<Vec<u8>> {
    Ok(row.get_ref(column)?.as_bytes()?.to_vec())
}
