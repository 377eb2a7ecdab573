//! How many attempts one forwarder may have in flight at one origin.
//!
//! Attempts are judged a window at a time, and only those that began under the present limit. The limit rises while
//! it is all in use and the app keeps its pace. A rise that makes the app slower, or overloads it, is taken back, and
//! the next one is smaller and comes later. Times are from the forwarder's start.

use std::time::Duration;

use crate::model::{AttemptReport, Concurrency, LimitReason};

pub(crate) const FIRST_LIMIT: usize = 9;
pub(crate) const HIGHEST_LIMIT: usize = 128;
/// A window has twice as many attempts as the limit, and at least this many.
const SMALLEST_WINDOW: usize = 30;
/// Near an app's capacity there is no hurry, and a wrong verdict would leave its workers idle.
const STEADY_WINDOW: usize = 100;
/// A window is slower if its median exceeds the usual one by both of these. The second is about what a busy
/// forwarder adds by itself.
const SLOWER_BY_FACTOR: f64 = 1.3;
const SLOWER_BY_TIME: Duration = Duration::from_millis(1);
/// The wait before a rise, after one was taken back. An overloaded app costs its deliveries an attempt.
const SHORTEST_REST: Duration = Duration::from_secs(1);
const LONGEST_REST: Duration = Duration::from_secs(30);

/// What an attempt says of its origin.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    Accepted,
    /// It failed in a way that says nothing of load.
    Failed,
    Overloaded,
    TimedOut,
}

#[derive(Clone, Debug)]
pub struct Limit {
    pub present: Concurrency,
    window: Window,
    changed_at: Duration,
    /// The median latency of a window when the app is not slowed by its load.
    usual: Option<Duration>,
    /// What the latest change was made from, until a window has judged it.
    on_trial: Option<Change>,
    /// By how much it rises next.
    step: usize,
    rest: Duration,
    rests_until: Duration,
}

#[derive(Clone, Copy, Debug)]
enum Change {
    RaisedFrom(usize),
    /// With the median latency that led to it.
    LoweredFrom(Concurrency, Duration),
}

#[derive(Clone, Debug, Default)]
struct Window {
    attempts: usize,
    /// Of the accepted ones.
    latencies: Vec<Duration>,
    overloads: usize,
    held_up: usize,
    was_full: bool,
}

impl Signal {
    /// `None` if nothing was sent.
    pub fn of(report: &AttemptReport, timeout: Duration) -> Option<Self> {
        match report.status_code {
            Some(429 | 503) => Some(Self::Overloaded),
            Some(_) if report.verdict.is_success() => Some(Self::Accepted),
            // The lease may have cut the timeout a little short.
            None if report.duration >= timeout.mul_f64(0.8) => Some(Self::TimedOut),
            None if report.duration.is_zero() => None,
            _ => Some(Self::Failed),
        }
    }
}

impl Limit {
    pub fn new(now: Duration) -> Self {
        Self {
            present: Concurrency::FIRST,
            window: Window::default(),
            changed_at: now,
            usual: None,
            on_trial: None,
            step: FIRST_LIMIT,
            rest: SHORTEST_REST,
            rests_until: now,
        }
    }

    /// For an attempt that waited longer for its script than for the app. More at once would only lengthen that wait.
    pub fn note_held_up(&mut self) {
        self.window.held_up += 1;
    }

    /// `in_flight` counts this attempt too.
    pub fn observe(&mut self, signal: Signal, latency: Duration, in_flight: usize, now: Duration) {
        if self.present != Concurrency::FIRST && self.changed_at + latency > now {
            return;
        }
        let (window, limit) = (&mut self.window, self.present.limit);
        window.attempts += 1;
        window.was_full |= in_flight >= limit;
        window.latencies.extend((signal == Signal::Accepted).then_some(latency));
        window.overloads += usize::from(matches!(signal, Signal::Overloaded | Signal::TimedOut));
        let size = SMALLEST_WINDOW.max(limit * 2);
        // An odd 503, or one delivery that makes the app hang, is no overload.
        if window.overloads >= (size / 10).max(3) {
            let reason =
                if signal == Signal::TimedOut { LimitReason::Timeouts } else { LimitReason::Overloaded };
            let trial = self.on_trial.take();
            self.lower(trial, limit / 2, reason, now);
        } else if window.attempts
            >= size.max(if self.present.reason == LimitReason::Slower { STEADY_WINDOW } else { 0 })
        {
            self.judge(now);
        }
    }

    fn judge(&mut self, now: Duration) {
        let (Window { attempts, mut latencies, overloads, held_up, was_full }, trial) =
            (std::mem::take(&mut self.window), self.on_trial.take());
        let limit = self.present.limit;
        let may_rise = was_full && now >= self.rests_until && (held_up * 2 < attempts || limit < FIRST_LIMIT);
        // Failures that say nothing of load must not keep it below where it began.
        let is_recovering = limit < FIRST_LIMIT && overloads == 0;
        if latencies.len() * 2 < attempts {
            if may_rise && is_recovering {
                self.change_to(limit + 1, LimitReason::KeepsUp, now);
            }
            return;
        }
        latencies.sort_unstable();
        let median = latencies[latencies.len() / 2];
        // With fewer at once a queue shrinks in step. If the latency did not, the app has become slower by itself.
        if let Some(Change::LoweredFrom(before, latency)) = trial
            && median > latency.mul_f64(1.15 * limit as f64 / before.limit as f64)
        {
            self.usual = Some(median);
            return self.change_to(before.limit, before.reason, now);
        }
        let mut usual = self.usual.unwrap_or(median);
        if !was_full || limit == 1 {
            usual = median;
        } else if median < usual {
            usual = (usual + median) / 2;
        }
        self.usual = Some(usual);

        if median > usual.mul_f64(SLOWER_BY_FACTOR) + SLOWER_BY_TIME {
            self.on_trial = (!matches!(trial, Some(Change::RaisedFrom(_))))
                .then_some(Change::LoweredFrom(self.present, median));
            return self.lower(trial, limit * 2 / 3, LimitReason::Slower, now);
        }
        if let Some(Change::RaisedFrom(_)) = trial {
            (self.step, self.rest) = ((self.step * 2).min(limit), SHORTEST_REST.max(self.rest / 2));
        }
        let is_accepting = latencies.len() * 10 >= attempts * 9 && overloads * 30 <= attempts;
        if may_rise && (is_accepting || is_recovering) && limit < HIGHEST_LIMIT {
            self.on_trial = Some(Change::RaisedFrom(limit));
            self.change_to(limit + self.step, LimitReason::KeepsUp, now);
        }
    }

    /// If a rise was on trial, it is enough to take that back.
    fn lower(&mut self, trial: Option<Change>, mut limit: usize, reason: LimitReason, now: Duration) {
        if let Some(Change::RaisedFrom(before)) = trial {
            (limit, self.rest) = (before, LONGEST_REST.min(self.rest * 2));
        }
        (self.step, self.rests_until) = ((limit / 8).max(1), now + self.rest);
        self.change_to(limit, reason, now);
    }

    fn change_to(&mut self, limit: usize, reason: LimitReason, now: Duration) {
        self.present = Concurrency { limit: limit.clamp(1, HIGHEST_LIMIT), reason };
        (self.changed_at, self.window) = (now, Window::default());
    }
}
