//! `/in/…`: reads a request, checks it, stores it, and only then answers.

mod cache;
mod check;
mod reply;
mod tally;

use std::sync::Arc;
use std::time::Instant;

use actix_web::web::{self, Data};
use actix_web::{HttpRequest, HttpResponse, ResponseError};
pub use cache::EndpointCache;
use check::Checked;
pub use check::check;
use hookshelf_shared::model::{DeliveryId, Payload, Reason, Status, Target, Time};
use hookshelf_shared::store::{Arrival, Recorded, Route};
use reply::Acknowledgement;

pub use tally::IngestTally;

use crate::body::{Body, BodyReader};
use crate::db::blocking;
use crate::error::ApiError;
use crate::origin::{called_url, headers_of};
use crate::state::State;

/// Hashing more than this would hold up the worker's other connections.
const LARGEST_CHECKED_IN_PLACE: usize = 128 << 10;

/// A request that is on the disk, or was counted there.
pub struct Stored {
    /// `None` if it was only counted.
    pub id: Option<DeliveryId>,
    /// The delivery that the usual answer names.
    acknowledgement: Option<Acknowledgement>,
    checked: Checked,
}

impl Stored {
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

pub async fn receive(
    state: Data<State>,
    request: HttpRequest,
    body: web::Payload,
) -> Result<HttpResponse, ApiError> {
    let started = Instant::now();
    let result = answer(&state, &request, body).await;
    let outcome = match &result {
        Ok((outcome, _)) => outcome,
        Err(error) if error.status_code().is_server_error() => "unavailable",
        Err(_) => "invalid",
    };
    state.ingest_tally.count(outcome, started.elapsed());
    result.map(|(_, response)| response)
}

async fn answer(
    state: &State,
    request: &HttpRequest,
    body: web::Payload,
) -> Result<(&'static str, HttpResponse), ApiError> {
    let received_at = Time::now();
    let target = Target(request.uri().path_and_query().map(ToString::to_string).unwrap_or_default());
    let id = target.endpoint_id().parse().map_err(|_| ApiError::not_found("endpoint"))?;
    let mut reader = BodyReader::new(request, body);
    loop {
        let route = state.endpoints.get(&state.db, id).await?;
        let endpoint = &route.endpoint;
        let limit = endpoint.settings.max_body_bytes.unwrap_or(state.settings.max_body_bytes);
        let body = reader.read(state, limit).await?;
        let head = Payload {
            method: request.method().to_string(),
            target: target.clone(),
            remote_address: request.peer_addr().map(|address| address.ip().to_canonical().to_string()),
            headers: headers_of(request),
            body: Default::default(),
        };
        match store(state, &route, head, body, received_at).await? {
            Some(stored) => return Ok((stored.outcome(), reply::to(stored, endpoint, limit))),
            None => state.endpoints.forget(id),
        }
    }
}

/// Checks and stores a request; `body` is `None` if it was too large. Gives `None`, with nothing
/// stored, if the endpoint's settings have changed since they were read.
pub async fn store(
    state: &State,
    route: &Arc<Route>,
    head: Payload,
    body: Option<Body>,
    received_at: Time,
) -> Result<Option<Stored>, ApiError> {
    let endpoint = &route.endpoint;
    let is_too_large = body.is_none();
    let Body { bytes, memory } = body.unwrap_or_default();
    let is_large = bytes.len() > LARGEST_CHECKED_IN_PLACE;
    let mut payload = Payload { body: bytes, ..head };
    if let Some(verifier) = endpoint.settings.verifier() {
        verifier.mark_secrets(&mut payload.headers);
    }
    let url = called_url(&state.settings, &payload);
    let work = {
        let route = route.clone();
        move || {
            let checked = check(&route.endpoint.settings, &payload, is_too_large, &url, received_at);
            let filtered_out = match checked.kept_back {
                None => route.filtered_out(checked.event.kind.as_deref(), &payload),
                Some(_) => Vec::new(),
            };
            (checked, filtered_out, payload)
        }
    };
    let (mut checked, filtered_out, payload) = if is_large { blocking(work).await? } else { work() };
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
    Ok(match state.db.record(arrival, memory).await? {
        Recorded::Stored { id, status } => {
            log::debug!("delivery {id} stored as {status}, verification {}", checked.verification);
            Some(Stored { id: Some(id), acknowledgement: Some(Acknowledgement { id, status }), checked })
        }
        Recorded::Dropped { duplicate_of } => {
            let acknowledgement = duplicate_of.map(|id| Acknowledgement { id, status: Status::Duplicate });
            Some(Stored { id: None, acknowledgement, checked })
        }
        Recorded::Stale => None,
    })
}
