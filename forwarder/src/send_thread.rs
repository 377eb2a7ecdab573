//! Makes attempts. Large bodies have a thread of their own, so that reading, signing
//! and writing them never delays a small one.

use std::cell::Cell;
use std::collections::VecDeque;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::rc::Rc;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use hookshelf_core::model::{Attachments, AttemptReport, LeaseOutcome, Payload, Verdict};
use hookshelf_core::outbound::QueueEnvelope;
use hookshelf_process::clock;
use hookshelf_process::settings::Settings;
use hookshelf_send::http::Sender;
use hookshelf_send::trace::Tracer;
use hookshelf_send::transform::{Prepared, Workers};
use hookshelf_store::{Database, ReadPool, StoreError};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::sync::{Mutex, oneshot};
use tokio::time::timeout_at;

use crate::attempt::{attempt, lease_needed};
use crate::messages::{ClaimerEvent, FinishedJob, SendJob};

/// A body above this goes by the thread for large ones.
pub(crate) const LARGEST_SMALL_BODY: i64 = 256 << 10;
/// After this long, what a run has not started is given back, so that a slow attempt holds up nothing else.
const RUN_PATIENCE: Duration = Duration::from_millis(100);

/// How long a slot stays taken after hookshelf could not send for a cause of its own, so that it is not tried in a tight
/// loop.
const REST_AFTER_TROUBLE: Duration = Duration::from_millis(500);
const BETWEEN_WARNINGS: Duration = Duration::from_secs(10);
const PANICKED: &str = "hookshelf failed while it was sending; the forwarder's log has the cause. The app may have \
                        received the request.";
const DAMAGED: &str = "Nothing was sent: the stored request lies in a damaged part of the database. Have the provider \
    send it again, or take it from a backup.";

pub(crate) struct SendThread {
    sender: Sender,
    workers: Arc<Workers>,
    tracer: Option<Arc<Tracer>>,
    timeout: Duration,
    news: mpsc::Sender<ClaimerEvent>,
    database: Database,
    /// The connection that reads large bodies, one at a time. It is opened when the first one is needed.
    reader: Mutex<Option<Arc<ReadPool>>>,
    warned_at: Cell<Option<Instant>>,
}

impl SendThread {
    /// Returns once `runs` is closed, which the claimer does only when no attempt is left.
    pub(crate) async fn run(
        settings: &Settings,
        database: &Database,
        workers: Arc<Workers>,
        tracer: Option<Arc<Tracer>>,
        news: mpsc::Sender<ClaimerEvent>,
        mut runs: UnboundedReceiver<Vec<SendJob>>,
    ) {
        let (sender, timeout) = (Sender::new(settings.egress.clone()), settings.forward_timeout);
        let thread = Rc::new(Self {
            sender,
            workers,
            tracer,
            timeout,
            news,
            database: database.clone(),
            reader: Mutex::default(),
            warned_at: Cell::default(),
        });
        while let Some(run) = runs.recv().await {
            let thread = thread.clone();
            actix_rt::spawn(async move { thread.send_run(run.into()).await });
        }
    }

    /// Sends a run's jobs in order. The rest are given back unstarted if the run takes too long, if the app does not
    /// accept one, or if a sender is waiting for the response just received.
    async fn send_run(&self, mut waiting: VecDeque<SendJob>) {
        let deadline = tokio::time::Instant::now() + RUN_PATIENCE;
        let given_back = |job: SendJob| (job.claim, LeaseOutcome::NotStarted.into());
        let mut ended = Vec::new();
        while let Some(mut job) = waiting.pop_front() {
            let outcome = {
                let mut attempt = pin!(surviving_panic(self.work_on(&mut job)));
                if waiting.is_empty() && ended.is_empty() {
                    attempt.await
                } else if let Ok(outcome) = timeout_at(deadline, &mut attempt).await {
                    outcome
                } else {
                    let attempts = ended.drain(..).chain(waiting.drain(..).map(given_back)).collect();
                    let _ = self.news.send(ClaimerEvent::Ended { attempts, is_run_over: false });
                    attempt.await
                }
            };
            let is_accepted =
                matches!(&outcome.outcome, LeaseOutcome::Attempted(report) if report.verdict.is_success());
            let is_awaited = outcome.attachments.response.is_some();
            ended.push((job.claim, outcome));
            if !is_accepted || is_awaited {
                ended.extend(waiting.drain(..).map(given_back));
            }
        }
        let _ = self.news.send(ClaimerEvent::Ended { attempts: ended, is_run_over: true });
    }

