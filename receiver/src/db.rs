//! The database as handlers use it: reads on a pool, writes through the one writer thread.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use hookshelf_process::settings::Settings;
use hookshelf_store::{Database, PreparedArrival, ReadPool, Reader, Recorded, StoreError, Txn, Writer};
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore, oneshot};
use tokio::time::timeout;

use crate::budget::Reservation;
use crate::commits::Commits;
use crate::error::ApiError;
use crate::writer::{Record, Ticket, WriterJob, WriterThread};

/// How long a request waits for the database. A sender that cannot be served then gets its 503 within five seconds.
pub(crate) const PATIENCE: Duration = Duration::from_millis(4500);
/// How long `/readyz` fails after damage has kept an arrival from being stored, unless another is stored.
const UNREADY_AFTER_DAMAGE: Duration = Duration::from_secs(30);

pub(crate) struct Db {
    pub commits: Commits,
    /// Rung after each of this receiver's writes that is not an arrival, such as a change of settings.
    pub written: Notify,
    pool: Arc<ReadPool>,
    /// Readers queue here, where waiting takes no thread.
    readers: Arc<Semaphore>,
    scanners: Semaphore,
    writer: WriterThread,
    /// Whether an arrival has failed to be stored since the last probe that passed.
    has_failed: AtomicBool,
    /// Set if the newest arrival failed on damage.
    damaged_at: Mutex<Option<Instant>>,
}

/// Decides the race between a write's commit and its caller's timeout. Whichever comes first wins, so a caller is never
/// told that a write failed when it was committed.
#[derive(Default)]
struct CommitGate {
    is_decided: Arc<AtomicBool>,
    is_passed: bool,
}

impl CommitGate {
    /// Called just before the commit. Fails if the caller has timed out; once it succeeds, the caller waits for the
    /// result.
    fn pass(&mut self) -> Result<(), StoreError> {
        self.is_passed = self.is_passed || !self.is_decided.swap(true, Ordering::SeqCst);
        if self.is_passed { Ok(()) } else { Err(StoreError::Busy) }
    }
}

impl Db {
    pub(crate) fn open(database: &Database, settings: &Settings) -> Result<Self, StoreError> {
        Ok(Self {
            pool: Arc::new(ReadPool::open(database)?),
            readers: Arc::new(Semaphore::new(ReadPool::SIZE)),
            scanners: Semaphore::new(ReadPool::SIZE / 2),
            writer: WriterThread::start(database, settings)?,
            commits: Commits::watch(database)?,
            written: Notify::new(),
            has_failed: AtomicBool::new(false),
            damaged_at: Mutex::default(),
        })
    }

    /// Runs `read` on one snapshot.
    pub(crate) async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(Reader<'_>) -> Result<T, ApiError> + Send + 'static,
    ) -> Result<T, ApiError> {
        let turn = self.readers.clone().acquire_owned().await.map_err(|_| StoreError::Closed)?;
        let pool = self.pool.clone();
        blocking(move || {
            let _turn = turn;
            pool.read(read)
        })
        .await?
    }

    /// Like [`Self::read`], for a read that may go through many rows or bodies. Scans may use only half the
    /// connections, so that a quick read never waits behind them.
    pub(crate) async fn scan<T: Send + 'static>(
        &self,
        read: impl FnOnce(Reader<'_>) -> Result<T, ApiError> + Send + 'static,
    ) -> Result<T, ApiError> {
        let _turn = self.scanners.acquire().await.map_err(|_| StoreError::Closed)?;
        self.read(read).await
    }

