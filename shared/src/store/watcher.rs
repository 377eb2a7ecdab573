//! Notices what other connections write, in this process or another.

use std::io;
use std::time::Duration;

use rusqlite::Connection;

use super::{Database, Reader, Result, migrate};

/// A look takes a few microseconds.
pub struct Watcher {
    connection: Connection,
    version: Option<i64>,
}

impl Watcher {
    pub fn open(database: &Database) -> Result<Self> {
        Ok(Self { connection: database.connect()?, version: None })
    }

    /// Whether anything was committed since the last call. Fails if that was a newer release's migration.
    pub fn changed(&mut self) -> Result<bool> {
        let version = Reader { connection: &self.connection }.value("PRAGMA data_version", [])?;
        if version == self.version {
            return Ok(false);
        }
        migrate::format(&self.connection)?;
        self.version = version;
        Ok(true)
    }

    /// Calls `ring` from a thread of its own when someone writes to the log, until that gives false.
    /// The commit shows a little later, once it is synced, and writes within `rest` of a call bring none.
    #[cfg(target_os = "linux")]
    pub fn ring_on_writes(&self, rest: Duration, ring: impl Fn() -> bool + Send + 'static) -> io::Result<()> {
        use rustix::fs::inotify::{self, CreateFlags, WatchFlags};

        let log = format!("{}-wal", self.connection.path().unwrap_or_default());
        let events = inotify::init(CreateFlags::CLOEXEC)?;
        // One shot at a time, or a busy writer would pay for an event with each page.
        let arm =
            move |events: &_| inotify::add_watch(events, &log, WatchFlags::MODIFY | WatchFlags::ONESHOT);
        arm(&events)?;
        std::thread::Builder::new().name("log watch".into()).spawn(move || {
            while rustix::io::retry_on_intr(|| rustix::io::read(&events, &mut [0; 256])).is_ok() && ring() {
                std::thread::sleep(rest);
                if arm(&events).is_err() {
                    break;
                }
            }
        })?;
        Ok(())
    }

    #[cfg(not(target_os = "linux"))]
    pub fn ring_on_writes(&self, _: Duration, _: impl Fn() -> bool + Send + 'static) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
