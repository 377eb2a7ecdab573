//! How the service as a whole is doing. Forwarders open no port, so they report through the database.

use std::time::Duration;

use serde::Serialize;
use utoipa::ToSchema;

use super::{Reader, Result, Txn};
use crate::model::Time;

/// A forwarder that has been silent for this long is taken to be dead.
const LONGEST_SILENCE: Duration = Duration::from_secs(13);

#[derive(Debug, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ForwarderStatus {
    pub id: String,
    pub last_seen_at: Time,
    pub in_flight: u32,
}

#[derive(Debug, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ServiceStatus {
    pub forwarders: Vec<ForwarderStatus>,
    /// Pending deliveries, on all endpoints.
    pub pending: i64,
    /// Since when a forward that a forwarder could take has been due; `null` if there is none.
    pub oldest_due_at: Option<Time>,
    /// The database's file, without its log.
    pub database_bytes: i64,
}

impl Reader<'_> {
    pub fn status(&self, now: Time) -> Result<ServiceStatus> {
        let sql = "SELECT id, last_seen_at, in_flight FROM forwarder WHERE last_seen_at > ? ORDER BY id";
        let forwarders = self.all(sql, [now - LONGEST_SILENCE], |row| {
            let (id, last_seen_at, in_flight) = row.try_into()?;
            Ok(ForwarderStatus { id, last_seen_at, in_flight })
        })?;
        let pending =
            "SELECT sum(count) FROM endpoint CROSS JOIN tally ON endpoint_id = id AND name = 'pending'
                       WHERE state = 'live'";
        let size = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size";
        Ok(ServiceStatus {
            forwarders,
            pending: self.value(pending, [])?.unwrap_or(0),
            oldest_due_at: self.value("SELECT min(due_at) FROM destination WHERE due_at <= ?", [now])?,
            database_bytes: self.value(size, [])?.unwrap_or(0),
        })
    }
}

impl Txn<'_> {
    pub fn forwarder_seen(&mut self, id: &str, in_flight: usize) -> Result<()> {
        self.run("DELETE FROM forwarder WHERE last_seen_at < ?", [self.now - LONGEST_SILENCE])?;
        self.run("INSERT OR REPLACE INTO forwarder VALUES (?, ?, ?)", (id, self.now, in_flight as i64))
            .map(drop)
    }

    pub fn forwarder_gone(&mut self, id: &str) -> Result<()> {
        self.run("DELETE FROM forwarder WHERE id = ?", [id]).map(drop)
    }

    /// Writes this much, to show that it can be done.
    pub fn probe_write(&mut self, bytes: u32) -> Result<()> {
        self.run("INSERT OR REPLACE INTO probe VALUES (1, randomblob(?))", [bytes]).map(drop)
    }
}
