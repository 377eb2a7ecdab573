//! How the service as a whole is doing, and who is signed in. Forwarders open no port, so they report through
//! the database.

use std::ops::Range;
use std::time::Duration;

use hookshelf_base::Time;
use hookshelf_core::model::{DestinationKind, ForwarderLimits};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::tables::Note;
use crate::{DatabaseKind, Reader, Result, Txn};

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
    /// How many requests wait in its spool.
    #[serde(default)]
    pub spooled: usize,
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

/// The range in which a live process's last heartbeat lies. A heartbeat far in the future was written before the
/// clock went back, and does not show that the process is alive.
pub(crate) fn heartbeat_window(now: Time) -> Range<Time> {
    now - LONGEST_SILENCE..now + LONGEST_SILENCE
}

impl Reader<'_> {
    /// Within a scope, the figures that would tell of other endpoints are 0.
    pub fn status(&self, now: Time) -> Result<ServiceStatus> {
        let (mut forwarders, is_whole) =
            (self.rows.forwarders_seen(heartbeat_window(now))?, self.scope.is_none());
        let mut receivers = self.receivers(now)?;
        if !is_whole {
            receivers.iter_mut().for_each(|receiver| receiver.spooled = 0);
            forwarders.iter_mut().for_each(|forwarder| forwarder.in_flight = 0);
        }
        Ok(ServiceStatus {
            database: self.rows.kind(),
            receivers,
            forwarders,
            pending: self.pending_deliveries()?,
            oldest_due_at: self.oldest_due_at(now)?,
            database_bytes: if is_whole { self.rows.database_bytes()? } else { 0 },
            damaged_rows: if is_whole { self.rows.damaged_rows() } else { 0 },
        })
    }

    fn oldest_due_at(&self, now: Time) -> Result<Option<Time>> {
        let Some(scope) = self.scope else { return self.rows.oldest_due_at(now) };
        let destinations = self.any_destinations(&self.rows.destination_ids(scope)?.concat())?;
        let busy = destinations.iter().filter(|it| it.kind == DestinationKind::Push && it.pending > 0);
        let times: Vec<Option<Time>> =
            busy.map(|destination| self.due_at(destination, now)).collect::<Result<_>>()?;
        Ok(times.into_iter().flatten().filter(|due_at| *due_at <= now).min())
    }

    /// Those that are alive.
    pub fn receivers(&self, now: Time) -> Result<Vec<ReceiverStatus>> {
        let mut receivers = self.rows.receivers_seen(heartbeat_window(now))?;
        for spool in self.rows.spools_seen_since(heartbeat_window(now).start)? {
            receivers
                .iter_mut()
                .filter(|it| it.id == spool.receiver)
                .for_each(|it| it.spooled = spool.waiting);
        }
        Ok(receivers)
    }

    /// `hash` is a keyed hash of the session's cookie, which is never stored itself.
    pub fn session_end(&self, hash: &[u8]) -> Result<Option<Time>> {
        self.rows.session_end(hash)
    }
}

impl Reader<'_> {
    /// Of those that are alive.
    pub fn forwarder_limits(&self, now: Time) -> Result<Vec<ForwarderLimits>> {
        Ok(self
            .rows
            .forwarder_limits(heartbeat_window(now))?
            .iter()
            .filter_map(|text| serde_json::from_str(text).ok())
            .collect())
    }
}

impl Txn<'_> {
    pub fn forwarder_seen(&mut self, id: &str, in_flight: usize, limits: &ForwarderLimits) -> Result<()> {
        self.rows.keep_only_processes_seen(heartbeat_window(self.now))?;
        let status = ForwarderStatus { id: id.into(), last_seen_at: self.now, in_flight: in_flight as u32 };
        self.rows.save_forwarder(&status, &serde_json::json!(limits).to_string())
    }

    pub fn forwarder_gone(&mut self, id: &str) -> Result<()> {
        self.rows.remove_process(id)
    }

    pub fn receiver_seen(&mut self, receiver: &ReceiverStatus) -> Result<()> {
        self.rows.keep_only_processes_seen(heartbeat_window(self.now))?;
        self.rows.save_receiver(&ReceiverStatus { last_seen_at: self.now, ..receiver.clone() })
    }

    pub fn receiver_gone(&mut self, id: &str) -> Result<()> {
        self.rows.remove_process(id)
    }

    /// It needs the arrival lock.
    pub(crate) fn set_note(&self, note: Note, text: &str) -> Result<()> {
        self.rows.replace_note(note, &self.rows.note(note)?.unwrap_or_default(), text).map(drop)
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
