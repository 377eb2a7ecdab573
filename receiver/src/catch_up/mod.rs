//! Gets the events that a provider has sent and that never arrived. A lease keeps an endpoint to one run at a time.

mod run;

use std::time::Duration;

use actix_web::rt;
use actix_web::web::Data;
use hookshelf_base::Time;
use hookshelf_core::api::CaughtUp;
use hookshelf_core::model::{Endpoint, EndpointKey};
use hookshelf_core::rules::catch_up::{CatchUp, LEASE, RunKind};
use hookshelf_process::clock;
use tokio::time::{Instant, sleep};

use self::run::Run;
use crate::error::ApiError;
use crate::state::State;

const ROUND: Duration = Duration::from_secs(1);
/// A resend that comes within this time is counted at once, and a later one by the next run.
const USUAL_RESEND: Duration = Duration::from_secs(60);
/// For a run that someone has asked for, while another has the lease.
const PATIENCE: Duration = Duration::from_secs(20);

/// The right to run for one endpoint.
struct Lease {
    endpoint: EndpointKey,
    holder: i64,
    /// As it was at the start.
    state: CatchUp,
}

/// Starts the runs that are due, until the receiver stops.
pub(crate) async fn keep_up(state: Data<State>) {
    let started = Instant::now();
    while !state.stop.is_requested() {
        // The housekeeper reports a database that fails, and the next round tries again.
        let _ = round(&state, clock::now() - started.elapsed()).await;
        sleep(ROUND).await;
    }
}

async fn round(state: &Data<State>, started_at: Time) -> Result<(), ApiError> {
    let read = state.db.read(move |reader| {
        let (mut due, now) = (reader.all_catch_ups()?, clock::now());
        if due.is_empty() {
            return Ok(Default::default());
        }
        due.retain(|(_, it)| it.is_due(started_at, now));
        Ok((due, reader.recovered_events(now - USUAL_RESEND)?))
    });
    let (due, recovered) = read.await?;
    if !recovered.is_empty() {
        state.db.write(move |txn| Ok(txn.remove_missing(&recovered, &[])?)).await?;
    }
    for (key, _) in due {
        if let Some(lease) = Lease::take(state, key, move |it, now| it.is_due(started_at, now)).await? {
            let state = state.clone();
            rt::spawn(async move { lease.run(&state, RunKind::ByItself).await });
        }
    }
    Ok(())
}

/// For a run that someone has asked for.
pub(crate) async fn now(
    state: &Data<State>,
    endpoint: &Endpoint,
    kind: RunKind,
) -> Result<CaughtUp, ApiError> {
    if let RunKind::DryRun { .. } = kind {
        return Run::new(state, endpoint, kind, &CatchUp::default(), 0)?
            .compare()
            .await
            .map_err(|it| it.error);
    }
    let deadline = Instant::now() + PATIENCE;
    while Instant::now() < deadline {
        if let Some(lease) = Lease::take(state, endpoint.key, |it, now| !it.is_held(now)).await? {
            // It goes on even if the caller leaves.
            let state = state.clone();
            return rt::spawn(async move { lease.run(&state, kind).await })
                .await
                .map_err(ApiError::internal)?;
        }
        sleep(Duration::from_millis(200)).await;
    }
    Err(ApiError::conflict(
        "catch_up_running",
        "It is catching up already, or a spool is being drained. Try again later.",
    ))
}

impl Lease {
    async fn take(
        state: &State,
        endpoint: EndpointKey,
        may_start: impl FnOnce(&CatchUp, Time) -> bool + Send + 'static,
    ) -> Result<Option<Self>, ApiError> {
        // What is in a spool would look as if it was missing.
        if state.spool.as_ref().is_some_and(|spool| spool.status().usage.queued() > 0)
            || state.db.read(|reader| Ok(reader.is_any_spool_draining(clock::now())?)).await?
        {
            return Ok(None);
        }
        let start = move |it: &mut CatchUp, now: Time| {
            may_start(it, now).then(|| {
                (it.holder, it.started_at, it.lease_until) = (rand::random(), now, now + LEASE);
                Self { endpoint, holder: it.holder, state: it.clone() }
            })
        };
        state.db.write(move |txn| Ok(txn.change_catch_up(endpoint, start)?)).await
    }

    async fn run(&self, state: &Data<State>, kind: RunKind) -> Result<CaughtUp, ApiError> {
        // A shutdown waits for the lease to be given back, so that the next receiver can start at once.
        let (_in_flight, key) = (state.in_flight.enter(), self.endpoint);
        let work = async {
            let endpoint = state.db.read(move |reader| Ok(reader.endpoint_by_key(key)?)).await?;
            let endpoint = endpoint.ok_or_else(|| ApiError::not_found("endpoint"))?;
            let result = Run::new(state, &endpoint, kind, &self.state, self.holder)?
                .catch_up()
                .await
                .map_err(|it| it.error);
            match &result {
                Ok(CaughtUp { requested: 0, .. }) => {}
                Ok(it) => log::info!(
                    "{:?} has asked its provider for {} events",
                    endpoint.settings.name,
                    it.requested
                ),
                Err(error) => {
                    log::warn!("{:?} could not catch up: {}", endpoint.settings.name, error.cause())
                }
            }
            result
        };
        let (result, has_ended) = tokio::select! {
            result = work => (result, true),
            error = self.keep_renewing(state) => (Err(error), false),
            () = state.stop.requested() => (Err(ApiError::stopping()), false),
        };
        let error = result.as_ref().err().map(|error| error.cause().to_owned());
        let give_back = change_own(state, key, self.holder, move |it, now| {
            it.lease_until = Time(0);
            if has_ended { it.finish(error, now) } else { it.started_at = Time(0) }
        });
        give_back.await.and(result)
    }

    /// Ends if the lease is lost.
    async fn keep_renewing(&self, state: &State) -> ApiError {
        loop {
            sleep(LEASE / 3).await;
            if let Err(error) =
                change_own(state, self.endpoint, self.holder, |it, now| it.lease_until = now + LEASE).await
            {
                return error;
            }
        }
    }
}

/// Fails if the run no longer has the lease.
async fn change_own(
    state: &State,
    endpoint: EndpointKey,
    holder: i64,
    change: impl FnOnce(&mut CatchUp, Time) + Send + 'static,
) -> Result<(), ApiError> {
    let if_own = move |it: &mut CatchUp, now: Time| (it.holder == holder).then(|| change(it, now));
    let changed = state.db.write(move |txn| Ok(txn.change_catch_up(endpoint, if_own)?)).await?;
    changed.ok_or_else(|| {
        ApiError::conflict("catch_up_ended", "Another run has taken over, or providerApi was removed.")
    })
}
