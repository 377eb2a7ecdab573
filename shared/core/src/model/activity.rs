//! A destination's running state: its circuit breaker, its rate limiter, its recent results, and when a
//! listener was last seen.

use std::time::Duration;

use hookshelf_base::Time;

use super::RetryPolicy;
use crate::rules::lines::Lining;

const FAULTS_UNTIL_DOWN: u32 = 5;
const LONGEST_BETWEEN_PROBES: Duration = Duration::from_secs(60);
const ATTEMPTS_REMEMBERED: u32 = 50;
/// At high rates a claim cannot come on the dot, so it may make up for this much lateness.
const CATCH_UP_MICROS: i64 = 5000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Activity {
    /// Signs in a row that the app is down; counted only under `holdWhenDown`.
    pub faults: u32,
    pub next_probe_at: Time,
    /// The last start that `maxPerSecond` allowed, in microseconds.
    pub last_start: i64,
    pub last_claim_at: Time,
    /// The latest attempts' results, one bit each, set if the attempt was accepted. The newest is the lowest bit, and
    /// a leading 1 marks how many there are.
    pub recent: i64,
    /// What the clock read when its times were last written. If that is in the future, the clock has gone back.
    pub scheduled_at: Time,
    /// For a pull destination: when a listener last asked for work, and until when it counts as online. Zero
    /// if none has.
    pub last_seen_at: Time,
    pub online_until: Time,
    pub lining: Lining,
}

impl Default for Activity {
    fn default() -> Self {
        let never = Time(0);
        Self {
            faults: 0,
            next_probe_at: never,
            last_start: 0,
            last_claim_at: never,
            recent: 1,
            scheduled_at: never,
            last_seen_at: never,
            online_until: never,
            lining: Lining::Unused,
        }
    }
}

impl Activity {
    pub fn is_down(&self) -> bool {
        self.faults >= FAULTS_UNTIL_DOWN
    }

    /// Counts a result that suggests the app is down, and sets the time of the next probe. `asked` is the wait that
    /// the app asked for.
    ///
    /// `is_alone` is false while other attempts are in flight. Once the destination is down, only the last of them
    /// counts, so that attempts which fail together lengthen the wait only once.
    pub(crate) fn note_fault(
        &mut self,
        is_alone: bool,
        policy: &RetryPolicy,
        asked: Option<Duration>,
        jitter: f64,
        now: Time,
    ) {
        self.faults = self.faults.saturating_add(u32::from(is_alone || !self.is_down()));
        let probes = self.faults.saturating_sub(FAULTS_UNTIL_DOWN - 1);
        // Probes spend no attempts, so even a policy that never waits must slow down in the end.
        let wait = policy
            .wait(probes, jitter)
            .max(asked.unwrap_or_default())
            .max(Duration::from_millis(probes.into()));
        self.next_probe_at = now + wait.min(LONGEST_BETWEEN_PROBES);
    }

    pub(crate) fn note_attempt(&mut self, is_accepted: bool) {
        self.recent = self.recent << 1 | i64::from(is_accepted);
        if self.recent >> ATTEMPTS_REMEMBERED > 1 {
            self.recent = self.recent & ((1 << ATTEMPTS_REMEMBERED) - 1) | 1 << ATTEMPTS_REMEMBERED;
        }
    }

    /// How many of its last attempts were accepted, and how many there were: at most 50.
    pub fn recent_success(&self) -> (u32, u32) {
        (self.recent.count_ones().saturating_sub(1), self.recent.checked_ilog2().unwrap_or(0))
    }

    /// Whether its last few attempts have all failed, or most of those that it remembers have and no run of accepted
    /// ones shows that to be over.
    pub fn is_mostly_failing(&self) -> bool {
        let (accepted, attempts) = self.recent_success();
        let has_failed_thrice = attempts >= 3 && self.recent.trailing_zeros() >= 3;
        has_failed_thrice || (accepted * 2 < attempts && self.recent.trailing_ones() < 10)
    }

    /// When a rate allows the next start.
    pub(crate) fn next_start(&self, per_second: f64) -> Time {
        Time(self.last_start.saturating_add(interval(per_second)).saturating_add(999) / 1000)
    }

    /// Uses up one start if the rate limit allows one now, and returns whether it did.
    pub(crate) fn take_start(&mut self, per_second: f64, now: Time) -> bool {
        let interval = interval(per_second);
        let catch_up = if interval < 10 * CATCH_UP_MICROS { CATCH_UP_MICROS } else { 0 };
        let is_allowed = self.next_start(per_second) <= now;
        if is_allowed {
            self.last_start = self.last_start.saturating_add(interval).max(now.0 * 1000 - catch_up);
        }
        is_allowed
    }
}

fn interval(per_second: f64) -> i64 {
    (1e6 / per_second).ceil() as i64
}
