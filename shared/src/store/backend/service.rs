//! Forwarders, receivers, sign-ins, and the database's own state.

use std::ops::Range;

use crate::model::Time;
use crate::rules::alerts::DiskSpace;
use crate::store::{ForwarderStatus, ReceiverStatus, Result};

/// A small text that the whole service shares.
#[derive(Clone, Copy, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Note {
    /// The alerts that have been announced, and the messages that wait.
    #[strum(serialize = "alerts-2")]
    Alerts,
    /// The id of the key that settings are encrypted with.
    Key,
    /// After an upgrade from SQLite's format 1, the id below which deliveries have no failure groups yet.
    Ungrouped,
    /// Not empty while a wipe is needed: the file may still hold erased data, or settings from before they were
    /// encrypted.
    Wipe,
}

pub trait ServiceRows {
    /// By id.
    fn forwarders_seen(&self, within: Range<Time>) -> Result<Vec<ForwarderStatus>>;
    fn save_forwarder(&self, forwarder: &ForwarderStatus) -> Result<()>;
    fn receivers_seen(&self, within: Range<Time>) -> Result<Vec<ReceiverStatus>>;
    fn save_receiver(&self, receiver: &ReceiverStatus) -> Result<()>;
    /// Removes a forwarder or a receiver. [`Self::keep_only_processes_seen`] covers both roles too.
    fn remove_process(&self, id: &str) -> Result<()>;
    fn keep_only_processes_seen(&self, within: Range<Time>) -> Result<()>;

    fn session_end(&self, hash: &[u8]) -> Result<Option<Time>>;
    fn insert_session(&self, hash: &[u8], expires_at: Time) -> Result<()>;
    fn remove_session(&self, hash: &[u8]) -> Result<()>;
    fn remove_sessions_ended_by(&self, time: Time) -> Result<()>;

    fn note(&self, note: Note) -> Result<Option<String>>;
    /// Compare-and-swap: sets the note to `new` if its text is still `old`, and returns whether it did. A note that
    /// does not exist is always created.
    fn replace_note(&self, note: Note, old: &str, new: &str) -> Result<bool>;

    fn database_bytes(&self) -> Result<i64>;
    /// `None` if the database is not on this machine.
    fn disk_space(&self) -> Result<Option<DiskSpace>>;
    /// How many rows this process has found to be damaged.
    fn damaged_rows(&self) -> usize;
    fn write_probe(&self, bytes: u32) -> Result<()>;
    /// Whether so much of the database is free that some should be given back to the system.
    fn wants_shrinking(&self) -> Result<bool>;
    /// Returns some free space to the operating system. The result is false if none could be returned.
    fn shrink(&self) -> Result<bool>;
}
