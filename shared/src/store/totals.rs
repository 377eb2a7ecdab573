//! Counters and histograms of attempts, for metrics.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Reader, Report, Result, Txn, Verdict};
use crate::model::Histogram;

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
