//! Moves spooled requests to the database, and keeps the spool's copy of the endpoints up to date.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use actix_web::web::Data;
use hookshelf_base::Reason;
use hookshelf_core::model::EndpointKey;
use hookshelf_process::clock;
use hookshelf_store::{DrainedRequest, Reception, SpoolMark, SpooledRequest};
use tokio::time::{sleep, timeout};

use super::{Mode, Spool};
use crate::error::ApiError;
use crate::ingest::{self, Received};
use crate::state::{CachedEndpoint, State};

const ROUND: Duration = Duration::from_millis(500);
const AFTER_FAILURE: Duration = Duration::from_millis(200);
/// So many are stored well within the time that new requests wait for them.
const FEW_LEFT: usize = 1000;
/// Those that are set aside are tried again this often, and at each change of settings.
const BETWEEN_REQUEUES: Duration = Duration::from_secs(5 * 60);

/// A batch is closed at either, since a request that is split may make thousands.
const BATCH_DELIVERIES: usize = 2000;
const BATCH_BYTES: usize = 8 << 20;
/// A batch that is given up would only be tried again.
const PATIENCE_FOR_BATCH: Duration = Duration::from_secs(10 * 60);
/// After this long, a request whose provider's key cannot be fetched is stored as refused.
const PATIENCE_FOR_KEY: Duration = Duration::from_secs(24 * 60 * 60);

/// The spool holds requests for another database.
pub(crate) struct Foreign;

enum Failure {
    Foreign,
    Other(ApiError),
}

pub(crate) struct Drain<'a> {
    state: &'a Data<State>,
    spool: &'a Spool,
    /// Of the endpoints in the spool.
    version: Option<(i64, Option<String>)>,
    requeued_at: Instant,
}

type Endpoints = HashMap<EndpointKey, Arc<CachedEndpoint>>;

/// Spooled requests, judged by the present settings.
#[derive(Default)]
struct Batch {
    requests: Vec<DrainedRequest>,
    endpoints: Endpoints,
    deliveries: usize,
    bytes: usize,
    /// Those whose endpoints are gone.
    dropped: u64,
    /// The last that is not set aside.
    last: Option<SpoolMark>,
    /// The number of the last that was read.
    end: Option<i64>,
}

impl From<ApiError> for Failure {
    fn from(error: ApiError) -> Self {
        Self::Other(error)
    }
}

impl<'a> Drain<'a> {
    pub(crate) fn new(state: &'a Data<State>, spool: &'a Spool) -> Self {
        Self { state, spool, version: None, requeued_at: Instant::now() }
    }

    /// For the start, so that a spool of another database is refused at once if that can be known.
    pub(crate) async fn check(&mut self) -> Result<(), Foreign> {
        match timeout(super::PATIENCE, self.follow_settings()).await {
            Ok(Err(Failure::Foreign)) => Err(Foreign),
            _ => Ok(()),
        }
    }

    pub(crate) async fn run(mut self) -> Foreign {
        loop {
            match self.round().await {
                Err(Failure::Foreign) => return Foreign,
                Err(Failure::Other(error)) => {
                    if self.spool.status().mode != Mode::Direct {
                        self.spool.note_database_failure();
                        self.state.store_trouble.note(&error, 0);
                    }
                    sleep(AFTER_FAILURE).await;
                }
                Ok(()) => tokio::select! {
                    () = self.spool.wait_for(|mode| mode != Mode::Direct) => {}
                    () = self.state.db.written.notified() => {}
                    () = sleep(ROUND) => {}
                },
            }
        }
    }

    async fn round(&mut self) -> Result<(), Failure> {
        self.follow_settings().await?;
        if self.requeued_at.elapsed() > BETWEEN_REQUEUES {
            self.requeue().await?;
        }
        if self.spool.status().mode != Mode::Direct {
            self.check_database().await?;
            self.drain().await?;
        }
        Ok(self.spool.wipe().await?)
    }

