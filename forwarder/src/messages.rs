//! What the claimer and the send threads pass to each other.

use std::sync::{Arc, OnceLock, mpsc};
use std::time::{Duration, Instant};

use hookshelf_core::model::{Attachments, DeliveryId, DestinationId, LeaseOutcome, Payload};
use hookshelf_core::outbound::Claim;
use hookshelf_store::{Result, StoredPayload};
use parking_lot::Mutex;
use tokio::sync::oneshot;

/// Read once for all the attempts that send it. `Ok(None)` if its delivery has been deleted.
#[derive(Default)]
pub(crate) struct SharedPayload {
    /// A small one as the claimer read it. The send thread decompresses it, since the claimer is the busier.
    stored: Mutex<Option<Result<Option<StoredPayload>>>>,
    whole: OnceLock<Result<Option<Payload>>>,
}

impl SharedPayload {
    pub(crate) fn put(&self, stored: Result<Option<StoredPayload>>) {
        *self.stored.lock() = Some(stored);
    }

    /// `None` if it has not been read yet.
    pub(crate) fn get(&self) -> Option<Result<Option<Payload>>> {
        if let Some(stored) = self.stored.lock().take() {
            let _ =
                self.whole.set(stored.and_then(|stored| stored.map(StoredPayload::decompress).transpose()));
        }
        self.whole.get().cloned()
    }

    pub(crate) fn set(&self, payload: Option<Payload>) {
        let _ = self.whole.set(Ok(payload));
    }
}

pub(crate) struct SendJob {
    pub claim: Claim,
    /// The claimer has already read a small payload. A large one is read by the send thread.
    pub payload: Arc<SharedPayload>,
    /// When the lease ends, on the monotonic clock.
    pub lease_end: Instant,
    pub script_wait: Option<ScriptWait>,
}

/// A slot that counts as waiting for its script until this is dropped.
pub(crate) struct ScriptWait(pub DestinationId, pub mpsc::Sender<ClaimerEvent>);

impl Drop for ScriptWait {
    fn drop(&mut self) {
        let _ = self.1.send(ClaimerEvent::ScriptHasRun(self.0));
    }
}

pub(crate) struct FinishedJob {
    pub outcome: LeaseOutcome,
    pub attachments: Attachments,
    /// How long the attempt held its slot, with its transform.
    pub duration: Duration,
}

impl FinishedJob {
    /// About how much it takes to store.
    pub(crate) fn bytes(&self) -> usize {
        let Attachments { sent, response } = &self.attachments;
        let kept = if let LeaseOutcome::Attempted(report) = &self.outcome {
            report.response_body.as_ref()
        } else {
            None
        };
        kept.map_or(0, Vec::len)
            + sent.as_ref().and_then(|sent| sent.body_text.as_ref()).map_or(0, String::len)
            + response.as_ref().map_or(0, |response| response.body.len())
    }
}

impl From<LeaseOutcome> for FinishedJob {
    fn from(outcome: LeaseOutcome) -> Self {
        Self { outcome, attachments: Attachments::default(), duration: Duration::ZERO }
    }
}

/// What wakes the claimer.
pub(crate) enum ClaimerEvent {
    /// Attempts of one run have ended. A run is a group of claims that share a slot and are sent one after another.
    Ended {
        attempts: Vec<(Claim, FinishedJob)>,
        is_run_over: bool,
    },
    ScriptHasRun(DestinationId),
    /// A send thread has no connection to the database, and asks the claimer to read a payload with its own.
    Read(DeliveryId, oneshot::Sender<Result<Option<Payload>>>),
    Committed(Result<()>),
    Stop,
}
