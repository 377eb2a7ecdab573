//! How often an idle forwarder checks whether anything was committed.

use std::time::Duration;

/// Where the system does not tell of writes. Where it does, it tells no more often than this.
pub const GLANCE: Duration = Duration::from_millis(12);
const SHORTEST: Duration = Duration::from_micros(500);
/// A request to stop is noticed within this, and so is a write that the system kept quiet about.
const LONGEST: Duration = Duration::from_millis(100);

/// A write shows only once it is synced, so the looks start at once and thin out as it ages.
pub fn pause(since_write: Option<Duration>) -> Duration {
    since_write.map_or(GLANCE, |since| (since / 2).clamp(SHORTEST, LONGEST))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn looks_thin_out_after_a_write_and_never_stop() {
        let after = |ms| pause(Some(Duration::from_millis(ms))).as_micros();
        assert_eq!([0, 8, 60_000].map(after), [500, 4000, 100_000]);
        assert_eq!(pause(None), GLANCE);
    }
}
