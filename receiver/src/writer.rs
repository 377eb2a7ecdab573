//! The receiver's one writer. Arrivals that wait while a commit is being synced share the next
//! one, so a slow disk costs latency and not throughput.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, TrySendError, sync_channel};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use hookshelf_core::model::DeliveryId;
use hookshelf_process::settings::Settings;
use hookshelf_store::{
    Database, DatabaseKind, Durability, PreparedArrival, Recorded, Result, StoreError, Writer,
};
use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::budget::{BUDGET_BYTES, BYTES_PER_REQUEST, Reservation};
use crate::error::ApiError;

/// The queue has room for every request that the memory budget admits, so the budget's fair shares apply to it too.
const QUEUE_LENGTH: usize = BUDGET_BYTES / BYTES_PER_REQUEST;
/// A batch is closed at either limit, so that forwarders never wait long for the write lock.
const BATCH_ARRIVALS: usize = 512;
const BATCH_BYTES: usize = 8 << 20;
/// With this many senders and a round trip this long, fewer transactions are worth a short wait for them.
const MANY_SENDERS: usize = 16;
const DISTANT: Duration = Duration::from_micros(500);
/// That wait is a quarter of the last transaction's time, and no longer than this.
const LONGEST_GATHERING: Duration = Duration::from_millis(2);

pub(crate) enum WriterJob {
    Record(Box<Record>),
    Write(Box<dyn FnOnce(&mut Writer) + Send>),
    Close,
}

pub(crate) struct Record {
    pub arrival: PreparedArrival,
    /// The arrival goes back too, so that freeing it takes none of the writer's time.
    pub reply: oneshot::Sender<(Result<Recorded>, PreparedArrival)>,
    /// The body counts against the budget until it is written, even if its sender has gone.
    pub _memory: Option<Arc<Reservation>>,
    /// Set if there is a spool.
    pub ticket: Option<Arc<Ticket>>,
}

/// Lets a request that has waited too long go to the spool without being stored twice.
pub(crate) struct Ticket {
    pub number: i64,
    /// Whether it has gone, and the id that it had in the last transaction that came to its commit.
    fate: Mutex<(bool, Option<DeliveryId>)>,
}

impl Ticket {
    pub(crate) fn new() -> Self {
        Self { number: rand::random(), fate: Mutex::default() }
    }

    /// After this no commit of it begins. Gives the id that it has if one that began before has worked.
    pub(crate) fn withdraw(&self) -> Option<DeliveryId> {
        let (is_withdrawn, id) = &mut *self.fate.lock();
        *is_withdrawn = true;
        *id
    }
}

impl Record {
    /// Fails if it has gone to the spool. The rest of its batch then follows it there, which keeps their order.
    fn before_commit(&self, recorded: Recorded) -> Result<Recorded> {
        if let Some(ticket) = &self.ticket {
            match &mut *ticket.fate.lock() {
                (true, _) => return Err(StoreError::Busy),
                (false, id) => *id = recorded.id(),
            }
        }
        Ok(recorded)
    }
    fn finish(self, result: Result<Recorded>) {
        let _ = self.reply.send((result, self.arrival));
    }
}

pub(crate) struct WriterThread {
    queue: SyncSender<WriterJob>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

impl WriterThread {
    pub(crate) fn start(database: &Database, settings: &Settings) -> Result<Self> {
        let (queue, jobs) = sync_channel(QUEUE_LENGTH);
        let mut worker = Worker {
            writer: Writer::open(database, Durability::Synced)?,
            database: database.clone(),
            settings: settings.clone(),
            jobs: Jobs { queue: jobs, held_over: None },
            answered: 0,
            took: Duration::ZERO,
            last_error: None,
        };
        let thread = thread::Builder::new().name("writer".into()).spawn(move || {
            // A panic fails the jobs in hand and rolls them back; it must not end ingest for good.
            while catch_unwind(AssertUnwindSafe(|| worker.work())).unwrap_or(true) {}
        })?;
        Ok(Self { queue, thread: Mutex::new(Some(thread)) })
    }

    pub(crate) fn submit(&self, job: WriterJob) -> Result<(), ApiError> {
        self.queue.try_send(job).map_err(|error| match error {
            TrySendError::Full(_) => ApiError::overloaded("Too many requests are waiting to be stored."),
            TrySendError::Disconnected(_) => ApiError::stopping(),
        })
    }

