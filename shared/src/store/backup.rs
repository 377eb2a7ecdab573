//! A consistent copy of a database that is in use.

use std::path::Path;

use super::{Database, Result, StoreError, migrate};

impl Database {
    /// Copies the database at `path`, as it is, into the empty file `copy`. It is one long read, so the
    /// log grows until it ends.
    pub fn back_up(path: &Path, copy: &Path) -> Result<()> {
        let connection = Self { path: std::path::absolute(path)? }.connect()?;
        if migrate::is_new(&connection)? {
            return Err(StoreError::Foreign);
        }
        // Its temporary tables would otherwise take as much memory as the indexes.
        connection.execute_batch("PRAGMA temp_store = DEFAULT")?;
        connection.execute("VACUUM INTO ?", [std::path::absolute(copy)?.to_string_lossy()])?;
        Ok(())
    }
}
