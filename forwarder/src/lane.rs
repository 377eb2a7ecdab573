//! Makes attempts. Large bodies have a lane of their own, on another thread, so that reading, signing
//! and writing them never delays a small one.

use std::collections::VecDeque;
use std::pin::pin;
use std::rc::Rc;
use std::sync::{Arc, OnceLock, mpsc};
use std::time::{Duration, Instant};

use hookshelf_shared::model::{Headers, Payload, Time};
use hookshelf_shared::outbound::Outbound;
use hookshelf_shared::settings::Settings;
use hookshelf_shared::store::{Claim, Database, Outcome, ReadPool, Report, StoreError, Verdict};
use tokio::sync::Mutex;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::timeout_at;

use crate::claimer::News;
use crate::{Sender, attempt};

/// A body above this goes by the lane for large ones.
pub const LARGEST_SMALL_BODY: i64 = 256 << 10;
/// After this long, what a run has not started is given back, so that a slow attempt holds up nothing else.
const RUN_PATIENCE: Duration = Duration::from_millis(100);

/// Read once for all the attempts that send it. `Ok(None)` if its delivery has been deleted.
pub type SharedPayload = OnceLock<Result<Option<Payload>, StoreError>>;

pub struct Job {
    pub claim: Claim,
    /// A small one is read already.
    pub payload: Arc<SharedPayload>,
    /// By a clock that never steps.
    pub lease_end: Instant,
}

pub struct Lane {
    sender: Sender,
    timeout: Duration,
    news: mpsc::Sender<News>,
    database: Database,
    /// For large bodies, one at a time. It is opened for the first.
    reader: Mutex<Option<Arc<ReadPool>>>,
}

impl Lane {
    /// Returns once `runs` is closed, which the claimer does only when no attempt is left.
    pub async fn run(
        settings: &Settings,
        database: &Database,
        news: mpsc::Sender<News>,
        mut runs: UnboundedReceiver<Vec<Job>>,
    ) {
        let (sender, timeout) = (Sender::new(settings.egress.clone()), settings.forward_timeout);
        let lane =
            Rc::new(Self { sender, timeout, news, database: database.clone(), reader: Mutex::default() });
        while let Some(run) = runs.recv().await {
            let lane = lane.clone();
            actix_rt::spawn(async move { lane.work_through(run.into()).await });
        }
    }

    /// A run ends early at an attempt that is slow or not accepted.
    async fn work_through(&self, mut waiting: VecDeque<Job>) {
        let deadline = tokio::time::Instant::now() + RUN_PATIENCE;
        let given_back = |job: Job| (job.claim, Some(Outcome::NotStarted));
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
                    let _ = self.news.send(News::Ended { attempts, is_run_over: false });
                    attempt.await
                }
            };
            let is_accepted =
                matches!(outcome, Some(Outcome::Attempted(Report { verdict: Verdict::Delivered, .. })));
            ended.push((job.claim, outcome));
            if !is_accepted {
                ended.extend(waiting.drain(..).map(given_back));
            }
        }
        let _ = self.news.send(News::Ended { attempts: ended, is_run_over: true });
    }

    /// `None` leaves it to its lease, so that a row that can never be read ends dead and does not spin.
    async fn work_on(&self, job: &Job) -> Option<Outcome> {
        let outbound = match job.payload.get().filter(|_| job.claim.size <= LARGEST_SMALL_BODY) {
            Some(payload) => outbound(&job.claim, payload),
            None => self.prepare_large(job).await,
        };
        match outbound {
            Ok(Some(outbound)) => {
                let lease_left = job.lease_end.saturating_duration_since(Instant::now());
                Some(attempt(&self.sender, outbound, lease_left, self.timeout).await)
            }
            Ok(None) => Some(Outcome::NotStarted),
            Err(StoreError::Damaged) => Some(Outcome::Attempted(damaged())),
            Err(error) => {
                log::error!("cannot read delivery {}: {error}", job.claim.lease.delivery);
                None
            }
        }
    }

    async fn prepare_large(&self, job: &Job) -> Result<Option<Outbound>, StoreError> {
        let mut reader = self.reader.lock().await;
        let pool = match &*reader {
            Some(pool) => pool.clone(),
            None => reader.insert(Arc::new(ReadPool::with_size(&self.database, 1)?)).clone(),
        };
        let (claim, payload) = (job.claim.clone(), job.payload.clone());
        let read_and_sign = move || {
            outbound(&claim, payload.get_or_init(|| pool.read(|reader| reader.payload(claim.lease.delivery))))
        };
        actix_rt::task::spawn_blocking(read_and_sign)
            .await
            .map_err(|error| StoreError::Other(error.to_string()))?
    }
}

fn outbound(
    claim: &Claim,
    payload: &Result<Option<Payload>, StoreError>,
) -> Result<Option<Outbound>, StoreError> {
    Ok(payload.clone()?.map(|payload| claim.outbound(payload, Time::now())))
}

fn damaged() -> Report {
    let error = "Nothing was sent: the stored request lies in a damaged part of the database. Have the provider send \
                 it again, or take it from a backup.";
    Report {
        verdict: Verdict::Failed,
        duration: Duration::ZERO,
        status_code: None,
        error: Some(error.into()),
        response_headers: Headers::default(),
        response_body: None,
    }
}
