//! Makes attempts. Large bodies have a thread of their own, so that reading, signing
//! and writing them never delays a small one.

use std::collections::VecDeque;
use std::pin::pin;
use std::rc::Rc;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use hookshelf_shared::http::Sender;
use hookshelf_shared::model::{Attachments, Payload, Time};
use hookshelf_shared::settings::Settings;
use hookshelf_shared::store::{Database, Outcome, ReadPool, Report, StoreError, Verdict};
use hookshelf_shared::transform::{Prepared, Workers};
use tokio::sync::Mutex;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::timeout_at;

use crate::attempt::attempt_with;
use crate::messages::{AttemptEnd, ClaimerEvent, SendJob};

/// A body above this goes by the thread for large ones.
pub const LARGEST_SMALL_BODY: i64 = 256 << 10;
/// After this long, what a run has not started is given back, so that a slow attempt holds up nothing else.
const RUN_PATIENCE: Duration = Duration::from_millis(100);

const DAMAGED: &str = "Nothing was sent: the stored request lies in a damaged part of the database. Have the provider \
    send it again, or take it from a backup.";

pub struct SendThread {
    sender: Sender,
    workers: Arc<Workers>,
    timeout: Duration,
    news: mpsc::Sender<ClaimerEvent>,
    database: Database,
    /// The connection that reads large bodies, one at a time. It is opened when the first one is needed.
    reader: Mutex<Option<Arc<ReadPool>>>,
}

impl SendThread {
    /// Returns once `runs` is closed, which the claimer does only when no attempt is left.
    pub async fn run(
        settings: &Settings,
        database: &Database,
        workers: Arc<Workers>,
        news: mpsc::Sender<ClaimerEvent>,
        mut runs: UnboundedReceiver<Vec<SendJob>>,
    ) {
        let (sender, timeout) = (Sender::new(settings.egress.clone()), settings.forward_timeout);
        let thread = Rc::new(Self {
            sender,
            workers,
            timeout,
            news,
            database: database.clone(),
            reader: Mutex::default(),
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
        let given_back = |job: SendJob| (job.claim, Some(Outcome::NotStarted.into()));
        let mut ended = Vec::new();
        while let Some(job) = waiting.pop_front() {
            let outcome = {
                let mut attempt = pin!(self.work_on(&job));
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
            let is_accepted = matches!(
                outcome,
                Some(AttemptEnd {
                    outcome: Outcome::Attempted(Report { verdict: Verdict::Delivered, .. }),
                    ..
                })
            );
            let is_awaited = outcome.as_ref().is_some_and(|ending| ending.attachments.response.is_some());
            ended.push((job.claim, outcome));
            if !is_accepted || is_awaited {
                ended.extend(waiting.drain(..).map(given_back));
            }
        }
        let _ = self.news.send(ClaimerEvent::Ended { attempts: ended, is_run_over: true });
    }

    /// Makes one attempt. Returns `None` if the payload could not be read. The forward then waits for its lease to end,
    /// so a row that can never be read uses up its attempts instead of being claimed in a tight loop.
    async fn work_on(&self, job: &SendJob) -> Option<AttemptEnd> {
        let payload = match job.payload.get() {
            Some(payload) => payload,
            None => Box::pin(self.read_large(job)).await,
        };
        match payload {
            Ok(Some(payload)) => Some(self.send(job, payload).await),
            Ok(None) => Some(Outcome::NotStarted.into()),
            Err(StoreError::Damaged) => {
                Some(Outcome::Attempted(Report::unsent(Verdict::Failed, Some(DAMAGED.into()))).into())
            }
            Err(error) => {
                log::error!("cannot read delivery {}: {error}", job.claim.lease.delivery);
                None
            }
        }
    }

    async fn send(&self, SendJob { claim, lease_end, .. }: &SendJob, payload: Payload) -> AttemptEnd {
        let started = Instant::now();
        let (prepared, sent) = self.workers.prepare(claim, payload).await;
        let (outcome, response) = match prepared {
            Prepared::Ended(report) => (Outcome::Attempted(report), None),
            Prepared::Send(outbound) => {
                let (options, timeout) =
                    (claim.send_options(Time::now()), claim.settings().timeout(self.timeout));
                let lease_left = lease_end.saturating_duration_since(Instant::now());
                attempt_with(&self.sender, outbound, &options, lease_left, timeout).await
            }
        };
        let sent = sent.filter(|_| matches!(outcome, Outcome::Attempted(_)));
        AttemptEnd { outcome, attachments: Attachments { sent, response }, duration: started.elapsed() }
    }

    async fn read_large(&self, job: &SendJob) -> Result<Option<Payload>, StoreError> {
        let mut reader = self.reader.lock().await;
        let pool = match &*reader {
            Some(pool) => pool.clone(),
            None => reader.insert(Arc::new(ReadPool::with_size(&self.database, 1)?)).clone(),
        };
        let (id, payload) = (job.claim.lease.delivery, job.payload.clone());
        let read = move || payload.get_or_read(|| pool.read(|reader| reader.payload(id)));
        actix_rt::task::spawn_blocking(read).await.map_err(|error| StoreError::Other(error.to_string()))?
    }
}
