//! How the service as a whole is doing. Forwarders open no port, so they report through the database.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;
use utoipa::ToSchema;

use super::{Reader, Report, Result, Txn, Verdict};
use crate::model::{Histogram, Time};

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

/// Totals over all forwarders, since the database was made.
pub struct AttemptTotals {
    pub by_result: [(&'static str, i64); 3],
    pub duration: Histogram,
    /// From arrival to acceptance.
    pub latency: Histogram,
}

/// What one transaction adds to them, by the counter's name and its bucket.
pub(super) type TotalChanges = BTreeMap<(&'static str, i64), i64>;

const RESULTS: [&str; 3] = ["delivered", "failed", "retryable"];
const DURATION: &str = "duration";
const LATENCY: &str = "latency";
/// The bucket that holds a histogram's sum, in microseconds.
const SUM: i64 = -1;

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

    pub fn attempt_totals(&self) -> Result<AttemptTotals> {
        let rows: Vec<(String, i64, i64)> =
            self.all("SELECT name, bucket, value FROM total", [], |row| row.try_into())?;
        let total = |name: &str, bucket: i64| {
            rows.iter().find(|row| row.0 == name && row.1 == bucket).map_or(0, |row| row.2)
        };
        let histogram = |name: &str| Histogram {
            counts: std::array::from_fn(|bucket| total(name, bucket as i64)),
            sum_micros: total(name, SUM),
        };
        Ok(AttemptTotals {
            by_result: RESULTS.map(|result| (result, total(result, 0))),
            duration: histogram(DURATION),
            latency: histogram(LATENCY),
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

    /// Writes something, to show that it can be done.
    pub fn probe_write(&mut self) -> Result<()> {
        self.run("INSERT INTO counter VALUES ('probe', 1) ON CONFLICT DO UPDATE SET value = value + 1", [])
            .map(drop)
    }

    pub(super) fn count_attempt(&mut self, report: &Report, since_arrival: Duration) {
        let mut add = |name: &'static str, bucket: i64, change: i64| {
            *self.ledger.totals.entry((name, bucket)).or_default() += change
        };
        let (result, latency) = match report.verdict {
            Verdict::Delivered => (RESULTS[0], Some((LATENCY, since_arrival))),
            Verdict::Failed => (RESULTS[1], None),
            Verdict::Retry { .. } => (RESULTS[2], None),
        };
        add(result, 0, 1);
        for (name, duration) in [(DURATION, report.duration)].into_iter().chain(latency) {
            add(name, Histogram::bucket(duration) as i64, 1);
            add(name, SUM, duration.as_micros() as i64);
        }
    }

    pub(super) fn write_totals(&self, changes: TotalChanges) -> Result<()> {
        let sql = "INSERT INTO total VALUES (?, ?, ?)
                   ON CONFLICT DO UPDATE SET value = min(value, (1 << 62)) + excluded.value";
        changes
            .into_iter()
            .try_for_each(|((name, bucket), change)| self.run(sql, (name, bucket, change)).map(drop))
    }
}