    async fn follow_settings(&mut self) -> Result<(), Failure> {
        let known = self.version.clone();
        let read = self.state.db.read(move |reader| {
            let version = Some(reader.configuration_version()?);
            Ok((version != known).then(|| reader.known_endpoints()).transpose()?.map(|all| (version, all)))
        });
        let Some((version, endpoints)) = read.await? else { return Ok(()) };
        self.check_database().await?;
        let save = self
            .spool
            .with_file(|file| Ok((file.save_endpoints(&endpoints), file.parse_endpoints(endpoints))));
        let (saved, known) = save.await?;
        self.spool.set_endpoints(known);
        match saved {
            Ok(()) => self.version = version,
            // With the old version it is tried again. A full disk must not stop the draining meanwhile.
            Err(error) => self.state.store_trouble.note(&super::unusable(&error), 0),
        }
        Ok(self.requeue().await?)
    }

    async fn requeue(&mut self) -> Result<(), ApiError> {
        self.requeued_at = Instant::now();
        self.spool.with_file(|file| file.requeue()).await
    }

    /// In another database, every request would look as if its endpoint was deleted.
    async fn check_database(&self) -> Result<(), Failure> {
        if self.spool.status().usage.requests == 0 {
            return Ok(());
        }
        let endpoints = self.state.db.read(|reader| Ok(reader.endpoints_ever()?)).await?;
        let belongs = self.spool.with_file(move |file| file.belongs_with(&endpoints)).await?;
        if belongs { Ok(()) } else { Err(Failure::Foreign) }
    }

    /// Goes on until requests go to the database again, or an endpoint changes.
    async fn drain(&mut self) -> Result<(), Failure> {
        self.state.db.probe().await?;
        let id = self.spool.id.clone();
        if let Some(mark) = self.state.db.write(move |txn| Ok(txn.spool_mark(&id)?)).await? {
            self.spool.with_file(move |file| file.remove_through(mark)).await?;
        }
        let mut batch = self.judge_after(0).await?;
        while let Some(end) = batch.end {
            // One batch is judged while the one before it is written.
            let (stored, next) = tokio::join!(self.store(batch), self.judge_after(end));
            if !stored? {
                return Ok(());
            }
            batch = next?;
            self.follow_settings().await?;
            let is_near_end = self.spool.status().usage.queued() <= FEW_LEFT;
            self.spool.set_mode(if is_near_end { Mode::Finishing } else { Mode::Draining });
        }
        self.spool.shared.status.send_modify(|status| {
            status.is_full = false;
            status.mode = if status.usage.queued() == 0 { Mode::Direct } else { Mode::Finishing };
        });
        Ok(())
    }

    async fn judge_after(&self, number: i64) -> Result<Batch, ApiError> {
        let (mut batch, mut unusable) = (Batch::default(), Vec::new());
        for (mark, spooled) in self.spool.with_file(move |file| file.batch_after(number)).await? {
            batch.end = Some(mark.number);
            match self.judge(mark, &spooled, &mut batch).await {
                Ok(()) => batch.last = Some(mark),
                Err(error) if error.may_be_of_one_request() => unusable.push((mark, error)),
                Err(error) => return Err(error),
            }
            if batch.deliveries >= BATCH_DELIVERIES || batch.bytes >= BATCH_BYTES {
                break;
            }
        }
        self.set_aside(unusable).await.map(|()| batch)
    }

