//! `/in/…`: reads a request, checks it, stores it, and only then answers.

mod cache;
mod check;
mod reply;
mod tally;
mod waiting;

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use actix_web::web::{self, Data};
use actix_web::{HttpRequest, HttpResponse, ResponseError};
use bytes::Bytes;
pub use cache::{CachedEndpoint, EndpointCache};
use check::Checked;
pub use check::check;
use hookshelf_shared::model::{DeliveryId, DestinationId, Payload, Reason, Status, Target, Time};
use hookshelf_shared::store::{Arrival, PreparedArrival, Recorded};
use reply::Acknowledgement;

pub use tally::IngestTally;
pub use waiting::WaitingSenders;

use crate::body::BodyReader;
use crate::budget::Account;
use crate::db::blocking;
use crate::error::ApiError;
use crate::origin::{called_url, headers_of};
use crate::state::State;

/// Hashing and compressing more than this, or applying more filter conditions, would hold up the
/// worker's other connections.
const LARGEST_PREPARED_IN_PLACE: usize = 128 << 10;
const MOST_CONDITIONS_IN_PLACE: usize = 100;
/// Compressing holds a body twice for a moment, so those above this take turns.
const LARGEST_COMPRESSED_FREELY: usize = 4 << 20;

/// A request that is on the disk, or was counted there.
pub struct Stored {
    /// `None` if it was only counted.
    pub id: Option<DeliveryId>,
    /// The delivery that the usual answer names.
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

    fn outcome(&self) -> &'static str {
        match (self.id, self.checked.kept_back, &self.acknowledgement) {
            (None, ..) => "dropped",
            (_, Some(Reason::Handshake), _) => "handshake",
            (_, Some(_), _) => "refused",
            (_, _, Some(Acknowledgement { status: Status::Duplicate, .. })) => "duplicate",
            _ => "accepted",
        }
    }
}

struct Answer {
    outcome: &'static str,
    /// The usual one.
    response: HttpResponse,
    awaited: Option<Awaited>,
}

/// The app's response that the sender is to get instead, if it comes in time.
struct Awaited {
    id: DeliveryId,
    destination: DestinationId,
    within: Duration,
}

pub async fn receive(
    state: Data<State>,
    request: HttpRequest,
    body: web::Payload,
) -> Result<HttpResponse, ApiError> {
    let started = Instant::now();
    let result = answer(&state, &request, body).await;
    let outcome = match &result {
        Ok(answer) => answer.outcome,
        Err(error) if error.status_code().is_server_error() => "unavailable",
        Err(_) => "invalid",
    };
    state.ingest_tally.count(outcome, started.elapsed());
    let Answer { response, awaited, .. } = result?;
    let Some(Awaited { id, destination, within }) = awaited else { return Ok(response) };
    let from_app = tokio::select! {
        from_app = state.waiting_senders.response(id, destination, (started + within).into()) => from_app,
        () = state.stop.requested() => None,
    };
    Ok(from_app.map_or(response, |from_app| reply::from_app(id, from_app)))
}

async fn answer(state: &State, request: &HttpRequest, body: web::Payload) -> Result<Answer, ApiError> {
    let received_at = Time::now();
    let target = Target(request.uri().path_and_query().map(ToString::to_string).unwrap_or_default());
    let id = target.endpoint_id().parse().map_err(|_| ApiError::not_found("endpoint"))?;
    let mut reader = BodyReader::new(request, body, state, Account::Endpoint(id));
    loop {
        let cached = state.endpoints.get(&state.db, id).await?;
        let endpoint = &cached.route.endpoint;
        let limit = endpoint.settings.max_body_bytes.unwrap_or(state.settings.max_body_bytes);
        let body = reader.read(state, limit).await?;
        let head = Payload {
            method: request.method().to_string(),
            target: target.clone(),
            remote_address: request.peer_addr().map(|address| address.ip().to_canonical().to_string()),
            headers: headers_of(request),
            body: Default::default(),
        };
        let memory = body.as_ref().and_then(|body| body.memory.clone());
        let (arrival, checked) =
            prepare(state, &cached, head, body.map(|body| body.bytes), received_at).await?;
        match Stored::new(state.db.record(arrival, memory).await?, checked) {
            Some(stored) => {
                let outcome = stored.outcome();
                let responder = cached.route.responder().filter(|_| outcome == "accepted");
                let awaited = stored.id.zip(responder).map(|(id, (destination, millis))| Awaited {
                    id,
                    destination: destination.id,
                    within: Duration::from_millis(millis.into()),
                });
                return Ok(Answer { outcome, awaited, response: reply::to(stored, endpoint, limit) });
            }
            None => state.endpoints.forget(id),
        }
    }
}

/// Does all that comes before the write: verifying, filtering and compressing. `body` is `None` if it was too large.
pub async fn prepare(
    state: &State,
    cached: &Arc<CachedEndpoint>,
    head: Payload,
    body: Option<Bytes>,
    received_at: Time,
) -> Result<(PreparedArrival, Checked), ApiError> {
    let is_too_large = body.is_none();
    let payload = Payload { body: body.unwrap_or_default(), ..head };
    let url = called_url(&state.settings, &payload);
    if payload.body.len() + payload.headers.byte_len() <= LARGEST_PREPARED_IN_PLACE
        && cached.filters.conditions() <= MOST_CONDITIONS_IN_PLACE
    {
        return Ok(check_and_compress(cached, payload, is_too_large, &url, received_at));
    }
    let (_turn, cached) = (cached.heavy_work.acquire().await, cached.clone());
    blocking(move || check_and_compress(&cached, payload, is_too_large, &url, received_at)).await
}

fn check_and_compress(
    CachedEndpoint { route, filters, .. }: &CachedEndpoint,
    mut payload: Payload,
    is_too_large: bool,
    url: &str,
    received_at: Time,
) -> (PreparedArrival, Checked) {
    static COMPRESSING_LARGE: Mutex<()> = Mutex::new(());
    let endpoint = &route.endpoint;
    if let Some(verifier) = endpoint.settings.verifier() {
        verifier.mark_secrets(&mut payload.headers);
    }
    let mut checked = check(&endpoint.settings, &payload, is_too_large, url, received_at);
    let filtered_out = match checked.kept_back {
        None => filters.filtered_out(checked.event.kind.as_deref(), &payload),
        Some(_) => Vec::new(),
    };
    let _turn = (payload.body.len() > LARGEST_COMPRESSED_FREELY).then(|| COMPRESSING_LARGE.lock());
    let arrival = Arrival {
        endpoint: endpoint.key,
        revision: endpoint.revision,
        received_at,
        payload,
        verification: checked.verification,
        event: std::mem::take(&mut checked.event),
        kept_back: checked.kept_back,
        filtered_out,
    };
    (PreparedArrival::new(arrival), checked)
}
