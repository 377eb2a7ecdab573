//! What this process has told senders on `/in`, for metrics.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use hookshelf_shared::model::Histogram;

const OUTCOMES: [&str; 7] =
    ["accepted", "duplicate", "handshake", "refused", "dropped", "unavailable", "invalid"];

#[derive(Clone)]
pub struct RequestCounts {
    pub by_outcome: BTreeMap<&'static str, i64>,
    pub duration: Histogram,
}

pub struct IngestTally(Mutex<RequestCounts>);

impl Default for IngestTally {
    fn default() -> Self {
        // Prometheus sees no increase in a series that first appears above zero.
        Self(Mutex::new(RequestCounts {
            by_outcome: OUTCOMES.map(|outcome| (outcome, 0)).into(),
            duration: Histogram::default(),
        }))
    }
}

impl IngestTally {
    pub(super) fn count(&self, outcome: &'static str, duration: Duration) {
        let mut requests = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        *requests.by_outcome.entry(outcome).or_default() += 1;
        requests.duration.observe(duration);
    }

    /// Counts input that was not valid HTTP. Its path is unknown, so it may not have been meant for `/in`.
    pub fn count_unreadable(&self) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner).by_outcome.entry("invalid").or_default() += 1;
    }

    pub fn read(&self) -> RequestCounts {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}