    /// Returns once the jobs in the queue are done and the connection is closed.
    pub(crate) fn close(&self) {
        let _ = self.queue.send(WriterJob::Close);
        if let Some(thread) = self.thread.lock().take() {
            let _ = thread.join();
        }
    }
}

struct Jobs {
    queue: Receiver<WriterJob>,
    /// The job that ended the last batch.
    held_over: Option<WriterJob>,
}

impl Jobs {
    /// The next job, if it is an arrival and comes in time.
    fn next_record(&mut self, patience: Duration) -> Option<Record> {
        let next = || {
            if patience.is_zero() {
                self.queue.try_recv().ok()
            } else {
                self.queue.recv_timeout(patience).ok()
            }
        };
        match self.held_over.take().or_else(next)? {
            WriterJob::Record(record) => Some(*record),
            other => {
                self.held_over = Some(other);
                None
            }
        }
    }

    /// Adds the arrivals that come in time, until the batch is full.
    fn fill(&mut self, batch: &mut Vec<Record>, patience: Duration) {
        let mut bytes: usize = batch.iter().map(|record| record.arrival.stored_bytes()).sum();
        let began = Instant::now();
        while batch.len() < BATCH_ARRIVALS
            && bytes < BATCH_BYTES
            && let Some(record) = self.next_record(patience.saturating_sub(began.elapsed()))
        {
            bytes += record.arrival.stored_bytes();
            batch.push(record);
        }
    }
}

struct Worker {
    writer: Writer,
    database: Database,
    /// The last batch's length, and how long it took to store.
    answered: usize,
    took: Duration,
    settings: Settings,
    jobs: Jobs,
    last_error: Option<StoreError>,
}

impl Worker {
    /// Does one transaction. False once there will be no more.
    fn work(&mut self) -> bool {
        match self.jobs.held_over.take().or_else(|| self.jobs.queue.recv().ok()) {
            Some(WriterJob::Record(first)) => {
                let batch = self.gather(*first);
                self.record_batch(batch)
            }
            Some(WriterJob::Write(write)) => write(&mut self.writer),
            Some(WriterJob::Close) | None => return false,
        }
        true
    }

    fn gather(&mut self, first: Record) -> Vec<Record> {
        let mut batch = vec![first];
        self.jobs.fill(&mut batch, Duration::ZERO);
        if self.answered + batch.len() >= MANY_SENDERS && self.database.round_trip() > DISTANT {
            self.jobs.fill(&mut batch, LONGEST_GATHERING.min(self.took / 4));
        }
        batch
    }

    fn record_batch(&mut self, mut batch: Vec<Record>) {
        let (began, is_local) = (Instant::now(), self.database.kind() == DatabaseKind::Sqlite);
        let result = self.writer.write(|txn| -> Result<Vec<Recorded>> {
            let mut recorded = Vec::new();
            while recorded.len() < batch.len() {
                let unwritten = Vec::from_iter(batch[recorded.len()..].iter().map(|it| &it.arrival));
                recorded.extend(txn.record_all(&unwritten, &self.settings)?);
                // Writing takes no round trip there, so those that came meanwhile may as well share the sync.
                if is_local {
                    self.jobs.fill(&mut batch, Duration::ZERO);
                }
            }
            batch.iter().zip(recorded).map(|(record, one)| record.before_commit(one)).collect()
        });
        (self.answered, self.took) = (batch.len(), began.elapsed());
        self.log_change(result.as_ref().err().filter(|error| **error != StoreError::Conflict));
        match result {
            Ok(recorded) => batch.into_iter().zip(recorded).for_each(|(record, one)| record.finish(Ok(one))),
            // Such a fault may be one arrival's alone, and must not fail the others.
            Err(StoreError::Damaged | StoreError::Conflict | StoreError::Other(_)) => {
                batch.into_iter().for_each(|record| self.record_alone(record))
            }
            Err(error) => {
                // Fail the queued arrivals too. Each would otherwise wait its turn only to get the same error.
                batch.extend(std::iter::from_fn(|| self.jobs.next_record(Duration::ZERO)));
                batch.into_iter().for_each(|record| record.finish(Err(error.clone())));
            }
        }
    }

    fn record_alone(&mut self, record: Record) {
        let result = self.writer.write_with_retries(|txn| {
            record.before_commit(txn.record_all(&[&record.arrival], &self.settings)?[0])
        });
        record.finish(result);
    }

    fn log_change(&mut self, error: Option<&StoreError>) {
        if error != self.last_error.as_ref() {
            match error {
                Some(error) => log::error!("cannot store deliveries: {error}"),
                None => log::info!("deliveries are being stored again"),
            }
            self.last_error = error.cloned();
        }
    }
}