    async fn work_on(&self, job: &mut SendJob) -> FinishedJob {
        let payload = match job.payload.get() {
            Some(payload) => payload,
            None => Box::pin(self.read(job)).await,
        };
        let trouble = match payload {
            Ok(Some(payload)) => match self.send(job, payload).await {
                FinishedJob { outcome: LeaseOutcome::Attempted(report), .. } if report.is_own_trouble() => {
                    report.error.unwrap_or_default()
                }
                end => return end,
            },
            Ok(None) => return LeaseOutcome::NotStarted.into(),
            Err(StoreError::Damaged) => {
                return LeaseOutcome::Attempted(AttemptReport::unsent(Verdict::Failed, Some(DAMAGED.into())))
                    .into();
            }
            Err(error) => format!("Its request cannot be read: {error}."),
        };
        if self.warned_at.get().is_none_or(|at| at.elapsed() > BETWEEN_WARNINGS) {
            log::error!("delivery {} waits, and uses up no attempt. {trouble}", job.claim.lease.delivery);
            self.warned_at.set(Some(Instant::now()));
        }
        tokio::time::sleep(
            REST_AFTER_TROUBLE.min(job.lease_end.saturating_duration_since(Instant::now()) / 2),
        )
        .await;
        LeaseOutcome::NotStarted.into()
    }

    async fn send(
        &self,
        SendJob { claim, lease_end, script_wait, .. }: &mut SendJob,
        payload: Payload,
    ) -> FinishedJob {
        let (started, timeout) = (Instant::now(), claim.settings().timeout(self.timeout));
        // One that is still in line for a worker when it is too late to start is given back before its lease ends.
        let last_start = lease_end.checked_sub(lease_needed(timeout)).unwrap_or(started);
        let envelope = QueueEnvelope::of(claim, &payload);
        let Ok((mut prepared, sent)) =
            timeout_at(last_start.into(), self.workers.prepare(claim, payload)).await
        else {
            return LeaseOutcome::NotStarted.into();
        };
        script_wait.take();
        let headers =
            if let Prepared::Send(outbound) = &mut prepared { Some(&mut outbound.headers) } else { None };
        let span = self.tracer.as_ref().map(|tracer| (tracer, tracer.begin_attempt(claim, headers)));
        let prepared = match (prepared, envelope) {
            (Prepared::Send(outbound), Some(envelope)) => {
                envelope.wrap(outbound).map_or_else(Prepared::failed, Prepared::Send)
            }
            (prepared, _) => prepared,
        };
        let (outcome, response) = match prepared {
            Prepared::Ended(report) => (LeaseOutcome::Attempted(report), None),
            Prepared::Send(outbound) => {
                let lease_left = lease_end.saturating_duration_since(Instant::now());
                attempt(&self.sender, outbound, &claim.send_options(clock::now()), lease_left, timeout).await
            }
        };
        if let (Some((tracer, context)), LeaseOutcome::Attempted(report)) = (span, &outcome) {
            tracer.end_attempt(context, claim, started.elapsed(), report);
        }
        let sent = sent.filter(|_| matches!(outcome, LeaseOutcome::Attempted(_)));
        FinishedJob { outcome, attachments: Attachments { sent, response }, duration: started.elapsed() }
    }

    /// For a payload that the claimer has not read: a large one, as a rule.
    async fn read(&self, job: &SendJob) -> Result<Option<Payload>, StoreError> {
        let mut reader = self.reader.lock().await;
        if let Some(read_meanwhile) = job.payload.get() {
            return read_meanwhile;
        }
        let id = job.claim.lease.delivery;
        let with_own_connection = async {
            let pool = match &*reader {
                Some(pool) => pool.clone(),
                None => reader.insert(Arc::new(ReadPool::with_size(&self.database, 1)?)).clone(),
            };
            let read = actix_rt::task::spawn_blocking(move || pool.read(|reader| reader.payload(id)));
            read.await.map_err(|error| StoreError::Other(error.to_string()))?
        };
        let payload = match with_own_connection.await {
            Err(StoreError::Unreachable(_) | StoreError::Other(_)) => {
                let (reply, result) = oneshot::channel();
                let _ = self.news.send(ClaimerEvent::Read(id, reply));
                result.await.map_err(|_| StoreError::Closed)?
            }
            result => result,
        };
        payload.inspect(|payload| job.payload.set(payload.clone()))
    }
}

/// A panic must not keep its slot for ever. It counts as an attempt, so that a delivery which always causes one ends.
async fn surviving_panic(attempt: impl Future<Output = FinishedJob>) -> FinishedJob {
    let retry = Verdict::Retry { after: Some(REST_AFTER_TROUBLE) };
    let failed = |_| LeaseOutcome::Attempted(AttemptReport::unsent(retry, Some(PANICKED.into()))).into();
    AssertUnwindSafe(attempt).catch_unwind().await.unwrap_or_else(failed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_ends_as_an_attempt_that_is_retried() {
        let end = surviving_panic(async { panic!("made up") }).now_or_never().unwrap();
        let LeaseOutcome::Attempted(report) = end.outcome else { panic!("it must be settled") };
        assert!(matches!(report.verdict, Verdict::Retry { .. }) && !report.is_own_trouble());
    }
}
