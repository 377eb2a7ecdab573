//! The database as handlers use it: reads on a pool, writes through the one writer thread.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use hookshelf_shared::settings::Settings;
use hookshelf_shared::store::{Arrival, Database, ReadPool, Reader, Recorded, StoreError, Txn};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use crate::commits::Commits;
use crate::error::ApiError;
use crate::writer::{Job, Record, WriterThread};

/// A sender that cannot be served hears so within five seconds.
const WRITE_PATIENCE: Duration = Duration::from_millis(4500);

pub struct Db {
    pub commits: Commits,
    pool: Arc<ReadPool>,
    /// Readers queue here, where waiting takes no thread.
    readers: Arc<Semaphore>,
    writer: WriterThread,
    /// Whether an arrival has failed to be stored since the last probe that passed.
    has_failed: AtomicBool,
}

impl Db {
    pub fn open(database: &Database, settings: &Settings) -> Result<Self, StoreError> {
        let commits = Commits::default();
        Ok(Self {
            pool: Arc::new(ReadPool::open(database)?),
            readers: Arc::new(Semaphore::new(ReadPool::SIZE)),
            writer: WriterThread::start(database, settings, commits.clone())?,
            commits,
            has_failed: AtomicBool::new(false),
        })
    }

    /// Runs `read` on one snapshot.
    pub async fn read<T: Send + 'static>(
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

    /// Runs `work` in a transaction of its own, and returns once that is on the disk.
    pub async fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Txn<'_>) -> Result<T, ApiError> + Send + 'static,
    ) -> Result<T, ApiError> {
        let (reply, result) = oneshot::channel();
        let job = Job::Write(Box::new(move |writer| {
            if !reply.is_closed() {
                let _ = reply.send(writer.write(work));
            }
        }));
        self.submit(job, result).await?
    }

    /// Stores an arrival along with others that wait, and returns once that is on the disk.
    pub async fn record(
        &self,
        arrival: Arrival,
        memory: Option<Arc<OwnedSemaphorePermit>>,
    ) -> Result<Recorded, ApiError> {
        let (reply, result) = oneshot::channel();
        let stored =
            self.submit(Job::Record(Box::new(Record { arrival, reply, _memory: memory })), result).await?;
        Ok(stored.inspect_err(|_| self.has_failed.store(true, Ordering::Relaxed))?.0)
    }

    /// Whether it takes a write. A full disk often has room left for a tiny one, so after a failure
    /// the probe is as large as a large delivery.
    pub async fn probe(&self) -> Result<(), ApiError> {
        let bytes = if self.has_failed.load(Ordering::Relaxed) { 1 << 20 } else { 8 };
        self.write(move |txn| Ok(txn.probe_write(bytes)?)).await?;
        self.has_failed.store(false, Ordering::Relaxed);
        Ok(())
    }

    async fn submit<T>(&self, job: Job, result: oneshot::Receiver<T>) -> Result<T, ApiError> {
        self.writer.submit(job)?;
        match tokio::time::timeout(WRITE_PATIENCE, result).await {
            Ok(result) => result.map_err(|_| ApiError::internal("the writer dropped a job")),
            Err(_) => Err(StoreError::Busy.into()),
        }
    }

    /// The writer goes last, so that it folds the log into the file if no other process has it open.
    pub fn close(&self) {
        self.pool.close();
        self.writer.close();
    }
}

/// Runs work that would hold up other requests on a thread of its own.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, ApiError> {
    actix_web::web::block(work).await.map_err(ApiError::internal)
}
