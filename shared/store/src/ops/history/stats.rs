//! Traffic and latency over time.

use std::collections::{BTreeMap, HashMap};

use hookshelf_base::{Status, Time};
use hookshelf_core::model::{
    AttemptBucket, DestinationId, DestinationStats, EndpointKey, Stats, StatsRange, TrafficMinute,
};
use hookshelf_core::rules::stats::{AttemptCounts, RESOLUTIONS, Resolution, start_of};

use crate::tables::{Measure, Stat, Tally};
use crate::{Reader, Result, Txn};

/// A bucket that has become too old for its width.
struct Overdue {
    width: i64,
    start: i64,
    into_width: Option<i64>,
}

fn traffic_bucket(minute: i64, count_of: impl Fn(Tally) -> i64) -> TrafficMinute {
    // A delivery can change in a bucket that began before anything was counted.
    let count = |outcome: Tally| count_of(outcome).max(0);
    TrafficMinute {
        start: start_of(minute),
        captured: count(Tally::Status(Status::Captured)),
        refused: count(Tally::Refused),
        duplicate: count(Tally::Status(Status::Duplicate)),
        pending: count(Tally::Status(Status::Pending)),
        delivered: count(Tally::Status(Status::Delivered)),
        failed: count(Tally::Status(Status::Failed)),
        dead: count(Tally::Status(Status::Dead)),
    }
}

impl Reader<'_> {
    /// For one endpoint it has every destination. For all of them, it has only those with attempts in the range.
    pub fn stats(&self, endpoint: Option<EndpointKey>, range: StatsRange, now: Time) -> Result<Stats> {
        let resolution = Resolution::of(range);
        let first = resolution.first_minute(now);
        let starts = || (0..resolution.buckets).map(|bucket| first + bucket * resolution.width);
        let mut outcomes = BTreeMap::new();
        // By destination, and then by bucket. `None` is the whole range.
        let mut attempts: BTreeMap<DestinationId, HashMap<Option<i64>, AttemptCounts>> = BTreeMap::new();
        for id in self.rows.destination_ids(endpoint.as_slice())?.concat() {
            attempts.entry(id).or_default();
        }
        let parts =
            self.for_covered(endpoint, |endpoint| self.rows.stats(endpoint, first, resolution.width))?;
        for Stat { start, measure, count } in parts.into_iter().flatten() {
            let id = match measure {
                Measure::Outcome(outcome) => {
                    *outcomes.entry((start, outcome)).or_default() += count;
                    continue;
                }
                Measure::Accepted(id) | Measure::Duration(id, _) | Measure::Wait(id, _) => id,
            };
            for bucket in [Some(start), None] {
                let counts = attempts.entry(id).or_default().entry(bucket).or_default();
                *match measure {
                    Measure::Duration(_, bin) => counts.by_bin.entry(bin).or_default(),
                    Measure::Wait(_, bin) => counts.by_wait_bin.entry(bin).or_default(),
                    _ => &mut counts.accepted,
                } += count;
            }
        }
        let stored = self.rows.destinations(&Vec::from_iter(attempts.keys().copied()))?;
        let destinations = stored.iter().filter(|stored| !stored.is_deleted).map(|stored| {
            let of = |bucket: Option<i64>| {
                attempts[&stored.id].get(&bucket).unwrap_or(&AttemptCounts::default()).stats()
            };
            let buckets =
                starts().map(|start| AttemptBucket { start: start_of(start), stats: of(Some(start)) });
            DestinationStats { id: stored.id, total: of(None), buckets: buckets.collect() }
        });
        let traffic = starts().map(|start| {
            traffic_bucket(start, |outcome| outcomes.get(&(start, outcome)).copied().unwrap_or(0))
        });
        Ok(Stats { buckets: traffic.collect(), destinations: destinations.collect() })
    }

    pub(crate) fn has_overdue_stats(&self, now: Time) -> Result<bool> {
        Ok(self.overdue_stats(now)?.is_some())
    }

    fn overdue_stats(&self, now: Time) -> Result<Option<Overdue>> {
        self.rows
            .read_ahead(&|| RESOLUTIONS.iter().try_for_each(|it| self.rows.oldest_stat(it.width).map(drop)));
        for (index, resolution) in RESOLUTIONS.iter().enumerate() {
            let oldest = self.rows.oldest_stat(resolution.width)?;
            if let Some(start) = oldest.filter(|start| *start < resolution.first_minute(now)) {
                let into_width = RESOLUTIONS.get(index + 1).map(|wider| wider.width);
                return Ok(Some(Overdue { width: resolution.width, start, into_width }));
            }
        }
        Ok(None)
    }
}

impl Txn<'_> {
    /// False if there was nothing to merge.
    pub(crate) fn merge_stats(&mut self) -> Result<bool> {
        // It keeps two receivers from merging at once.
        self.rows.lock_arrivals()?;
        let Some(Overdue { width, start, into_width }) = self.overdue_stats(self.now)? else {
            return Ok(false);
        };
        self.rows.merge_stats(width, start, into_width).map(|()| true)
    }
}
