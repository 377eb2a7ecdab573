//! Opens a database, and copies one.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use hookshelf_base::Secret;
use hookshelf_process::settings::Settings;
use serde::Serialize;
use utoipa::ToSchema;

use super::backend::Backend;
use super::keys::Keyring;
use super::transfer::{Copied, copy};
use super::{Durability, Result, Writer, postgres, sqlite};

/// A database that exists and is in this release's format, or a server that will have one once it can be reached.
#[derive(Clone, Debug)]
pub struct Database {
    pub(super) backend: Arc<dyn Backend>,
    pub(super) keys: Arc<Keyring>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, serde::Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum DatabaseKind {
    Sqlite,
    Postgresql,
}

/// Where a database is. It is shown without a password.
#[derive(Clone, Debug)]
pub enum Location {
    File(PathBuf),
    /// A `postgres://` URL.
    Server(Secret),
}

impl Database {
    /// Creates or migrates the SQLite file as needed. Any number of processes may do so at once.
    pub fn open(path: &Path) -> Result<Self> {
        Ok(Self::on(sqlite::Sqlite::open(path)?))
    }

    /// The same for either kind. A server that cannot be reached is no error: each use fails until it can be.
    /// From its first response on, [`clock::now`](clock::now) follows a server's clock.
    pub fn open_at(location: &Location) -> Result<Self> {
        match location {
            Location::File(path) => Self::open(path),
            Location::Server(url) => Ok(Self::on(postgres::Postgres::open(url.expose())?)),
        }
    }

    fn on(backend: impl Backend + 'static) -> Self {
        Self { backend: Arc::new(backend), keys: Arc::new(Keyring::EMPTY) }
    }

    /// The same database, read and written with the settings' encryption keys.
    pub fn with_keys(self, settings: &Settings) -> Self {
        Self { keys: Arc::new(Keyring::of(settings)), ..self }
    }

    /// Encrypts all stored settings with the current key, if they are not yet. It fails and changes nothing if the
    /// configured keys do not include the one that the database uses.
    ///
    /// Returns true if the caller should run [`Self::wipe_free_space`], either because of this change or because an
    /// earlier wipe did not finish.
    pub fn adopt_key(&self) -> Result<bool> {
        let mut writer = Writer::open(self, Durability::Synced)?;
        if writer.read(|reader| Ok(reader.key_to_adopt()?.is_some()))? {
            writer.write_with_retries(|txn| txn.adopt_key())?;
            log::info!("the database's secrets are now encrypted with HOOKSHELF_ENCRYPTION_KEY");
        }
        Ok(writer.read(|reader| reader.pending_wipe())?.is_some())
    }

    /// Makes the room of this many removed deliveries fit for use again, where the database does not do so at once. False
    /// if they are too few to be worth it. It may take long.
    pub fn reclaim(&self, removed: usize) -> Result<bool> {
        self.backend.reclaim(removed)
    }

    /// Removes from SQLite's file and log what is left of deleted and replaced rows. It reads the whole file, and
    /// lets other writers in as it goes. It fails soon after `is_wanted` turns false.
    pub fn wipe_free_space(&self, is_wanted: impl Fn() -> bool) -> Result<()> {
        let mut writer = Writer::open(self, Durability::Unsynced)?;
        let owed = writer.read(|reader| reader.pending_wipe())?;
        self.backend.wipe_free_space(&is_wanted)?;
        owed.map_or(Ok(()), |owed| writer.write(|txn| txn.finish_wipe(&owed)))
    }

    pub fn kind(&self) -> DatabaseKind {
        self.backend.kind()
    }

    /// To a server, as measured when it was first reached. Otherwise it is zero.
    pub fn round_trip(&self) -> Duration {
        self.backend.round_trip()
    }

    /// Copies the SQLite file at `path`, as it is, into the empty file `copy`. It is one long read, so the
    /// log grows until it ends.
    pub fn back_up(path: &Path, copy: &Path) -> Result<()> {
        sqlite::back_up(path, copy)
    }

    /// Copies one snapshot of `source` into `target`, which must be empty: all of it, or nothing.
    pub fn copy(source: &Location, target: &Location, mut progress: impl FnMut(Copied)) -> Result<()> {
        match source {
            Location::File(path) => copy_into(target, &sqlite::Snapshot::open(path)?, &mut progress),
            Location::Server(url) => {
                copy_into(target, &postgres::Snapshot::open(url.expose())?, &mut progress)
            }
        }
    }
}

fn copy_into(
    target: &Location,
    source: &impl super::transfer::Source,
    progress: &mut dyn FnMut(Copied),
) -> Result<()> {
    match target {
        Location::File(path) => copy(source, sqlite::NewFile::create(path)?, progress),
        Location::Server(url) => copy(source, postgres::EmptyDatabase::open(url.expose())?, progress),
    }
}

impl Location {
    pub fn of(settings: &Settings) -> Self {
        settings.database_url.clone().map_or_else(|| Self::File(settings.db_path.clone()), Self::Server)
    }

    /// The variable that names it.
    pub fn setting(&self) -> &'static str {
        match self {
            Self::File(_) => "HOOKSHELF_DB_PATH",
            Self::Server(_) => "HOOKSHELF_DATABASE_URL",
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            // A relative path names another file in each folder.
            Self::File(path) => std::path::absolute(path).as_ref().unwrap_or(path).display().fmt(f),
            Self::Server(url) => {
                f.write_str(&postgres::describe(url.expose()).unwrap_or_else(|_| "on PostgreSQL".into()))
            }
        }
    }
}
