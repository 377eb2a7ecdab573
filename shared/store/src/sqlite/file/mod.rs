//! The database's files: opening and migrating them, sharing them among processes, and copying them.

mod backup;
mod checkpoint;
mod connection;
mod holders;
mod identity;
mod migrate;
mod transfer;
mod turnstile;
mod waiting;
mod watcher;
mod wipe;

pub(crate) use backup::back_up;
pub(crate) use checkpoint::Checkpointer;
pub(crate) use connection::{DatabaseFile, FLAGS, create_private_file, disk_space};
pub(crate) use identity::OpenFiles;
pub(crate) use migrate::format;
pub(crate) use transfer::{NewFile, Snapshot};
pub(crate) use turnstile::Turnstile;
pub(crate) use watcher::FileWatcher;
pub(crate) use wipe::wipe;
