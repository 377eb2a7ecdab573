//! Notices what other connections write, in this process or another.

use std::io;
use std::time::{Duration, Instant};

use rusqlite::Connection;

use super::{DatabaseFile, OpenFiles, format};
use crate::Result;
use crate::backend::CommitWatcher;

const BETWEEN_FILE_CHECKS: Duration = Duration::from_millis(250);

/// A look takes a few microseconds.
pub(crate) struct FileWatcher {
    connection: Connection,
    version: Option<i64>,
    files: OpenFiles,
    files_checked_at: Instant,
}

impl FileWatcher {
    pub(crate) fn open(database: &DatabaseFile) -> Result<Self> {
        let connection = database.connect()?;
        Ok(Self {
            files: OpenFiles::of(&connection)?,
            connection,
            version: None,
            files_checked_at: Instant::now(),
        })
    }
}

impl CommitWatcher for FileWatcher {
    fn changed(&mut self) -> Result<bool> {
        if self.files_checked_at.elapsed() > BETWEEN_FILE_CHECKS {
            self.files.check(&self.connection)?;
            self.files_checked_at = Instant::now();
        }
        let version =
            self.connection.prepare_cached("PRAGMA data_version")?.query_row([], |row| row.get(0))?;
        if version == self.version {
            return Ok(false);
        }
        format(&self.connection)?;
        self.version = version;
        Ok(true)
    }

    #[cfg(target_os = "linux")]
    fn ring_on_writes(&self, rest: Duration, ring: Box<dyn Fn() -> bool + Send>) -> io::Result<()> {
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
    fn ring_on_writes(&self, _: Duration, _: Box<dyn Fn() -> bool + Send>) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
