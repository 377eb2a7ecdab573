//! When an endpoint catches up with its provider, and how far back it looks.

use std::time::Duration;

use hookshelf_base::Time;

use crate::api::CatchUpView;

const INTERVAL: Duration = Duration::from_secs(5 * 60);
/// A run renews its lease, so this is only how long a killed receiver's run keeps others out.
pub const LEASE: Duration = Duration::from_secs(15);
/// A provider may list an event a little late, and its clock may differ.
const OVERLAP: Duration = Duration::from_secs(5 * 60);
const ALERT_AFTER: Duration = Duration::from_secs(30 * 60);
/// Before each ask of a run that no one has started. The way here may be what is broken, and stay so for hours.
const MINUTES_BEFORE_ASK: [u32; 5] = [0, 4, 30, 4 * 60, 24 * 60];
pub const MOST_ASKS: u32 = MINUTES_BEFORE_ASK.len() as u32;

/// What is remembered of one endpoint's catching up.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CatchUp {
    /// When `providerApi` was set.
    pub set_at: Time,
    /// Of the latest run.
    pub started_at: Time,
    /// A random number of the run that has the lease.
    pub holder: i64,
    pub lease_until: Time,
    /// What was sent before this has been compared.
    pub listed_until: Time,
    /// Whether that reaches back past `set_at`.
    pub has_listed_all: bool,
    pub failing_since: Option<Time>,
    pub shown: CatchUpView,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunKind {
    ByItself,
    Asked { since: Option<Time> },
    DryRun { since: Option<Time> },
}

/// The times of sending that one run looks at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    /// Nothing older is asked for.
    pub oldest: Time,
    pub list_from: Time,
    /// What is older was most likely compared before.
    pub new_from: Time,
}

/// An event that is older may have arrived and been forgotten.
pub fn remembered_since(dedupe_ttl: Duration, now: Time) -> Time {
    // The margin is for the provider's clock.
    now - (dedupe_ttl - dedupe_ttl / 100)
}

impl RunKind {
    /// Whether it asks for an event that has been asked for so often, last at that time.
    pub fn asks_again(self, asks: u32, asked_at: Option<Time>, now: Time) -> bool {
        MINUTES_BEFORE_ASK.get(asks as usize).is_some_and(|minutes| {
            self != Self::ByItself
                || asked_at.is_none_or(|at| now.distance(at) >= Duration::from_secs(60) * *minutes)
        })
    }

    pub fn has_since(self) -> bool {
        matches!(self, Self::Asked { since: Some(_) } | Self::DryRun { since: Some(_) })
    }
}

impl CatchUp {
    /// Whether a run is going on. A lease that ends too far ahead is from before the clock went back.
    pub fn is_held(&self, now: Time) -> bool {
        self.lease_until > now && self.lease_until.since(now) <= 2 * LEASE
    }

    pub fn is_due(&self, receiver_started_at: Time, now: Time) -> bool {
        !self.is_held(now)
            && (self.started_at < receiver_started_at.min(now) || now.distance(self.started_at) >= INTERVAL)
    }

    pub fn window(&self, kind: RunKind, dedupe_ttl: Duration, now: Time) -> Window {
        // Providers give whole seconds.
        let whole = |time: Time| Time::from_seconds(time.seconds());
        let remembered = remembered_since(dedupe_ttl, now);
        let (oldest, floor, is_continued) = match kind {
            RunKind::ByItself => (remembered, whole(self.set_at).max(remembered), true),
            RunKind::Asked { since } | RunKind::DryRun { since } => {
                let oldest = since.map_or(remembered, whole).max(remembered);
                (oldest, oldest, self.has_listed_all && kind == RunKind::Asked { since: None })
            }
        };
        let new_from = if is_continued { self.listed_until.min(now).max(floor) } else { floor };
        Window { oldest, list_from: (new_from - OVERLAP).max(floor), new_from }
    }

    /// After a run has compared all that was sent up to `until`.
    pub fn note_listed(&mut self, kind: RunKind, until: Time) {
        if matches!(kind, RunKind::ByItself | RunKind::Asked { since: None }) {
            self.listed_until = until;
            self.has_listed_all |= kind != RunKind::ByItself;
        }
    }

    pub fn finish(&mut self, error: Option<String>, now: Time) {
        self.failing_since = error.as_ref().map(|_| self.failing_since.unwrap_or(now));
        self.shown.last_at = if error.is_none() { Some(now) } else { self.shown.last_at };
        self.shown.error = error;
    }

    /// Since when it has failed, if that is long enough for an alert.
    pub fn alert_since(&self, now: Time) -> Option<Time> {
        self.failing_since.filter(|since| now.since(*since) >= ALERT_AFTER)
    }
}
