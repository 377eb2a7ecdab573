//! Durations, counted in buckets for metrics.

use std::time::Duration;

#[derive(Clone, Debug, Default)]
pub struct Histogram {
    /// One for each bound, and one for all beyond.
    pub counts: [i64; Self::BOUNDS_MS.len() + 1],
    pub sum_micros: i64,
}

impl Histogram {
    /// The store keeps counts by their place here, so the list never changes.
    pub const BOUNDS_MS: [u64; 14] =
        [1, 5, 10, 25, 50, 100, 250, 500, 1000, 5000, 10_000, 60_000, 600_000, 3_600_000];

    pub fn bucket(duration: Duration) -> usize {
        Self::BOUNDS_MS.partition_point(|bound| Duration::from_millis(*bound) < duration)
    }

    pub fn observe(&mut self, duration: Duration) {
        self.counts[Self::bucket(duration)] += 1;
        self.sum_micros += duration.as_micros() as i64;
    }
}
