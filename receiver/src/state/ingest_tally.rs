//! What this process has told senders on `/in`, for metrics.

use std::collections::BTreeMap;
use std::time::Duration;

use hookshelf_core::model::Histogram;
use parking_lot::Mutex;
use strum::{EnumIter, IntoEnumIterator, IntoStaticStr};

/// In the order of the metric's lines.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, EnumIter, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum IngestOutcome {
    Accepted,
    Dropped,
    Duplicate,
    Handshake,
    Invalid,
    Refused,
    Spooled,
    Unavailable,
}

#[derive(Clone)]
pub(crate) struct RequestCounts {
    pub by_outcome: BTreeMap<IngestOutcome, i64>,
    pub duration: Histogram,
}

pub(crate) struct IngestTally(Mutex<RequestCounts>);

impl Default for IngestTally {
    fn default() -> Self {
        // Prometheus sees no increase in a series that first appears above zero.
        Self(Mutex::new(RequestCounts {
            by_outcome: IngestOutcome::iter().map(|outcome| (outcome, 0)).collect(),
            duration: Histogram::default(),
        }))
    }
}

impl IngestTally {
    pub(crate) fn count(&self, outcome: IngestOutcome, duration: Duration) {
        let mut requests = self.0.lock();
        *requests.by_outcome.entry(outcome).or_default() += 1;
        requests.duration.observe(duration);
    }

    /// Counts input that was not valid HTTP. Its path is unknown, so it may not have been meant for `/in`.
    pub(crate) fn count_unreadable(&self) {
        *self.0.lock().by_outcome.entry(IngestOutcome::Invalid).or_default() += 1;
    }

    pub(crate) fn read(&self) -> RequestCounts {
        self.0.lock().clone()
    }
}
