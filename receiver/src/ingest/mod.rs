//! `/in/…`: reads a request, checks it, stores it, and only then responds.

mod check;
mod cors;
mod incoming;
mod learn;
mod prepare;
mod reply;

use std::time::{Duration, Instant};

use actix_web::http::header::HeaderValue;
use actix_web::web::{self, Data};
use actix_web::{HttpRequest, HttpResponse, ResponseError};
use check::Checked;
pub(crate) use check::{FetchedKey, check, key_source};
use hookshelf_base::{Reason, Status, Time, Verification};
use hookshelf_core::model::{DeliveryId, DestinationId, Endpoint, EndpointId, Payload, Route, Target};
use hookshelf_process::clock;
use hookshelf_store::{AwaitedResponse, Recorded};
pub(crate) use prepare::{Received, prepare};
use reply::Acknowledgement;
use tokio::time::timeout_at;

use self::incoming::Incoming;
use crate::error::ApiError;
use crate::state::{IngestOutcome, State};

/// A request that has been saved as a delivery, spooled, or dropped for lack of room and only counted.
pub(crate) struct Stored {
    /// `None` unless it is a delivery.
    pub id: Option<DeliveryId>,
    /// The delivery that the usual response names.
    acknowledgement: Option<Acknowledgement>,
    checked: Checked,
}

impl Stored {
    /// `None` if nothing was stored, because the endpoint's settings have changed since they were read.
    pub(crate) fn new(recorded: Recorded, checked: Checked) -> Option<Self> {
        match recorded {
            Recorded::Stored { id, status } => {
                log::debug!("delivery {id} stored as {status}, verification {}", checked.verification);
                Some(Self {
                    id: Some(id),
                    acknowledgement: Some(Acknowledgement::Stored { id, status }),
                    checked,
                })
            }
            Recorded::Dropped { duplicate_of } => {
                let acknowledgement =
                    duplicate_of.map(|id| Acknowledgement::Stored { id, status: Status::Duplicate });
                Some(Self { id: None, acknowledgement, checked })
            }
            Recorded::Forged { id } => {
                let refused = Checked::unverified(Some(Reason::VerificationFailed));
                Some(Self {
                    id,
                    acknowledgement: None,
                    checked: Checked { verification: Verification::SignatureMismatch, ..refused },
                })
            }
            Recorded::Stale => None,
        }
    }

    fn trace(&self, state: &State, endpoint: &Endpoint, received_at: Time) {
        if let Some((tracer, id)) = state.tracer.as_ref().zip(self.id) {
            tracer.arrival(endpoint, id, received_at, self.outcome().into());
        }
    }

    fn outcome(&self) -> IngestOutcome {
        match (self.id, self.checked.capture_reason, &self.acknowledgement) {
            (_, None, Some(Acknowledgement::Spooled { .. })) => IngestOutcome::Spooled,
            (None, _, None | Some(Acknowledgement::Stored { .. })) => IngestOutcome::Dropped,
            (_, Some(Reason::Handshake), _) => IngestOutcome::Handshake,
            (_, Some(Reason::KeyUnavailable), _) => IngestOutcome::Unavailable,
            (_, Some(_), _) => IngestOutcome::Refused,
            (_, _, Some(Acknowledgement::Stored { status: Status::Duplicate, .. })) => {
                IngestOutcome::Duplicate
            }
            _ => IngestOutcome::Accepted,
        }
    }
}

struct Handled {
    outcome: IngestOutcome,
    /// The response to send, unless the app's own response is awaited.
    response: HttpResponse,
    awaited: Option<ResponseWait>,
}

/// The app's response that the sender is to get instead.
struct ResponseWait {
    id: DeliveryId,
    destination: DestinationId,
    within: Duration,
    /// Whether the usual response may stand in for it. As a rule it may not: an approval hook would take it as a yes.
    has_stand_in: bool,
}

impl ResponseWait {
    /// `usual` is sent if the event was not for that destination.
    async fn finish(self, state: &State, started: Instant, usual: HttpResponse) -> HttpResponse {
        let awaited = tokio::select! {
            awaited = timeout_at((started + self.within).into(), self.response(state)) => awaited.ok().flatten(),
            () = state.stop.requested() => None,
        };
        match awaited {
            Some(AwaitedResponse::Response(response)) => reply::from_app(self.id, response),
            Some(AwaitedResponse::NotAsked) => usual,
            _ if self.has_stand_in => usual,
            _ => reply::without_app(Some(self.id)),
        }
    }

