//! A consistent copy of a database that is in use.

use std::path::Path;

use super::{DatabaseFile, migrate};
use crate::{Result, StoreError};

pub(crate) fn back_up(path: &Path, copy: &Path) -> Result<()> {
    let connection = DatabaseFile { path: std::path::absolute(path)? }.connect()?;
    if migrate::is_new(&connection)? {
        return Err(StoreError::Foreign);
    }
    // Its temporary tables would otherwise take as much memory as the indexes.
    connection.execute_batch("PRAGMA temp_store = DEFAULT")?;
    connection.execute("VACUUM INTO ?", [std::path::absolute(copy)?.to_string_lossy()])?;
    Ok(())
}
