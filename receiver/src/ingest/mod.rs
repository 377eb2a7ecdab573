//! `/in/…`: reads a request, checks it, stores it, and only then responds.

mod check;
mod cors;
mod learn;
mod prepare;
mod reply;

use std::time::{Duration, Instant};

use actix_web::http::header::HeaderValue;
use actix_web::web::{self, Data};
use actix_web::{HttpRequest, HttpResponse, ResponseError};
use check::Checked;
pub use check::{FetchedKey, check, key_source};
use hookshelf_shared::model::{DeliveryId, DestinationId, Payload, Reason, Status, Target, Time};
use hookshelf_shared::store::Recorded;
pub use prepare::prepare;
use reply::Acknowledgement;

use crate::body::BodyReader;
use crate::budget::Account;
use crate::error::ApiError;
use crate::origin::{headers_of, sender_address};
use crate::state::{IngestOutcome, State};

/// A request that the store has recorded: either saved as a delivery, or dropped for lack of room and only counted.
pub struct Stored {
    /// `None` if it was only counted.
    pub id: Option<DeliveryId>,
    /// The delivery that the usual response names.
    acknowledgement: Option<Acknowledgement>,
    checked: Checked,
}

impl Stored {
    /// `None` if nothing was stored, because the endpoint's settings have changed since they were read.
    pub fn new(recorded: Recorded, checked: Checked) -> Option<Self> {
        match recorded {
            Recorded::Stored { id, status } => {
                log::debug!("delivery {id} stored as {status}, verification {}", checked.verification);
                Some(Self { id: Some(id), acknowledgement: Some(Acknowledgement { id, status }), checked })
            }
            Recorded::Dropped { duplicate_of } => {
                let acknowledgement =
                    duplicate_of.map(|id| Acknowledgement { id, status: Status::Duplicate });
                Some(Self { id: None, acknowledgement, checked })
            }
            Recorded::Stale => None,
        }
    }

    fn outcome(&self) -> IngestOutcome {
        match (self.id, self.checked.kept_back, &self.acknowledgement) {
            (None, ..) => IngestOutcome::Dropped,
            (_, Some(Reason::Handshake), _) => IngestOutcome::Handshake,
            (_, Some(Reason::KeyUnavailable), _) => IngestOutcome::Unavailable,
            (_, Some(_), _) => IngestOutcome::Refused,
            (_, _, Some(Acknowledgement { status: Status::Duplicate, .. })) => IngestOutcome::Duplicate,
            _ => IngestOutcome::Accepted,
        }
    }
}

struct Handled {
    outcome: IngestOutcome,
    /// The response to send, unless the app's own response is awaited and arrives in time.
    response: HttpResponse,
    awaited: Option<ResponseWait>,
}

/// The app's response that the sender is to get instead, if it comes in time.
struct ResponseWait {
    id: DeliveryId,
    destination: DestinationId,
    within: Duration,
}

pub async fn receive(state: Data<State>, request: HttpRequest, body: web::Payload) -> HttpResponse {
    let (started, mut allowed_origin) = (Instant::now(), None);
    let result = respond(&state, &request, body, &mut allowed_origin).await;
    let outcome = match &result {
        Ok(handled) => handled.outcome,
        Err(error) if error.status_code().is_server_error() => IngestOutcome::Unavailable,
        Err(error) => {
            // The path stays out of it, since a mistyped one may hold a secret.
            log::debug!("a request to /in was not stored: {error}");
            IngestOutcome::Invalid
        }
    };
    state.ingest_tally.count(outcome, started.elapsed());
    let (mut response, awaited) =
        result.map_or_else(|error| (error.error_response(), None), |it| (it.response, it.awaited));
    if let Some(ResponseWait { id, destination, within }) = awaited {
        let from_app = tokio::select! {
            from_app = state.waiting_senders.response(id, destination, (started + within).into()) => from_app,
            () = state.stop.requested() => None,
        };
        response = from_app.map_or(response, |from_app| reply::from_app(id, from_app));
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
    let received_at = Time::now();
    let target = Target(request.uri().path_and_query().map(ToString::to_string).unwrap_or_default());
    let id = target.endpoint_id().parse().map_err(|_| ApiError::not_found("endpoint"))?;
    let mut reader = BodyReader::new(request, body, state, Account::Endpoint(id));
    loop {
        let cached = state.endpoints.get(&state.db, id).await?;
        let endpoint = &cached.route.endpoint;
        *allowed_origin = cors::allowed_origin(&endpoint.settings, request);
        let limit = endpoint.settings.max_body_bytes.unwrap_or(state.settings.max_body_bytes);
        let body = reader.read(state, limit).await?;
        let headers = headers_of(request);
        let without_body = Payload {
            method: request.method().to_string(),
            target: target.clone(),
            remote_address: sender_address(&state.settings, request, &headers)
                .map(|address| address.to_string()),
            headers,
            body: Default::default(),
        };
        let memory = body.as_ref().and_then(|body| body.memory.clone());
        let (arrival, mut checked) =
            prepare(state, &cached, without_body, body.map(|body| body.bytes), received_at).await?;
        let recorded = match checked.learned_secret.take() {
            Some(secret) => learn::record_and_learn(state, id, arrival, secret).await?,
            None => state.db.record(arrival, memory).await?,
        };
        let Some(stored) = Stored::new(recorded, checked) else {
            state.endpoints.forget(id);
            continue;
        };
        if let Some(url) = &stored.checked.confirmation_url {
            // After a 503 the provider sends the request again, and confirming is tried again even though it is a
            // duplicate.
            let unconfirmed =
                |_| ApiError::unavailable("not_confirmed", "The subscription could not be confirmed.");
            state.provider_calls.confirm(id, url).await.map_err(unconfirmed)?;
        }
        let outcome = stored.outcome();
        let responder = cached.route.responder().filter(|_| outcome == IngestOutcome::Accepted);
        let awaited = stored.id.zip(responder).map(|(id, (destination, millis))| ResponseWait {
            id,
            destination: destination.id,
            within: Duration::from_millis(millis.into()),
        });
        return Ok(Handled { outcome, awaited, response: reply::to(stored, endpoint, limit) });
    }
}