    async fn judge(
        &self,
        mark: SpoolMark,
        spooled: &SpooledRequest,
        batch: &mut Batch,
    ) -> Result<(), ApiError> {
        let id = ingest::endpoint_id(spooled.target())?;
        let cached = match self.state.endpoints.get(&self.state.db, id).await {
            Err(error) if error.is_not_found() => {
                batch.dropped += 1;
                return Ok(());
            }
            found => found?,
        };
        let received = Received {
            payload: spooled.payload()?,
            at: spooled.received_at,
            is_too_large: spooled.reception == Reception::TooLarge,
            was_acknowledged: spooled.reception == Reception::Acknowledged,
        };
        let may_wait = received.was_acknowledged && clock::now().since(received.at) < PATIENCE_FOR_KEY;
        let (arrival, checked) = ingest::prepare(self.state, &cached, received).await?;
        if may_wait && checked.capture_reason == Some(Reason::KeyUnavailable) {
            return Err(ApiError::key_unavailable());
        }
        (batch.deliveries, batch.bytes) =
            (batch.deliveries + arrival.deliveries(), batch.bytes + arrival.stored_bytes());
        batch.requests.push(DrainedRequest { arrival, mark, maybe_stored_as: spooled.maybe_stored_as });
        batch.endpoints.insert(cached.route.endpoint.key, cached);
        Ok(())
    }

    /// False if what is left of it must be judged again.
    async fn store(&self, Batch { requests, endpoints, dropped, last, .. }: Batch) -> Result<bool, ApiError> {
        let Some(last) = last else { return Ok(true) };
        let requests: Arc<[DrainedRequest]> = requests.into();
        let write_all = || self.write(&requests, &endpoints, 0..requests.len(), last);
        // The second try also finds out if the first has committed after all.
        let result = match write_all().await {
            Err(error) if error.may_be_of_one_request() => write_all().await,
            result => result,
        };
        let is_stored = match result {
            Err(error) if error.may_be_of_one_request() => {
                self.store_singly(&requests, &endpoints).await.map(|()| false)?
            }
            result => result?,
        };
        if !is_stored {
            endpoints.values().for_each(|cached| self.state.endpoints.forget(cached.route.endpoint.id));
        } else if dropped > 0 {
            log::warn!("{dropped} spooled requests were dropped, since their endpoints have been deleted");
            self.spool.shared.status.send_modify(|status| status.dropped += dropped);
        }
        Ok(is_stored)
    }

    /// One request that the database will not take must not hold up all the others.
    async fn store_singly(
        &self,
        requests: &Arc<[DrainedRequest]>,
        endpoints: &Endpoints,
    ) -> Result<(), ApiError> {
        self.state.db.probe().await?;
        for (index, DrainedRequest { mark, .. }) in requests.iter().enumerate() {
            match self.write(requests, endpoints, index..index + 1, *mark).await {
                Ok(true) => {}
                Ok(false) => break,
                Err(error) if error.may_be_of_one_request() => self.set_aside(vec![(*mark, error)]).await?,
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    async fn write(
        &self,
        requests: &Arc<[DrainedRequest]>,
        endpoints: &Endpoints,
        part: std::ops::Range<usize>,
        last: SpoolMark,
    ) -> Result<bool, ApiError> {
        let (state, id, requests) = (self.state.clone(), self.spool.id.clone(), requests.clone());
        let write = self.state.db.write_within(PATIENCE_FOR_BATCH, move |txn| {
            Ok(txn.store_spooled(&id, &requests[part.clone()], last, &state.settings)?)
        });
        let Some(stored) = write.await? else { return Ok(false) };
        if let Some(tracer) = &self.state.tracer {
            for (id, endpoint, received_at) in stored {
                tracer.arrival(&endpoints[&endpoint].route.endpoint, id, received_at, "spooled");
            }
        }
        self.spool.with_file(move |file| file.remove_through(last)).await.map(|()| true)
    }

    async fn set_aside(&self, unusable: Vec<(SpoolMark, ApiError)>) -> Result<(), ApiError> {
        let Some((_, error)) = unusable.first() else { return Ok(()) };
        log::error!(
            "{} requests stay in the spool, and will be tried again: {}",
            unusable.len(),
            error.cause()
        );
        let marks: Vec<SpoolMark> = unusable.iter().map(|(mark, _)| *mark).collect();
        self.spool.with_file(move |file| file.set_aside(&marks)).await
    }
}
