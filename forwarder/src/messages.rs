//! What the claimer and the send threads pass to each other.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use hookshelf_shared::model::{Attachments, Payload};
use hookshelf_shared::store::{Claim, Outcome, StoreError};

/// Read once for all the attempts that send it. `Ok(None)` if its delivery has been deleted.
pub type SharedPayload = OnceLock<Result<Option<Payload>, StoreError>>;

pub struct SendJob {
    pub claim: Claim,
    /// The claimer has already read a small payload. A large one is read by the send thread.
    pub payload: Arc<SharedPayload>,
    /// When the lease ends, on the monotonic clock.
    pub lease_end: Instant,
}

pub struct AttemptEnd {
    pub outcome: Outcome,
    pub attachments: Attachments,
    /// How long the attempt held its slot, with its transform.
    pub duration: Duration,
}

impl From<Outcome> for AttemptEnd {
    fn from(outcome: Outcome) -> Self {
        Self { outcome, attachments: Attachments::default(), duration: Duration::ZERO }
    }
}

/// What wakes the claimer.
pub enum ClaimerEvent {
    /// Attempts of one run have ended. A run is a group of claims that share a slot and are sent one after another. An
    /// attempt without an outcome is not settled, and is retried when its lease ends.
    Ended {
        attempts: Vec<(Claim, Option<AttemptEnd>)>,
        is_run_over: bool,
    },
    Committed(Result<(), StoreError>),
    Stop,
}
