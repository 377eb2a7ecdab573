//! What deliveries and attempts count for, and reading those counts.

use std::collections::BTreeMap;
use std::time::Duration;

use hookshelf_base::{Status, Time};
use hookshelf_core::model::{
    AttemptReport, Counts, Destination, DestinationId, EndpointKey, Histogram, Verdict,
};
use hookshelf_core::rules::rows::DeliveryRow;
use hookshelf_core::rules::stats::{RESOLUTIONS, bin_of, minute_of};

use crate::backend::Rows;
use crate::tables::{CountChanges, Measure, Tally, Total};
use crate::{Reader, Result};

/// The bucket that holds a histogram's sum, in microseconds.
const SUM: i64 = -1;

/// Totals over all forwarders, since the database was made.
pub struct AttemptTotals {
    pub by_result: [(&'static str, i64); 3],
    pub duration: Histogram,
    /// From arrival to acceptance.
    pub latency: Histogram,
    all: BTreeMap<(Total, i64), i64>,
}

/// Each result's total over all destinations, and for one.
const RESULTS: [(Total, Total); 3] = [
    (Total::Delivered, Total::DeliveredTo),
    (Total::Failed, Total::FailedAt),
    (Total::Retryable, Total::RetryableAt),
];

impl AttemptTotals {
    pub fn by_result_at(&self, id: DestinationId) -> [(&'static str, i64); 3] {
        RESULTS.map(|(result, own)| (result.into(), self.all.get(&(own, id.0)).copied().unwrap_or(0)))
    }

    pub fn seconds_at(&self, id: DestinationId) -> f64 {
        self.all.get(&(Total::MicrosAt, id.0)).map_or(0.0, |micros| *micros as f64 / 1e6)
    }
}

/// `sign` is 1 to count it as it stands, and -1 to take that back.
pub(crate) fn count_delivery(counts: &mut CountChanges, row: &DeliveryRow, sign: i64) {
    count_as_stored(counts, row, sign);
    count_stat(counts, row.endpoint, row.received_at, Measure::Outcome(outcome_of(row)), sign);
}

/// Takes a removed delivery out of the counts. The stats keep its final outcome, unless it was still pending and so
/// will never have one.
pub(crate) fn count_removal(counts: &mut CountChanges, row: &DeliveryRow) {
    if row.status == Status::Pending {
        count_delivery(counts, row, -1)
    } else {
        count_as_stored(counts, row, -1)
    }
}

pub(crate) fn count_stat(
    counts: &mut CountChanges,
    endpoint: EndpointKey,
    at: Time,
    measure: Measure,
    change: i64,
) {
    *counts.stats.entry((endpoint, minute_of(at), measure)).or_default() += change;
}

fn outcome_of(row: &DeliveryRow) -> Tally {
    if row.is_refused { Tally::Refused } else { Tally::Status(row.status) }
}

fn count_as_stored(counts: &mut CountChanges, row: &DeliveryRow, sign: i64) {
    for (tally, amount) in [
        (Tally::Status(row.status), 1),
        (Tally::Unresolved, i64::from(row.is_unresolved)),
        (Tally::Refused, i64::from(row.is_refused)),
        (Tally::UnverifiedBytes, row.unverified_bytes),
    ] {
        if amount != 0 {
            *counts.tallies.entry((row.endpoint, tally)).or_default() += sign * amount;
        }
    }
}

pub(crate) fn count_attempt(
    counts: &mut CountChanges,
    destination: &Destination,
    report: &AttemptReport,
    since_arrival: Duration,
    now: Time,
) {
    let ((result, own_result), latency) = match report.verdict {
        Verdict::Cancelled => return,
        Verdict::Delivered => (RESULTS[0], Some((Total::Latency, since_arrival))),
        Verdict::Failed => (RESULTS[1], None),
        Verdict::Retry { .. } => (RESULTS[2], None),
    };
    if destination.name.is_some() {
        let (endpoint, id, is_accepted) =
            (destination.endpoint, destination.id, report.verdict == Verdict::Delivered);
        count_stat(counts, endpoint, now, Measure::Duration(id, bin_of(report.duration)), 1);
        count_stat(counts, endpoint, now, Measure::Accepted(id), is_accepted.into());
        let waited = bin_of(since_arrival.saturating_sub(report.duration));
        count_stat(counts, endpoint, now, Measure::Wait(id, waited), is_accepted.into());
    }
    let mut add =
        |total: Total, bucket: i64, amount: i64| *counts.totals.entry((total, bucket)).or_default() += amount;
    add(result, 0, 1);
    if destination.name.is_some() {
        add(own_result, destination.id.0, 1);
        add(Total::MicrosAt, destination.id.0, report.duration.as_micros() as i64);
    }
    for (histogram, duration) in [(Total::Duration, report.duration)].into_iter().chain(latency) {
        add(histogram, Histogram::bucket(duration) as i64, 1);
        add(histogram, SUM, duration.as_micros() as i64);
    }
}

pub(crate) fn write(rows: &dyn Rows, mut counts: CountChanges, now: Time) -> Result<()> {
    counts.tallies.retain(|_, change| *change != 0);

    let [.., widest] = RESOLUTIONS;
    counts.stats.retain(|(_, minute, _), change| *minute >= widest.first_minute(now) && *change != 0);
    counts.groups.retain(|_, change| *change != 0);
    rows.add_counts(counts)
}

impl Reader<'_> {
    pub fn counts(&self, endpoint: EndpointKey) -> Result<Counts> {
        Ok(self.counts_of(&[endpoint])?.pop().unwrap_or_default())
    }

    /// For each endpoint.
    pub fn counts_of(&self, endpoints: &[EndpointKey]) -> Result<Vec<Counts>> {
        let counts = |tallies: BTreeMap<Tally, i64>| {
            let count = |tally: Tally| tallies.get(&tally).copied().unwrap_or(0);
            Counts {
                captured: count(Tally::Status(Status::Captured)),
                pending: count(Tally::Status(Status::Pending)),
                duplicate: count(Tally::Status(Status::Duplicate)),
                delivered: count(Tally::Status(Status::Delivered)),
                failed: count(Tally::Status(Status::Failed)),
                dead: count(Tally::Status(Status::Dead)),
                unresolved: count(Tally::Unresolved),
                refused: count(Tally::Refused),
                dropped: count(Tally::Dropped),
            }
        };
        Ok(self.rows.tallies(endpoints)?.into_iter().map(counts).collect())
    }

    pub(crate) fn pending_deliveries(&self) -> Result<i64> {
        match self.scope {
            Some(scope) => Ok(self.counts_of(scope)?.iter().map(|counts| counts.pending).sum()),
            None => Ok(self
                .rows
                .endpoints_with(Tally::Status(Status::Pending))?
                .iter()
                .map(|(_, count)| count)
                .sum()),
        }
    }

    pub fn attempt_totals(&self) -> Result<AttemptTotals> {
        let totals = self.rows.totals()?;
        let value = |total: Total, bucket: i64| totals.get(&(total, bucket)).copied().unwrap_or(0);
        let histogram = |total: Total| Histogram {
            counts: std::array::from_fn(|bucket| value(total, bucket as i64)),
            sum_micros: value(total, SUM),
        };
        Ok(AttemptTotals {
            by_result: RESULTS.map(|(result, _)| (result.into(), value(result, 0))),
            duration: histogram(Total::Duration),
            latency: histogram(Total::Latency),
            all: totals,
        })
    }
}
