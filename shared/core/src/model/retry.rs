//! How often and how patiently a destination is tried.

use std::time::Duration;

use hookshelf_base::{Invalid, check_range};
use serde::{Deserialize, Serialize};

const DAY_MS: u64 = 24 * 60 * 60 * 1000;

/// Fields left out keep their default.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct RetryPolicy {
    #[schema(minimum = 1, maximum = 1_000_000)]
    pub max_attempts: u32,
    #[schema(maximum = 86_400_000)]
    pub base_ms: u64,
    #[schema(minimum = 1, maximum = 1000)]
    #[serde(serialize_with = "shortest_number")]
    pub factor: f64,
    #[schema(maximum = 86_400_000)]
    pub max_delay_ms: u64,
}

impl Default for RetryPolicy {
    fn default() -> Self {
        Self { max_attempts: 8, base_ms: 1000, factor: 5.0, max_delay_ms: 300_000 }
    }
}

impl RetryPolicy {
    pub fn check(&self) -> Result<(), Invalid> {
        check_range("retry.maxAttempts", Some(self.max_attempts), 1..=1_000_000)?;
        check_range("retry.baseMs", Some(self.base_ms), 0..=DAY_MS)?;
        check_range("retry.factor", Some(self.factor), 1.0..=1000.0)?;
        check_range("retry.maxDelayMs", Some(self.max_delay_ms), 0..=DAY_MS)
    }

    /// The wait after failure number `failures`, counted from 1. `jitter` is uniform in [0, 1]:
    /// spreading retries over the whole span keeps a backlog from hitting a recovering app at once.
    pub fn wait(&self, failures: u32, jitter: f64) -> Duration {
        let growth = self.factor.powf(f64::from(failures.saturating_sub(1))).min(DAY_MS as f64);
        let ceiling = (self.base_ms as f64 * growth).min(self.max_delay_ms as f64);
        Duration::from_millis((ceiling * jitter).round() as u64)
    }
}

/// Writes 5 rather than 5.0, so a number reads back as it was sent.
pub(super) fn shortest_number<S: serde::Serializer>(
    number: &(impl Copy + Into<Option<f64>>),
    serializer: S,
) -> Result<S::Ok, S::Error> {
    match (*number).into() {
        Some(whole) if whole.fract() == 0.0 => serializer.serialize_i64(whole as i64),
        number => number.serialize(serializer),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_default_policy_waits_about_nine_minutes_in_all() {
        let policy = RetryPolicy::default();
        let ceilings: Vec<u64> = (1..policy.max_attempts).map(|n| policy.wait(n, 1.0).as_secs()).collect();
        assert_eq!(ceilings, [1, 5, 25, 125, 300, 300, 300]);
        assert_eq!((1..policy.max_attempts).map(|n| policy.wait(n, 0.5)).sum::<Duration>().as_secs(), 528);
    }

    proptest! {
        #[test]
        fn waits_grow_and_stay_under_the_cap(
            base_ms in prop_oneof![Just(0), 0..=DAY_MS], factor in 1.0..1000.0, max_delay_ms in 0..=DAY_MS,
            failures in prop_oneof![1..12u32, 1..u32::MAX], jitter in 0.0..=1.0,
        ) {
            let policy = RetryPolicy { max_attempts: 1, base_ms, factor, max_delay_ms };
            prop_assert_eq!(policy.wait(failures, 0.0), Duration::ZERO);
            prop_assert!(policy.wait(failures, jitter) <= policy.wait(failures + 1, jitter));
            prop_assert!(policy.wait(failures, jitter) <= Duration::from_millis(max_delay_ms));
            prop_assert!(base_ms > 0 || policy.wait(failures, jitter).is_zero());
            prop_assert_eq!(policy.wait(1, 1.0), Duration::from_millis(base_ms.min(max_delay_ms)));
        }
    }
}
