//! How the service as a whole is doing, and who is signed in. Forwarders open no port, so they report through the database.

use std::ops::Range;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::{Status, Time};
use crate::store::backend::Tally;
use crate::store::{DatabaseKind, Reader, Result, Txn};

/// A process that has been silent for this long is taken to be dead.
const LONGEST_SILENCE: Duration = Duration::from_secs(13);

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ForwarderStatus {
    pub id: String,
    pub last_seen_at: Time,
    pub in_flight: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReceiverStatus {
    pub id: String,
    pub version: String,
    pub last_seen_at: Time,
    /// What it says of its settings, for the others to compare with theirs.
    #[serde(skip)]
    pub settings: String,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ServiceStatus {
    pub database: DatabaseKind,
    pub receivers: Vec<ReceiverStatus>,
    pub forwarders: Vec<ForwarderStatus>,
    /// Pending deliveries, on all endpoints.
    pub pending: i64,
    /// Since when a forward that a forwarder could take has been due; `null` if there is none.
    pub oldest_due_at: Option<Time>,
    /// SQLite's file without its log, or PostgreSQL's tables and indexes.
    pub database_bytes: i64,
    /// How many rows this receiver has found to be damaged since it started. It leaves them out of its work.
    pub damaged_rows: usize,
}

/// A time in the future was written before the clock went back, and proves nothing.
pub(super) fn times_of_living(now: Time) -> Range<Time> {
    now - LONGEST_SILENCE..now + LONGEST_SILENCE
}

impl Reader<'_> {
    pub fn status(&self, now: Time) -> Result<ServiceStatus> {
        Ok(ServiceStatus {
            database: self.rows.kind(),
            receivers: self.receivers(now)?,
            forwarders: self.rows.forwarders_seen(times_of_living(now))?,
            pending: self.rows.sum_of_tallies(Tally::Status(Status::Pending))?,
            oldest_due_at: self.rows.oldest_due_at(now)?,
            database_bytes: self.rows.database_bytes()?,
            damaged_rows: self.rows.damaged_rows(),
        })
    }

    /// Those that are alive.
    pub fn receivers(&self, now: Time) -> Result<Vec<ReceiverStatus>> {
        self.rows.receivers_seen(times_of_living(now))
    }

    /// `hash` is a keyed hash of the session's cookie, which is never stored itself.
    pub fn has_session(&self, hash: &[u8], now: Time) -> Result<bool> {
        Ok(self.session_end(hash)?.is_some_and(|end| end > now))
    }

    pub fn session_end(&self, hash: &[u8]) -> Result<Option<Time>> {
        self.rows.session_end(hash)
    }
}

impl Txn<'_> {
    pub fn forwarder_seen(&mut self, id: &str, in_flight: usize) -> Result<()> {
        self.rows.keep_only_processes_seen(times_of_living(self.now))?;
        self.rows.save_forwarder(&ForwarderStatus {
            id: id.into(),
            last_seen_at: self.now,
            in_flight: in_flight as u32,
        })
    }

    pub fn forwarder_gone(&mut self, id: &str) -> Result<()> {
        self.rows.remove_process(id)
    }

    pub fn receiver_seen(&mut self, receiver: &ReceiverStatus) -> Result<()> {
        self.rows.keep_only_processes_seen(times_of_living(self.now))?;
        self.rows.save_receiver(&ReceiverStatus { last_seen_at: self.now, ..receiver.clone() })
    }

    pub fn receiver_gone(&mut self, id: &str) -> Result<()> {
        self.rows.remove_process(id)
    }

    /// Writes this much, to show that it can be done.
    pub fn probe_write(&mut self, bytes: u32) -> Result<()> {
        self.rows.write_probe(bytes)
    }

    pub fn start_session(&mut self, hash: &[u8], expires_at: Time) -> Result<()> {
        self.rows.remove_sessions_ended_by(self.now)?;
        self.rows.insert_session(hash, expires_at)
    }

    pub fn end_session(&mut self, hash: &[u8]) -> Result<()> {
        self.rows.remove_session(hash)
    }
}
