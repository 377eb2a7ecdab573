//! How counts over time are kept: by the minute at first, and in wider buckets as they age.

use std::collections::BTreeMap;
use std::time::Duration;

use hookshelf_base::Time;

use crate::model::{AttemptStats, StatsRange};

const MINUTE_MS: i64 = 60_000;
/// Each bin of durations is a fourth root of two wider than the last, which is 19%.
const BINS_PER_DOUBLING: f64 = 4.0;

/// The buckets of one range.
#[derive(Clone, Copy, Debug)]
pub struct Resolution {
    /// In minutes. Each divides the next.
    pub width: i64,
    pub buckets: i64,
}

/// Once counts are too old for one, they are merged into the next.
pub const RESOLUTIONS: [Resolution; 4] = [
    Resolution { width: 1, buckets: 60 },
    Resolution { width: 30, buckets: 48 },
    Resolution { width: 6 * 60, buckets: 28 },
    Resolution { width: 24 * 60, buckets: 30 },
];

pub fn minute_of(time: Time) -> i64 {
    time.0.div_euclid(MINUTE_MS)
}

pub fn start_of(minute: i64) -> Time {
    Time(minute * MINUTE_MS)
}

impl Resolution {
    pub fn of(range: StatsRange) -> Self {
        RESOLUTIONS[range as usize]
    }

    /// The first minute of the range that ends with the bucket of `now`.
    pub fn first_minute(self, now: Time) -> i64 {
        (minute_of(now).div_euclid(self.width) - self.buckets + 1) * self.width
    }
}

pub fn bin_of(duration: Duration) -> u8 {
    ((duration.as_millis().max(1) as f64).log2() * BINS_PER_DOUBLING).ceil() as u8
}

/// Attempts, as they are added up.
#[derive(Clone, Default)]
pub struct AttemptCounts {
    pub accepted: i64,
    pub by_bin: BTreeMap<u8, i64>,
    pub by_wait_bin: BTreeMap<u8, i64>,
}

fn percentile(by_bin: &BTreeMap<u8, i64>, percent: i64) -> Option<i64> {
    let (all, mut below) = (by_bin.values().sum::<i64>(), 0);
    let (bin, _) = by_bin.iter().find(|(_, count)| {
        below += **count;
        below * 100 >= all * percent
    })?;
    Some((f64::from(*bin) / BINS_PER_DOUBLING).exp2() as i64)
}

impl AttemptCounts {
    pub fn stats(&self) -> AttemptStats {
        AttemptStats {
            attempts: self.by_bin.values().sum(),
            accepted: self.accepted,
            p50_ms: percentile(&self.by_bin, 50),
            p95_ms: percentile(&self.by_bin, 95),
            wait_p50_ms: percentile(&self.by_wait_bin, 50),
            wait_p95_ms: percentile(&self.by_wait_bin, 95),
        }
    }
}
