//! Takes requests while the database cannot. The file's invariants are with [`SpoolFile`].

mod appender;
mod drain;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use hookshelf_core::model::{EndpointId, Route};
use hookshelf_store::{Database, KnownEndpoint, SpoolFile, SpoolUsage, SpooledRequest, StoreError};
use parking_lot::{Mutex, MutexGuard, RwLock};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use self::appender::Appender;
pub(crate) use self::drain::Drain;
use crate::budget::Reservation;
use crate::db::blocking;
use crate::error::ApiError;
use crate::state::CachedEndpoint;

/// How long a request waits for the database before it goes to the spool. With the waits below, its sender still has
/// a response within three seconds.
const PATIENCE: Duration = Duration::from_millis(1500);
/// Few commits take longer, so few requests pay for watching the mode.
const USUAL_COMMIT: Duration = Duration::from_millis(100);
/// Each new request waits this long while the spool drains, so that no load can outrun the draining.
const BRAKE: Duration = Duration::from_millis(200);
const LONGEST_HANDOVER: Duration = Duration::from_millis(700);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Mode {
    /// Requests go to the database. In the other modes they go to the spool.
    Direct,
    /// The database has failed.
    Spooling,
    Draining,
    /// So little is left that new requests wait for the end, or there would always be one more.
    Finishing,
}

#[derive(Clone, Copy)]
pub(crate) struct SpoolStatus {
    mode: Mode,
    pub usage: SpoolUsage,
    /// Whether the last request that deserved room got none.
    pub is_full: bool,
    /// Requests whose endpoint was gone when their turn came.
    pub dropped: u64,
}

/// The file, and its status for those who cannot wait for its lock.
struct Shared {
    file: Mutex<SpoolFile>,
    status: watch::Sender<SpoolStatus>,
}

pub(crate) struct Spool {
    pub id: String,
    shared: Arc<Shared>,
    appender: Appender,
    /// With whether each has a responder.
    endpoints: RwLock<HashMap<EndpointId, (Arc<CachedEndpoint>, bool)>>,
}

impl Shared {
    /// Any request that is queued afterwards takes the spool out of `Direct`, before its sender hears of it. So that
    /// sender's next request cannot overtake it.
    fn with_file<T>(&self, work: impl FnOnce(&mut SpoolFile) -> T) -> T {
        let mut file: MutexGuard<'_, SpoolFile> = self.file.lock();
        let result = work(&mut file);
        self.status.send_modify(|status| {
            status.usage = file.usage;
            if status.mode == Mode::Direct && file.usage.queued() > 0 {
                status.mode = Mode::Draining;
            }
        });
        result
    }
}

impl Spool {
    pub(crate) fn open(path: &Path, max_bytes: u64, database: &Database) -> Result<Self, StoreError> {
        let file = SpoolFile::open(path, max_bytes, database)?;
        let (id, usage, known) = (file.id.clone(), file.usage, file.parse_endpoints(file.saved_endpoints()?));
        let mode = if usage.queued() > 0 { Mode::Spooling } else { Mode::Direct };
        let status = watch::Sender::new(SpoolStatus { mode, usage, is_full: false, dropped: 0 });
        let shared = Arc::new(Shared { file: Mutex::new(file), status });
        let spool =
            Self { id, appender: Appender::start(shared.clone())?, shared, endpoints: RwLock::default() };
        spool.set_endpoints(known);
        Ok(spool)
    }

    pub(crate) fn status(&self) -> SpoolStatus {
        *self.shared.status.borrow()
    }

    /// Whether it would acknowledge a request to some endpoint.
    pub(crate) fn is_ready(&self) -> bool {
        !self.status().is_full && !self.endpoints.read().is_empty()
    }

    pub(crate) fn endpoint(&self, id: EndpointId) -> Option<(Arc<CachedEndpoint>, bool)> {
        self.endpoints.read().get(&id).cloned()
    }

    fn set_endpoints(&self, known: Vec<KnownEndpoint>) {
        let entries = known.into_iter().map(|KnownEndpoint { endpoint, has_responder }| {
            (endpoint.id, (CachedEndpoint::new(Route { endpoint, destinations: Vec::new() }), has_responder))
        });
        *self.endpoints.write() = entries.collect();
    }

    /// Whether a new request must go to the spool. It may first wait a moment for the draining.
    pub(crate) async fn is_in_use(&self) -> bool {
        for (mode, patience) in [(Mode::Draining, BRAKE), (Mode::Finishing, LONGEST_HANDOVER)] {
            if self.status().mode == mode {
                let _ = timeout(patience, self.wait_for(|present| present != mode)).await;
            }
        }
        self.status().mode != Mode::Direct
    }

    /// Ends when a request that waits for the database should go to the spool instead.
    pub(crate) async fn out_of_patience(&self) {
        sleep(USUAL_COMMIT).await;
        let _ = timeout(PATIENCE - USUAL_COMMIT, self.wait_for(|mode| mode == Mode::Spooling)).await;
    }

    async fn wait_for(&self, is_wanted: impl Fn(Mode) -> bool) {
        let _ = self.shared.status.subscribe().wait_for(|status| is_wanted(status.mode)).await;
    }

    pub(crate) fn note_database_failure(&self) {
        self.set_mode(Mode::Spooling);
    }

    fn set_mode(&self, mode: Mode) {
        self.shared.status.send_modify(|status| status.mode = mode);
    }

    /// True once it is on the disk, and false if there is no room for it.
    pub(crate) async fn add(
        &self,
        request: SpooledRequest,
        memory: Option<Arc<Reservation>>,
    ) -> Result<bool, ApiError> {
        self.appender.add(request, memory).await
    }

    /// See [`SpoolFile::wipe`].
    pub(crate) async fn wipe(&self) -> Result<(), ApiError> {
        self.with_file(SpoolFile::wipe).await
    }

    pub(crate) async fn with_file<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut SpoolFile) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, ApiError> {
        let shared = self.shared.clone();
        blocking(move || shared.with_file(work)).await?.map_err(|error| unusable(&error))
    }
}

/// The store's errors speak of the database, which this is not.
fn unusable(error: &StoreError) -> ApiError {
    let cause = match error {
        StoreError::Full => "its disk is full".into(),
        StoreError::Replaced => "its file was removed or replaced; restart the receiver".into(),
        StoreError::Damaged => "its file is damaged".into(),
        other => other.to_string(),
    };
    ApiError::unavailable("spool_unusable", &format!("The spool cannot be used: {cause}."))
}
