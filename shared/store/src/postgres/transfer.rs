//! PostgreSQL as the source or the target of a copy.

use std::pin::pin;

use futures_util::TryStreamExt;
use tokio_postgres::binary_copy::BinaryCopyInWriter;
use tokio_postgres::types::Type;

use super::address::Address;
use super::connection::Connection;
use super::migrate::{self, LONG_PATIENCE};
use super::server::{Server, check_server};
use super::values::Encoded;
use crate::sql::{Columns, Value};
use crate::transfer::{Source, TABLES, Target, Visit};
use crate::{Result, StoreError};

/// The columns that SQLite does not have. Their defaults are right for restored rows.
const OWN_COLUMNS: [&str; 6] =
    ["has_work", "arrivals", "untried_from", "leased_from", "retries_from", "retried_from"];
const NO_TIMEOUTS: &str =
    "SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0;";

/// A connection in a transaction.
pub(crate) struct Snapshot(Connection);

/// A connection in the one transaction of a restore.
pub(crate) struct EmptyDatabase(Connection);

impl Snapshot {
    pub(crate) fn open(url: &str) -> Result<Self> {
        let connection = Server::new(Address::parse(url)?).connect_plainly()?;
        connection
            .run(LONG_PATIENCE, &format!("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {NO_TIMEOUTS}"))?;
        migrate::check_exact_format(&connection)?;
        Ok(Self(connection))
    }
}

impl Source for Snapshot {
    fn read(&self, table: &str, columns: &[String], visit: Visit<'_>) -> Result<()> {
        let Self(connection) = self;
        let sql = format!("SELECT {} FROM {table}", columns.join(", "));
        let mut rows = pin!(connection.wait(LONG_PATIENCE, connection.client.query_raw(&sql, [0i64; 0]))?);
        while let Some(row) = connection.wait(LONG_PATIENCE, rows.try_next())? {
            visit((0..row.len()).map(|column| row.at(column)).collect::<Result<_>>()?)?;
        }
        Ok(())
    }

    fn last_destination_id(&self) -> Result<i64> {
        let found = self
            .0
            .run(LONG_PATIENCE, "SELECT last_value - (NOT is_called)::integer FROM destination_id_seq")?;
        found.concat().parse().map_err(|_| StoreError::Foreign)
    }
}

impl EmptyDatabase {
    pub(crate) fn open(url: &str) -> Result<Self> {
        let (connection, _) = check_server(&Server::new(Address::parse(url)?))?;
        migrate::begin(&connection)?;
        migrate::check_exact_format(&connection)?;
        // Check twice. The lock blocks running receivers and forwarders, so a database that is in use is rejected by
        // the first check, before the lock is taken.
        for lock in ["", "LOCK hookshelf_format;"] {
            if !connection.run(LONG_PATIENCE, &format!("{lock} SELECT 1 FROM endpoint LIMIT 1"))?.is_empty() {
                return Err(StoreError::NotEmpty);
            }
        }
        // A database with no endpoint can still have rows in these. The backup replaces them, as it does on SQLite.
        let deletions =
            ["counter", "session", "note", "token", "audit"].map(|table| format!("DELETE FROM {table};"));
        connection.run(LONG_PATIENCE, &format!("{NO_TIMEOUTS} {}", deletions.concat()))?;
        Ok(Self(connection))
    }
}

impl Target for EmptyDatabase {
    fn columns(&self, table: &str) -> Result<Vec<String>> {
        let statement =
            self.0.wait(LONG_PATIENCE, self.0.client.prepare(&format!("SELECT * FROM {table}")))?;
        let names = statement.columns().iter().map(|column| column.name());
        Ok(names.filter(|name| !OWN_COLUMNS.contains(name)).map(Into::into).collect())
    }

    fn write(
        &self,
        table: &str,
        columns: &[String],
        rows: &mut dyn FnMut(Visit<'_>) -> Result<()>,
    ) -> Result<()> {
        let (Self(connection), columns) = (self, columns.join(", "));
        let statement = connection
            .wait(LONG_PATIENCE, connection.client.prepare(&format!("SELECT {columns} FROM {table}")))?;
        let types: Vec<Type> = statement.columns().iter().map(|column| column.type_().clone()).collect();
        let copy = format!("COPY {table} ({columns}) FROM STDIN BINARY");
        let mut writer = pin!(BinaryCopyInWriter::new(
            connection.wait(LONG_PATIENCE, connection.client.copy_in(&copy))?,
            &types
        ));
        rows(&mut |row| {
            let values: Vec<Encoded> = row
                .into_iter()
                .zip(&types)
                .map(|(stored, kind)| Encoded::new(&Value::from(stored), kind))
                .collect::<Result<_>>()?;
            connection.wait(LONG_PATIENCE, writer.as_mut().write_raw(values))
        })?;
        connection.wait(LONG_PATIENCE, writer.finish()).map(drop)
    }

    fn finish(self, last_destination_id: i64) -> Result<()> {
        let sql = format!(
            "DELETE FROM counter WHERE name = 'indexed';
             INSERT INTO counter VALUES ('delivery', 0), ('configuration', 0) ON CONFLICT DO NOTHING;
             SELECT setval('endpoint_id_seq', coalesce(max(id), 0) + 1, false) FROM endpoint;
             SELECT setval('destination_id_seq', {last_destination_id} + 1, false);
             ANALYZE {}; COMMIT",
            TABLES.join(", ")
        );
        self.0.run(LONG_PATIENCE, &sql).map(drop)
    }
}