    /// Runs `work` in a transaction of its own, and returns once that is on the disk. After an error,
    /// nothing has changed.
    pub(crate) async fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Txn<'_>) -> Result<T, ApiError> + Send + 'static,
    ) -> Result<T, ApiError> {
        self.transact(PATIENCE, |writer, gate| {
            writer.write(|txn| work(txn).and_then(|value| Ok(gate.pass().map(|()| value)?)))
        })
        .await
    }

    /// Like [`Self::write`], for work that must get past damaged rows. `work` may be run more than once.
    pub(crate) async fn write_with_retries<T: Send + 'static>(
        &self,
        work: impl Fn(&mut Txn<'_>) -> Result<T, ApiError> + Send + 'static,
    ) -> Result<T, ApiError> {
        self.write_within(PATIENCE, work).await
    }

    /// Like [`Self::write_with_retries`], with another time limit.
    pub(crate) async fn write_within<T: Send + 'static>(
        &self,
        patience: Duration,
        work: impl Fn(&mut Txn<'_>) -> Result<T, ApiError> + Send + 'static,
    ) -> Result<T, ApiError> {
        self.transact(patience, move |writer, gate| {
            writer.write_with_retries(|txn| work(txn).and_then(|value| Ok(gate.pass().map(|()| value)?)))
        })
        .await
    }

    async fn transact<T: Send + 'static>(
        &self,
        patience: Duration,
        write: impl FnOnce(&mut Writer, &mut CommitGate) -> Result<T, ApiError> + Send + 'static,
    ) -> Result<T, ApiError> {
        let ((reply, mut result), mut gate) = (oneshot::channel(), CommitGate::default());
        let is_decided = gate.is_decided.clone();
        self.writer.submit(WriterJob::Write(Box::new(move |writer| {
            if !reply.is_closed() {
                let _ = reply.send(write(writer, &mut gate));
            }
        })))?;
        let result = match timeout(patience, &mut result).await {
            Ok(result) => result,
            Err(_) if is_decided.swap(true, Ordering::SeqCst) => result.await,
            Err(_) => return Err(StoreError::Busy.into()),
        };
        self.written.notify_one();
        result.map_err(|_| dropped_job())?
    }

    /// Stores an arrival in one transaction with any others that are waiting, and returns once that is on the disk.
    /// After a timeout the arrival may still be stored, which is better for a sender that never retries.
    pub(crate) async fn record(
        &self,
        arrival: PreparedArrival,
        memory: Option<Arc<Reservation>>,
        ticket: Option<Arc<Ticket>>,
    ) -> Result<Recorded, ApiError> {
        let (reply, result) = oneshot::channel();
        self.writer.submit(WriterJob::Record(Box::new(Record {
            arrival,
            reply,
            _memory: memory,
            ticket,
        })))?;
        let (result, _freed_here) =
            timeout(PATIENCE, result).await.map_err(|_| StoreError::Busy)?.map_err(|_| dropped_job())?;
        *self.damaged_at.lock() = (result == Err(StoreError::Damaged)).then(Instant::now);
        Ok(result.inspect_err(|_| self.has_failed.store(true, Ordering::Relaxed))?)
    }

    /// Checks that the database accepts a write. A full disk often has room left for a tiny one, so after a failure the
    /// probe is as large as a large delivery.
    pub(crate) async fn probe(&self) -> Result<(), ApiError> {
        let damaged_at = *self.damaged_at.lock();
        if damaged_at.is_some_and(|at| at.elapsed() < UNREADY_AFTER_DAMAGE) {
            return Err(StoreError::Damaged.into());
        }
        let bytes = if self.has_failed.load(Ordering::Relaxed) { 1 << 20 } else { 8 };
        self.write(move |txn| Ok(txn.probe_write(bytes)?)).await?;
        self.has_failed.store(false, Ordering::Relaxed);
        Ok(())
    }

    /// The writer goes last, so that it folds the log into the file if no other process has it open.
    pub(crate) fn close(&self) {
        self.commits.close();
        self.pool.close();
        self.writer.close();
    }
}

fn dropped_job() -> ApiError {
    ApiError::internal("the writer dropped a job")
}

/// Runs work that would hold up other requests on a thread of its own.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, ApiError> {
    actix_web::web::block(work).await.map_err(ApiError::internal)
}
