//! Counts of the last hour's deliveries, kept as they change so that a chart costs no scan.

use std::collections::BTreeMap;

use super::ledger::REFUSED;
use super::{Reader, Result, Txn};
use crate::model::{EndpointKey, Time, TrafficMinute};

const MINUTES: i64 = 60;
const MINUTE_MS: i64 = 60_000;

/// By minute, endpoint and outcome.
pub(super) type TrafficChanges = BTreeMap<(i64, EndpointKey, &'static str), i64>;

pub(super) fn minute_of(time: Time) -> i64 {
    time.0.div_euclid(MINUTE_MS)
}

impl Reader<'_> {
    /// The 60 minutes up to `now`, oldest first.
    pub fn traffic(&self, endpoint: Option<EndpointKey>, now: Time) -> Result<Vec<TrafficMinute>> {
        let first = minute_of(now) - MINUTES + 1;
        let rows: Vec<(i64, String, i64)> = self.all(
            "SELECT minute, outcome, sum(count)
             FROM traffic CROSS JOIN endpoint ON endpoint.id = endpoint_id AND state = 'live'
             WHERE minute >= ?1 AND (?2 IS NULL OR endpoint_id = ?2) GROUP BY minute, outcome",
            (first, endpoint),
            |row| row.try_into(),
        )?;
        let counts: BTreeMap<(i64, &str), i64> =
            rows.iter().map(|(minute, outcome, count)| ((*minute, outcome.as_str()), *count)).collect();
        let minute = |minute: i64| {
            let count = |outcome: &str| counts.get(&(minute, outcome)).map_or(0, |count| *count.max(&0));
            TrafficMinute {
                start: Time(minute * MINUTE_MS),
                captured: count("captured"),
                refused: count(REFUSED),
                duplicate: count("duplicate"),
                pending: count("pending"),
                delivered: count("delivered"),
                failed: count("failed"),
                dead: count("dead"),
            }
        };
        Ok((first..first + MINUTES).map(minute).collect())
    }
}

impl Txn<'_> {
    pub(super) fn count_traffic(&self, mut changes: TrafficChanges) -> Result<()> {
        let oldest = minute_of(self.now) - MINUTES;
        changes.retain(|(minute, ..), change| *minute >= oldest && *change != 0);
        for ((minute, endpoint, outcome), change) in &changes {
            self.run(
                "INSERT INTO traffic VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET count = count + excluded.count",
                (minute, endpoint, outcome, change),
            )?;
        }
        if !changes.is_empty() {
            self.run("DELETE FROM traffic WHERE minute < ?", [oldest])?;
        }
        Ok(())
    }
}
