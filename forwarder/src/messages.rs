//! What the claimer and the send threads pass to each other.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use hookshelf_shared::model::{Attachments, Payload};
use hookshelf_shared::store::{Claim, Outcome, Result, StoredPayload};

/// Read once for all the attempts that send it. `Ok(None)` if its delivery has been deleted.
#[derive(Default)]
pub struct SharedPayload {
    /// A small one as the claimer read it. The send thread decompresses it, since the claimer is the busier.
    stored: Mutex<Option<Result<Option<StoredPayload>>>>,
    whole: OnceLock<Result<Option<Payload>>>,
}

impl SharedPayload {
    pub fn put(&self, stored: Result<Option<StoredPayload>>) {
        *self.stored.lock().unwrap_or_else(PoisonError::into_inner) = Some(stored);
    }

    /// `None` if it has not been read yet.
    pub fn get(&self) -> Option<Result<Option<Payload>>> {
        if let Some(stored) = self.stored.lock().unwrap_or_else(PoisonError::into_inner).take() {
            let _ =
                self.whole.set(stored.and_then(|stored| stored.map(StoredPayload::decompress).transpose()));
        }
        self.whole.get().cloned()
    }

    pub fn get_or_read(&self, read: impl FnOnce() -> Result<Option<Payload>>) -> Result<Option<Payload>> {
        self.whole.get_or_init(read).clone()
    }
}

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
    Committed(Result<()>),
    Stop,
}
