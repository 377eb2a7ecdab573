//! The thread that adds to the spool. Requests that wait while one commit is being synced share the next.

use std::sync::{Arc, mpsc};
use std::thread;

use hookshelf_store::{Reception, SpooledRequest};
use tokio::sync::oneshot;

use super::{Shared, unusable};
use crate::budget::Reservation;
use crate::error::ApiError;

const BATCH_BYTES: usize = 8 << 20;

struct Job {
    request: SpooledRequest,
    reply: oneshot::Sender<Result<bool, ApiError>>,
    /// This keeps the queue within the memory budget.
    _memory: Option<Arc<Reservation>>,
}

pub(super) struct Appender(mpsc::Sender<Job>);

impl Appender {
    pub(super) fn start(shared: Arc<Shared>) -> std::io::Result<Self> {
        let (queue, jobs) = mpsc::channel::<Job>();
        thread::Builder::new().name("spool".into()).spawn(move || {
            for first in &jobs {
                let (mut bytes, mut batch) = (first.request.stored_bytes(), vec![first]);
                while bytes < BATCH_BYTES
                    && let Ok(job) = jobs.try_recv()
                {
                    bytes += batch.push_mut(job).request.stored_bytes();
                }
                append(&shared, batch);
            }
        })?;
        Ok(Self(queue))
    }

    pub(super) async fn add(
        &self,
        request: SpooledRequest,
        memory: Option<Arc<Reservation>>,
    ) -> Result<bool, ApiError> {
        let (reply, result) = oneshot::channel();
        let _ = self.0.send(Job { request, reply, _memory: memory });
        result.await.map_err(|_| ApiError::internal("the spool's thread has ended"))?
    }
}

fn append(shared: &Shared, batch: Vec<Job>) {
    let added = shared.with_file(|file| file.add(&Vec::from_iter(batch.iter().map(|job| &job.request))));
    let result_at = |index: usize| added.as_ref().map(|fits| fits[index]).map_err(unusable);
    if let Some(last) = batch.iter().rposition(|job| job.request.reception == Reception::Acknowledged) {
        shared.status.send_modify(|status| status.is_full = !result_at(last).unwrap_or(false));
    }
    for (index, job) in batch.into_iter().enumerate() {
        let _ = job.reply.send(result_at(index));
    }
}
