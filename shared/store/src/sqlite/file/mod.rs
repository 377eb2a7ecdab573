//! The database's files: opening and migrating them, sharing them among processes, and copying them.

mod backup;
mod checkpoint;
mod connection;
mod holders;
mod identity;
mod migrate;
mod transfer;
mod turnstile;
mod watcher;
mod wipe;

pub use backup::back_up;
pub use checkpoint::Checkpointer;
pub use connection::DatabaseFile;
pub use identity::OpenFiles;
pub use migrate::format;
pub use transfer::{NewFile, Snapshot};
pub use turnstile::Turnstile;
pub use watcher::FileWatcher;
pub use wipe::wipe;
