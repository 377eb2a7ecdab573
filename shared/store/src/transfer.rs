//! Copies everything from one database to another, of either kind. Both kinds have the same tables and
//! columns, so the rows go across as they are.

use super::Result;
use super::sql::Stored;

/// All that holds what users stored. The rest is made again by whichever database gets it.
pub(crate) const TABLES: [&str; 24] = [
    "counter",
    "endpoint",
    "destination",
    "payload",
    "delivery",
    "forward",
    "place",
    "attempt",
    "response",
    "attachment",
    "remembered_event",
    "tally",
    "total",
    "session",
    "miss",
    "failure",
    "stat",
    "last_event",
    "note",
    "token",
    "audit",
    "spool",
    "catch_up",
    "missing_event",
];

/// How far a copy has come.
#[derive(Clone, Copy, Debug)]
pub struct Copied {
    pub table: &'static str,
    /// Of that table.
    pub rows: u64,
}

/// Gets each row. Text comes as bytes, and a flag as an integer: the target's column says what it is.
pub(crate) type Visit<'v> = &'v mut dyn FnMut(Vec<Stored<'_>>) -> Result<()>;

/// One snapshot of a database.
pub(crate) trait Source {
    fn read(&self, table: &str, columns: &[String], visit: Visit<'_>) -> Result<()>;
    /// The highest destination id ever given out. That destination may have been deleted, but its id
    /// must not be reused.
    fn last_destination_id(&self) -> Result<i64>;
}

/// An empty database. It keeps nothing unless it is finished.
pub(crate) trait Target {
    /// The columns that both kinds of database have.
    fn columns(&self, table: &str) -> Result<Vec<String>>;
    /// `rows` calls its argument with each row.
    fn write(
        &self,
        table: &str,
        columns: &[String],
        rows: &mut dyn FnMut(Visit<'_>) -> Result<()>,
    ) -> Result<()>;
    fn finish(self, last_destination_id: i64) -> Result<()>;
}

pub(crate) fn copy(
    source: &impl Source,
    target: impl Target,
    progress: &mut dyn FnMut(Copied),
) -> Result<()> {
    for table in TABLES {
        let (columns, mut rows) = (target.columns(table)?, 0);
        target.write(table, &columns, &mut |write| {
            source.read(table, &columns, &mut |row| {
                rows += 1;
                write(row).map(|()| progress(Copied { table, rows }))
            })
        })?;
    }
    target.finish(source.last_destination_id()?)
}
