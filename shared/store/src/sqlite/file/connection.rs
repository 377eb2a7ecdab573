//! Creates the database's files and opens connections to them.

use std::collections::btree_map::{BTreeMap, Entry};
use std::fs::{self, DirBuilder, File, OpenOptions, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use hookshelf_core::model::EndpointKey;
use hookshelf_core::rules::alerts::DiskSpace;
use parking_lot::Mutex;
use r2d2_sqlite::SqliteConnectionManager;
use rusqlite::config::DbConfig;
use rusqlite::functions::FunctionFlags;
use rusqlite::{Connection, OpenFlags};
use rustix::fs::Access;
use rustix::io::Errno;
use rustix::process::geteuid;

use super::migrate;
use super::waiting::wait_for_lock;
use crate::Result;
use crate::sqlite::rows::key_of;

pub(super) const OWNER_ONLY: u32 = 0o600;
pub(crate) const FLAGS: OpenFlags = OpenFlags::SQLITE_OPEN_READ_WRITE.union(OpenFlags::SQLITE_OPEN_NO_MUTEX);

/// A database that exists and is in this release's format.
#[derive(Clone, Debug)]
pub(crate) struct DatabaseFile {
    pub(super) path: PathBuf,
}

impl DatabaseFile {
    /// Creates or migrates the database as needed. Any number of processes may do so at once.
    pub(crate) fn open(path: &Path) -> Result<Self> {
        // Absolute, so that SQLite cannot take a name such as `file:x` for a URI.
        let database = Self { path: std::path::absolute(path)? };
        if create_private_file(&database.path)? {
            log::info!("created a new, empty database at {}", database.path.display());
        }
        let is_ours = database.check_access()?;
        migrate::run(&database.connect()?)?;
        // One that was copied or restored may have come with wider permissions. One that belongs to another user is
        // shared through its group on purpose, as under Kubernetes' fsGroup.
        for file in ["", "-wal", "-shm"].map(|suffix| database.sibling(suffix)) {
            if is_ours
                && fs::metadata(&file).is_ok_and(|it| is_own(&it) && it.permissions().mode() & 0o077 != 0)
            {
                fs::set_permissions(file, Permissions::from_mode(OWNER_ONLY))?;
            }
        }
        Ok(database)
    }

    /// Fails unless this process can write the database's files and their folder. Gives whether it owns the database.
    fn check_access(&self) -> io::Result<bool> {
        let folder = self.path.parent().unwrap_or(&self.path).to_owned();
        for file in ["", "-wal", "-shm"].map(|suffix| self.sibling(suffix)).into_iter().chain([folder]) {
            check_writable(&file)?;
        }
        Ok(is_own(&fs::metadata(&self.path)?))
    }

    /// The main file, for direct use. It is opened once and never closed, since that would release every POSIX lock
    /// that SQLite holds on it in this process.
    pub(super) fn handle(&self) -> io::Result<&'static File> {
        static OPEN: Mutex<BTreeMap<(u64, u64), &File>> = Mutex::new(BTreeMap::new());
        let metadata = fs::metadata(&self.path)?;
        match OPEN.lock().entry((metadata.dev(), metadata.ino())) {
            Entry::Occupied(open) => Ok(open.get()),
            Entry::Vacant(entry) => {
                Ok(entry.insert(Box::leak(File::options().read(true).write(true).open(&self.path)?.into())))
            }
        }
    }

    /// Gives the folder that holds this absolute path.
    pub(super) fn create_folder(path: &Path) -> io::Result<&Path> {
        let folder = path.parent().unwrap_or(path);
        DirBuilder::new().recursive(true).mode(0o700).create(folder).map(|()| folder)
    }

    pub(super) fn sibling(&self, suffix: &str) -> PathBuf {
        let mut name = self.path.clone().into_os_string();
        name.push(suffix);
        name.into()
    }

    pub(crate) fn read_only_manager(&self) -> SqliteConnectionManager {
        SqliteConnectionManager::file(&self.path).with_flags(FLAGS).with_init(|connection| {
            configure(connection)?;
            connection.execute_batch("PRAGMA query_only = ON; PRAGMA cache_size = -1000")
        })
    }

    pub(crate) fn connect(&self) -> Result<Connection> {
        let mut connection = Connection::open_with_flags(&self.path, FLAGS)?;
        configure(&mut connection)?;
        Ok(connection)
    }
}

/// False if it is there already. SQLite gives the log and its index the permissions of this file.
pub(crate) fn create_private_file(path: &Path) -> io::Result<bool> {
    let folder = DatabaseFile::create_folder(path)?;
    match OpenOptions::new().write(true).create_new(true).mode(OWNER_ONLY).open(path) {
        Err(_) if path.is_dir() => Err(io::Error::other("it is a folder; name a file inside it")),
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
        Err(error) => check_writable(folder).and(Err(error)),
        Ok(_) => Ok(true),
    }
}

/// `None` if the file is gone, which its writer reports.
pub(crate) fn disk_space(connection: &Connection) -> Option<DiskSpace> {
    let disk = rustix::fs::statvfs(connection.path()?).ok()?;
    Some(DiskSpace {
        free: disk.f_bavail.saturating_mul(disk.f_frsize),
        total: disk.f_blocks.saturating_mul(disk.f_frsize),
    })
}

fn is_own(metadata: &fs::Metadata) -> bool {
    metadata.uid() == geteuid().as_raw()
}

/// It does not open the file, since closing one would drop the locks that SQLite holds on it.
fn check_writable(path: &Path) -> io::Result<()> {
    match fs::metadata(path) {
        Ok(metadata)
            if rustix::fs::access(path, Access::READ_OK | Access::WRITE_OK) == Err(Errno::ACCESS) =>
        {
            Err(io::Error::other(format!(
                "{} belongs to user {} and group {} with mode {:04o}, and hookshelf runs as user {}, who may not write \
                 it. Run it as the owner, or change the owner or the mode",
                path.display(),
                metadata.uid(),
                metadata.gid(),
                metadata.mode() & 0o7777,
                geteuid().as_raw(),
            )))
        }
        _ => Ok(()),
    }
}

fn configure(connection: &mut Connection) -> rusqlite::Result<()> {
    // Two waits in a row must still fit in the five seconds within which a sender gets its 503.
    connection.busy_handler(Some(wait_for_lock::<2000>))?;
    connection.set_prepared_statement_cache_capacity(128);
    // Otherwise a statement that might use a partial index is planned again for each set of values.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    add_functions(connection)?;
    connection.execute_batch(
        "PRAGMA wal_autocheckpoint = 0;
         PRAGMA journal_size_limit = 33554432;
         PRAGMA temp_store = MEMORY;
         PRAGMA fullfsync = ON;",
    )
}

/// The schema uses none of these, so any SQLite can open the file.
fn add_functions(connection: &Connection) -> rusqlite::Result<()> {
    let pure = FunctionFlags::SQLITE_UTF8 | FunctionFlags::SQLITE_DETERMINISTIC;
    // PostgreSQL's names, so that a statement can be written once.
    connection.create_scalar_function("least", 2, pure, |it| Ok(i64::min(it.get(0)?, it.get(1)?)))?;
    connection.create_scalar_function("greatest", 2, pure, |it| Ok(i64::max(it.get(0)?, it.get(1)?)))?;
    connection.create_scalar_function("event_key", 2, pure, |it| {
        Ok(key_of(EndpointKey(it.get(0)?), &it.get::<String>(1)?))
    })
}
