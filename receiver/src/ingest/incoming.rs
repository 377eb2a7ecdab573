//! Gets one request onto a disk: the database's or, while that takes none, the spool's.

use std::sync::Arc;

use actix_web::http::header::HeaderValue;
use actix_web::{HttpRequest, web};
use hookshelf_base::Time;
use hookshelf_core::model::{EndpointId, Payload, Target};
use hookshelf_process::clock;
use hookshelf_store::StoreError;

use super::prepare::{Received, prepare, prepare_for_spool};
use super::reply::Acknowledgement;
use super::{Stored, cors, endpoint_id, learn};
use crate::body::BodyReader;
use crate::budget::{Account, Reservation};
use crate::error::ApiError;
use crate::origin::{headers_of, sender_address};
use crate::spool::Spool;
use crate::state::{CachedEndpoint, State};
use crate::writer::Ticket;

/// The request, the endpoint as it was judged by, and whether its sender waits for an app's response.
type Kept = (Stored, Arc<CachedEndpoint>, bool);

pub(super) struct Incoming<'a> {
    state: &'a State,
    request: &'a HttpRequest,
    reader: BodyReader,
    allowed_origin: &'a mut Option<HeaderValue>,
    id: EndpointId,
    target: Target,
    pub received_at: Time,
}

impl<'a> Incoming<'a> {
    pub(super) fn new(
        state: &'a State,
        request: &'a HttpRequest,
        body: web::Payload,
        allowed_origin: &'a mut Option<HeaderValue>,
    ) -> Result<Self, ApiError> {
        let target = Target(request.uri().path_and_query().map(ToString::to_string).unwrap_or_default());
        let id = endpoint_id(&target)?;
        let reader = BodyReader::new(request, body, state, Account::Endpoint(id));
        Ok(Self { state, request, reader, allowed_origin, id, target, received_at: clock::now() })
    }

    pub(super) async fn keep(&mut self) -> Result<Kept, ApiError> {
        let Some(spool) = &self.state.spool else { return self.store(None).await };
        let ticket = Arc::new(Ticket::new());
        if !spool.is_in_use().await {
            match self.store(Some(&ticket)).await {
                Err(error) if error.is_from_database() => {
                    spool.note_database_failure();
                    self.state.store_trouble.note(&error, 0);
                }
                result => return result,
            }
        }
        Box::pin(self.spool(spool, &ticket)).await
    }

    async fn read(
        &mut self,
        cached: &CachedEndpoint,
    ) -> Result<(Received, Option<Arc<Reservation>>), ApiError> {
        let (settings, request) = (&cached.route.endpoint.settings, self.request);
        *self.allowed_origin = cors::allowed_origin(settings, request);
        let limit = settings.body_limit(self.state.settings.max_body_bytes).verified;
        let (body, memory) =
            self.reader.read(self.state, limit).await?.map(|it| (it.bytes, it.memory)).unzip();
        let headers = headers_of(request);
        let without_body = Payload {
            method: request.method().to_string(),
            target: self.target.clone(),
            remote_address: sender_address(&self.state.settings, request, &headers).map(|it| it.to_string()),
            headers,
            body: Default::default(),
        };
        Ok((Received::new(without_body, body, self.received_at), memory.flatten()))
    }

    async fn store(&mut self, ticket: Option<&Arc<Ticket>>) -> Result<Kept, ApiError> {
        let state = self.state;
        loop {
            let cached = while_patient(state, state.endpoints.get(&state.db, self.id)).await?;
            let (mut received, memory) = self.read(&cached).await?;
            ticket.into_iter().for_each(|ticket| received.payload.target.set_ticket(ticket.number));
            let (arrival, mut checked) = prepare(state, &cached, received).await?;
            let recorded = match checked.learned_secret.take() {
                Some(secret) => learn::record_and_learn(state, self.id, arrival, secret).await?,
                None => while_patient(state, state.db.record(arrival, memory, ticket.cloned())).await?,
            };
            if let Some(stored) = Stored::new(recorded, checked) {
                let has_responder = cached.route.responder().is_some();
                return Ok((stored, cached, has_responder));
            }
            state.endpoints.forget(self.id);
        }
    }

    async fn spool(&mut self, spool: &Spool, ticket: &Ticket) -> Result<Kept, ApiError> {
        let maybe_stored_as = ticket.withdraw();
        // Its endpoint may be newer than the spool's copy, and after a 404 some senders give up.
        let needs_database = || ApiError::unavailable("not_spooled", "This request needs the database.");
        let (cached, has_responder) = spool.endpoint(self.id).ok_or_else(needs_database)?;
        let (received, memory) = self.read(&cached).await?;
        let (mut request, checked) = prepare_for_spool(self.state, &cached, received, ticket.number).await?;
        if checked.learned_secret.is_some() {
            return Err(needs_database());
        }
        request.maybe_stored_as = maybe_stored_as;
        let has_room = spool.add(request, memory).await?;
        if !has_room && checked.capture_reason.is_none() {
            return Err(ApiError::unavailable(
                "spool_full",
                "The database takes no writes, and the spool is full.",
            ));
        }
        let acknowledgement = has_room.then_some(Acknowledgement::Spooled { status: "spooled" });
        Ok((Stored { id: None, acknowledgement, checked }, cached, has_responder))
    }
}

/// With a spool, a request gives up on the database sooner.
async fn while_patient<T>(
    state: &State,
    work: impl Future<Output = Result<T, ApiError>>,
) -> Result<T, ApiError> {
    let Some(spool) = &state.spool else { return work.await };
    tokio::select! {
        biased;
        result = work => result,
        () = spool.out_of_patience() => Err(StoreError::Busy.into()),
    }
}
