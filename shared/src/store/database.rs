//! Opens a database.

use std::path::Path;
use std::sync::Arc;

use super::backend::Backend;
use super::{Result, sqlite};

/// A database that exists and is in this release's format.
#[derive(Clone, Debug)]
pub struct Database {
    pub(super) backend: Arc<dyn Backend>,
}

impl Database {
    /// Creates or migrates the database as needed. Any number of processes may do so at once.
    pub fn open(path: &Path) -> Result<Self> {
        Ok(Self { backend: Arc::new(sqlite::Sqlite::open(path)?) })
    }

    /// Copies the database at `path`, as it is, into the empty file `copy`. It is one long read, so the
    /// log grows until it ends.
    pub fn back_up(path: &Path, copy: &Path) -> Result<()> {
        sqlite::back_up(path, copy)
    }
}
