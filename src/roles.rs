//! What surrounds the two daemons: the database, signals and the lines that say they are ready.

use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::{io, thread};

use anyhow::{Context, bail};
use hookshelf_process::Stop;
use hookshelf_process::settings::Settings;
use hookshelf_receiver::Listening;
use hookshelf_store::{Database, Location};
use include_dir::{Dir, include_dir};
use listenfd::ListenFd;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tempfile::TempDir;

use crate::args::RoleArgs;
use crate::encryption;
use crate::logging::announce;
use crate::signals::on_signal;

static PUBLIC: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/public");

pub(crate) const LISTENING: &str = "listening on http://";
pub(crate) const INGEST_ONLY: &str = "ingest only on http://";
pub(crate) const FORWARDING: &str = "forwarder ready";

pub(crate) fn receiver(settings: &Settings, role: &RoleArgs) -> anyhow::Result<()> {
    let sockets = inherited_sockets()?;
    let process = Process::start(role)?;
    let (location, _removed_on_drop) = database_location(settings)?;
    let database = open(&location, settings, &process.stop)?;
    hookshelf_receiver::run(
        sockets,
        settings,
        &database,
        &PUBLIC,
        &process.stop,
        |Listening { main, ingest }| {
            if let Some(ingest) = ingest {
                announce(&format!("{INGEST_ONLY}{ingest}"));
            }
            announce(&format!("{LISTENING}{main}"));
        },
    )?;
    Ok(())
}

pub(crate) fn forwarder(settings: &Settings, role: &RoleArgs) -> anyhow::Result<()> {
    if settings.is_throwaway() {
        bail!(
            "HOOKSHELF_DB_PATH=:memory: would give this forwarder a database that no receiver shares; name a file, \
             or run `hookshelf up`"
        );
    }
    let process = Process::start(role)?;
    let database = open(&Location::of(settings), settings, &process.stop)?;
    crate::heap::keep_some_free_memory();
    Ok(hookshelf_forwarder::run(settings, &database, &process.stop, || announce(FORWARDING))?)
}

/// The sockets that systemd passed in. This changes the environment, so call it before starting any thread.
fn inherited_sockets() -> anyhow::Result<Vec<TcpListener>> {
    let mut given = ListenFd::from_env();

    let sockets = (0..given.len()).filter_map(|index| given.take_tcp_listener(index).transpose());
    sockets.collect::<io::Result<_>>().context("systemd passed a socket that is not a TCP listener")
}

/// The database and, if it is a throwaway one, the folder that holds it.
pub(crate) fn database_location(settings: &Settings) -> anyhow::Result<(Location, Option<TempDir>)> {
    if !settings.is_throwaway() {
        return Ok((Location::of(settings), None));
    }
    let folder =
        TempDir::with_prefix("hookshelf-").context("cannot make a folder for the throwaway database")?;
    Ok((Location::File(folder.path().join("hookshelf.sqlite")), Some(folder)))
}

fn open(location: &Location, settings: &Settings, stop: &Stop) -> anyhow::Result<Database> {
    let opened = Database::open_at(location).map(|database| database.with_keys(settings));
    opened
        .and_then(|database| encryption::start(&database, stop).map(|()| database))
        .inspect(|_| log::info!("hookshelf {} uses {location}", env!("CARGO_PKG_VERSION")))
        .with_context(|| format!("cannot open the database {location} ({})", location.setting()))
}

struct Process {
    stop: Stop,
    /// The throwaway database's folder. It is set once `up` has gone, and this process must then remove it.
    abandoned_folder: Arc<OnceLock<PathBuf>>,
}

impl Process {
    fn start(role: &RoleArgs) -> io::Result<Self> {
        // The usual soft limit of 1,024 files is soon reached by slow senders. If this fails, that limit stays.
        let limit = getrlimit(Resource::Nofile);
        let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });

        let process = Self { stop: Stop::default(), abandoned_folder: Arc::default() };
        let stop = process.stop.clone();
        on_signal(move |_| stop.request())?;
        if role.supervised {
            let (stop, abandoned, throwaway) =
                (process.stop.clone(), process.abandoned_folder.clone(), role.throwaway.clone());
            thread::spawn(move || {
                let _ = io::copy(&mut io::stdin(), &mut io::sink());
                let _ = throwaway.map(|folder| abandoned.set(folder));
                stop.request();
            });
        }
        Ok(process)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Some(folder) = self.abandoned_folder.get() {
            let _ = std::fs::remove_dir_all(folder);
        }
    }
}
