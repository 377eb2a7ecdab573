//! What all requests share.

mod endpoint_cache;
mod ingest_tally;
mod store_trouble;
mod token_cache;
mod waiting_senders;

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use hookshelf_core::model::Alert;
use hookshelf_process::Stop;
use hookshelf_process::settings::{Address, Settings};
use hookshelf_send::trace::Tracer;
use hookshelf_send::transform::Workers;
use hookshelf_store::{Database, StoreError};
use tokio::sync::{Mutex, Notify, Semaphore, watch};
use tokio::time::{Instant, sleep, sleep_until};

pub(crate) use self::endpoint_cache::{CachedEndpoint, EndpointCache};
pub(crate) use self::ingest_tally::{IngestOutcome, IngestTally};
use self::store_trouble::StoreTrouble;
pub(crate) use self::token_cache::TokenCache;
pub(crate) use self::waiting_senders::WaitingSenders;
use crate::budget::Budget;
use crate::connection::Client;
use crate::db::Db;
use crate::error::ApiError;
use crate::https::Certificates;
use crate::provider_api::Paces;
use crate::provider_calls::ProviderCalls;
use crate::spool::Spool;

/// The addresses in use, with the ports that the system picked for any that was 0.
#[derive(Debug)]
pub struct Listening {
    pub main: Address,
    pub ingest: Option<Address>,
}

pub(crate) struct State {
    pub settings: Settings,
    /// Set once the ports are open.
    pub listening: OnceLock<Listening>,
    pub db: Db,
    pub database: Database,
    pub spool: Option<Spool>,
    /// Set if it serves HTTPS.
    pub certificates: Option<Arc<Certificates>>,
    pub tracer: Option<Tracer>,
    pub endpoints: EndpointCache,
    pub tokens: TokenCache,
    /// Set once a receiver with no admin token has seen that the database has no named tokens either.
    has_no_tokens: AtomicBool,
    pub transforms: Workers,
    pub provider_calls: ProviderCalls,
    pub paces: Paces,
    pub waiting_senders: WaitingSenders,
    pub body_budget: Budget,
    pub event_streams: Arc<Semaphore>,
    /// Wakes the housekeeper after a deletion.
    pub chores: Notify,
    /// When the last probe for `/readyz` ended, and how.
    pub last_probe: Mutex<Option<(Instant, Result<(), ApiError>)>>,
    pub in_flight: InFlight,
    pub ingest_tally: IngestTally,
    pub store_trouble: StoreTrouble,
    /// The receiver was told to stop. It still takes requests, but is no longer ready.
    pub drain: Stop,
    /// Requested once the drain period is over. Streams, waits and long jobs then end.
    pub stop: Stop,
}

impl State {
    /// For a receiver with no admin token. It can make no token, so one look that finds none is enough.
    pub(crate) async fn has_named_tokens(&self) -> Result<bool, ApiError> {
        if self.has_no_tokens.load(Ordering::Relaxed) {
            return Ok(false);
        }
        let has_any = self.db.read(|reader| Ok(!reader.tokens()?.is_empty())).await?;
        self.has_no_tokens.store(!has_any, Ordering::Relaxed);
        Ok(has_any)
    }

    pub(crate) fn open(
        settings: &Settings,
        database: &Database,
        spool: Option<Spool>,
        stop: &Stop,
    ) -> Result<Self, StoreError> {
        Ok(Self {
            settings: settings.clone(),
            listening: OnceLock::new(),
            db: Db::open(database, settings)?,
            database: database.clone(),
            spool,
            certificates: settings.https.as_ref().map(|_| Arc::default()),
            tracer: Tracer::from_environment(&settings.egress),
            endpoints: EndpointCache::default(),
            tokens: TokenCache::default(),
            has_no_tokens: AtomicBool::new(false),
            transforms: Workers::new(settings),
            provider_calls: ProviderCalls::new(settings.egress.clone()),
            paces: Paces::default(),
            waiting_senders: WaitingSenders::default(),
            body_budget: Budget::default(),
            event_streams: Arc::new(Semaphore::new(settings.max_event_streams)),
            chores: Notify::new(),
            in_flight: InFlight::default(),
            last_probe: Mutex::default(),
            ingest_tally: IngestTally::default(),
            store_trouble: StoreTrouble::default(),
            drain: stop.clone(),
            stop: Stop::default(),
        })
    }

    /// The alert `cannot_store`, if it is firing.
    pub(crate) fn cannot_store(&self) -> Option<Alert> {
        self.store_trouble.alert(self.spool.as_ref().map(Spool::status))
    }

    /// The alert `certificate`, if it is firing.
    pub(crate) fn certificate_alert(&self) -> Option<Alert> {
        self.certificates.as_ref()?.alert()
    }

    /// Waits for a commit. False if the deadline, the client's leaving or the receiver's stop comes first.
    pub(crate) async fn next_commit(
        &self,
        commits: &mut watch::Receiver<()>,
        client: &Client,
        deadline: Instant,
    ) -> bool {
        tokio::select! {
            biased;
            () = self.stop.requested() => false,
            () = client.gone() => false,
            () = sleep_until(deadline) => false,
            _ = commits.changed() => true,
        }
    }

    /// Leaves the database to others for a moment, and ends a long job when the receiver stops.
    pub(crate) async fn between_batches(&self) -> Result<(), ApiError> {
        sleep(Duration::from_millis(1)).await;
        if self.stop.is_requested() { Err(ApiError::stopping()) } else { Ok(()) }
    }
}

/// Counts the requests that are being handled.
#[derive(Default)]
pub(crate) struct InFlight(Arc<AtomicUsize>);

pub(crate) struct InFlightGuard(Arc<AtomicUsize>);

impl InFlight {
    pub(crate) fn enter(&self) -> InFlightGuard {
        self.0.fetch_add(1, Ordering::SeqCst);
        InFlightGuard(self.0.clone())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.load(Ordering::SeqCst) == 0
    }
}

impl Drop for InFlightGuard {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::SeqCst);
    }
}
