//! A file as the source or the target of a copy.

use std::fs::File;
use std::path::{Path, PathBuf};

use hookshelf_core::model::Target as RequestTarget;
use hookshelf_core::rules::admit::EventHash;
use rusqlite::types::{ToSqlOutput, ValueRef};
use rusqlite::{Connection, OpenFlags, params_from_iter};
use tempfile::{TempDir, TempPath};

use super::{DatabaseFile, migrate};
use crate::sql::{Columns, Stored};
use crate::sqlite::rows::index_all_events;
use crate::tables::EventRole;
use crate::transfer::{Source, Target, Visit};
use crate::{Result, StoreError};

/// A connection in a transaction. The file itself is never changed.
pub(crate) struct Snapshot {
    connection: Connection,
    /// It holds a migrated copy, if the file is in an older format.
    _folder: Option<TempDir>,
}

/// It is written under another name, and takes its own only when it is whole.
pub(crate) struct NewFile {
    connection: Connection,
    partial: TempPath,
    path: PathBuf,
}

impl Snapshot {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let mut connection =
            Connection::open_with_flags(std::path::absolute(path)?, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
        if migrate::is_new(&connection)? {
            return Err(StoreError::Foreign);
        }
        let mut folder = None;
        if !migrate::is_current(&connection)? {
            let copy = folder.insert(TempDir::with_prefix("hookshelf-restore-")?).path().join("copy");
            connection.execute("VACUUM INTO ?", [copy.to_string_lossy()])?;
            connection = DatabaseFile::open(&copy)?.connect()?;
        }
        connection.execute_batch("BEGIN")?;
        Ok(Self { connection, _folder: folder })
    }
}

impl Source for Snapshot {
    fn read(&self, table: &str, columns: &[String], visit: Visit<'_>) -> Result<()> {
        // PostgreSQL finds an owner only by a role that covers its URL.
        const FOR_ROLE: &str = ", event_id, iif(holds_event = 1, (SELECT target FROM payload WHERE payload.id = payload_id), NULL)";
        let role_at = columns.iter().position(|name| name == "holds_event");
        let sql = format!(
            "SELECT {}{} FROM {table}",
            columns.join(", "),
            if role_at.is_some() { FOR_ROLE } else { "" }
        );
        let mut statement = self.connection.prepare(&sql)?;
        let mut rows = statement.query([])?;
        while let Some(row) = rows.next()? {
            let mut values: Vec<Stored<'_>> =
                (0..columns.len()).map(|column| row.at(column)).collect::<Result<_>>()?;
            if let Some(index) = role_at
                && let (Some::<String>(id), Some(target)) =
                    (row.get(columns.len())?, row.get(columns.len() + 1)?)
            {
                values[index] =
                    Stored::Integer(EventRole::owner(EventHash::new(&id, &RequestTarget(target))).0);
            }
            visit(values)?;
        }
        Ok(())
    }

    fn last_destination_id(&self) -> Result<i64> {
        let sql = "SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'destination'";
        Ok(self.connection.query_row(sql, [], |row| row.get(0))?)
    }
}

impl NewFile {
    /// A database that is at `path` must be empty, and is replaced.
    pub(crate) fn create(path: &Path) -> Result<Self> {
        let path = std::path::absolute(path)?;
        let folder = DatabaseFile::create_folder(&path)?;
        clear_the_way(&path)?;
        let partial =
            tempfile::Builder::new().prefix(".hookshelf-partial-").tempfile_in(folder)?.into_temp_path();
        let connection = DatabaseFile::open(&partial)?.connect()?;
        // Until it is whole it is worth nothing, so it needs no journal and only one sync.
        connection.execute_batch(
            "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -64000; BEGIN",
        )?;
        Ok(Self { connection, partial, path })
    }

    fn column_names(&self, table: &str, condition: &str) -> Result<Vec<String>> {
        let mut select =
            self.connection.prepare(&format!("SELECT name FROM pragma_table_info(?) WHERE {condition}"))?;
        Ok(select.query_map([table], |row| row.get(0))?.collect::<Result<_, _>>()?)
    }
}

/// A log that stayed behind would be applied to the new file, and damage it.
fn clear_the_way(path: &Path) -> Result<()> {
    if !path.exists() && !(DatabaseFile { path: path.into() }).sibling("-wal").exists() {
        return Ok(());
    }
    let connection = DatabaseFile::open(path)?.connect()?;
    if connection.query_row("SELECT EXISTS (SELECT 1 FROM endpoint)", [], |row| row.get(0))? {
        return Err(StoreError::NotEmpty);
    }
    // Only the last connection to a file can take it out of WAL mode.
    let in_use = |_| StoreError::Other("it is in use. Stop every hookshelf process first".into());
    connection.execute_batch("PRAGMA journal_mode = DELETE").map_err(in_use)?;
    Ok(std::fs::remove_file(path)?)
}

impl Target for NewFile {
    fn columns(&self, table: &str) -> Result<Vec<String>> {
        self.column_names(table, if table == "response" { "name != 'id'" } else { "true" })
    }

    fn write(
        &self,
        table: &str,
        columns: &[String],
        rows: &mut dyn FnMut(Visit<'_>) -> Result<()>,
    ) -> Result<()> {
        let text_columns = self.column_names(table, "type = 'TEXT'")?;
        let is_text: Vec<bool> = columns.iter().map(|name| text_columns.contains(name)).collect();
        let sql = format!(
            "INSERT INTO {table} ({}) VALUES ({})",
            columns.join(", "),
            vec!["?"; columns.len()].join(", ")
        );
        let mut insert = self.connection.prepare(&sql)?;
        rows(&mut |row| {
            let values = row.iter().zip(&is_text).map(|(value, is_text)| match value {
                Stored::Null => ValueRef::Null,
                Stored::Integer(number) => ValueRef::Integer(*number),
                Stored::Bytes(bytes) if *is_text => ValueRef::Text(bytes),
                Stored::Bytes(bytes) => ValueRef::Blob(bytes),
            });
            Ok(insert.execute(params_from_iter(values.map(ToSqlOutput::Borrowed))).map(drop)?)
        })
    }

    fn finish(self, last_destination_id: i64) -> Result<()> {
        let Self { connection, partial, path } = self;
        index_all_events(&connection)?;
        connection.execute_batch(&format!(
            "DELETE FROM sqlite_sequence WHERE name = 'destination';
             INSERT INTO sqlite_sequence VALUES ('destination', {last_destination_id}); COMMIT"
        ))?;
        connection.close().map_err(|(_, error)| error)?;
        File::open(&partial)?.sync_all()?;
        partial.persist_noclobber(&path).map_err(|failed| failed.error)?;
        Ok(File::open(path.parent().unwrap_or(&path))?.sync_all()?)
    }
}