    /// A repeat that was not forwarded there gets the response to the event's earlier delivery.
    async fn response(&self, state: &State) -> Option<AwaitedResponse> {
        let &Self { id, destination, .. } = self;
        let own = state.waiting_senders.response(id, destination).await?;
        if !matches!(own, AwaitedResponse::NotAsked) {
            return Some(own);
        }
        match state.db.read(move |reader| Ok(reader.earlier_forward(id, destination)?)).await.ok()? {
            Some(earlier) => state.waiting_senders.response(earlier, destination).await,
            None => Some(own),
        }
    }
}

pub(crate) async fn receive(state: Data<State>, request: HttpRequest, body: web::Payload) -> HttpResponse {
    let (started, mut allowed_origin) = (Instant::now(), None);
    let result = respond(&state, &request, body, &mut allowed_origin).await;
    let outcome = match &result {
        Ok(handled) => handled.outcome,
        Err(error) if error.status_code().is_server_error() => {
            state.store_trouble.note(error, 1);
            IngestOutcome::Unavailable
        }
        Err(error) => {
            // The path stays out of it, since a mistyped one may hold a secret.
            log::debug!("a request to /in was not stored: {error}");
            IngestOutcome::Invalid
        }
    };
    state.ingest_tally.count(outcome, started.elapsed());
    let (mut response, awaited) =
        result.map_or_else(|error| (error.error_response(), None), |it| (it.response, it.awaited));
    if let Some(awaited) = awaited {
        response = Box::pin(awaited.finish(&state, started, response)).await;
    }
    allowed_origin.into_iter().for_each(|origin| cors::allow(&mut response, origin));
    response
}

/// Sets `allowed_origin` as soon as the endpoint is known, so that a web page can read an error too.
async fn respond(
    state: &State,
    request: &HttpRequest,
    body: web::Payload,
    allowed_origin: &mut Option<HeaderValue>,
) -> Result<Handled, ApiError> {
    let mut incoming = Incoming::new(state, request, body, allowed_origin)?;
    let (stored, cached, has_responder) = incoming.keep().await?;
    let Route { endpoint, .. } = &cached.route;
    stored.trace(state, endpoint, incoming.received_at);
    if let Some(url) = &stored.checked.confirmation_url {
        // After a 503 the provider sends the request again, and confirming is tried again even though it is a
        // duplicate.
        let unconfirmed =
            |_| ApiError::unavailable("not_confirmed", "The subscription could not be confirmed.");
        state.provider_calls.confirm(endpoint.id, url).await.map_err(unconfirmed)?;
    }
    let (outcome, settings) = (stored.outcome(), &endpoint.settings);
    let has_stand_in =
        settings.response.is_some() || settings.provider.is_some_and(|it| it.reply_says_nothing);
    let awaited = match (&stored.acknowledgement, cached.route.responder()) {
        _ if stored.checked.capture_reason.is_some() => None,
        (Some(Acknowledgement::Stored { id, .. }), Some((destination, millis))) => Some(ResponseWait {
            id: *id,
            destination: destination.id,
            within: Duration::from_millis(millis.into()),
            has_stand_in,
        }),
        (Some(Acknowledgement::Spooled { .. }), _) if has_responder && !has_stand_in => {
            return Ok(Handled { outcome, awaited: None, response: reply::without_app(None) });
        }
        _ => None,
    };
    let limit = settings.body_limit(state.settings.max_body_bytes).verified;
    Ok(Handled { outcome, awaited, response: reply::to(stored, endpoint, limit) })
}

/// Puts a request that hookshelf makes itself through ingest. `make` gets the present settings.
pub(crate) async fn store_own(
    state: &Data<State>,
    id: EndpointId,
    make: impl Fn(&Endpoint, Time) -> Result<Payload, ApiError>,
) -> Result<Stored, ApiError> {
    loop {
        state.endpoints.forget(id);
        let (cached, now) = (state.endpoints.get(&state.db, id).await?, clock::now());
        let mut payload = make(&cached.route.endpoint, now)?;
        let limit = cached.route.endpoint.settings.body_limit(state.settings.max_body_bytes).verified;
        let body = Some(std::mem::take(&mut payload.body)).filter(|body| body.len() <= limit);
        let ((arrival, checked), shared) =
            (prepare(state, &cached, Received::new(payload, body, now)).await?, state.clone());
        let recorded =
            state.db.write(move |txn| Ok(txn.record_all(&[&arrival], &shared.settings)?[0])).await?;
        if let Some(stored) = Stored::new(recorded, checked) {
            stored.trace(state, &cached.route.endpoint, now);
            return Ok(stored);
        }
    }
}

pub(crate) fn endpoint_id(target: &Target) -> Result<EndpointId, ApiError> {
    let id = target.endpoint_id().parse().ok().filter(|id: &EndpointId| !id.is_alias());
    id.ok_or_else(|| ApiError::not_found("endpoint"))
}
