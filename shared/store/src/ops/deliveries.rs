//! Reads deliveries.

use std::collections::HashMap;

use data_encoding::BASE64;
use hookshelf_base::Time;
use hookshelf_base::body::Body;
use hookshelf_base::credentials::mask_own_tokens;
use hookshelf_core::model::{
    Delivery, DeliveryId, Details, Endpoint, EndpointId, EndpointKey, Payload, Summary, Target,
};
use hookshelf_core::rules::masks::Masks;
use hookshelf_core::rules::rows::{DeliveryRow, DeliveryState};

use super::distinct;
use super::history::{History, MOST_LISTED, shown_id};
use super::summaries::shown_forward;
use crate::tables::{LastAttempt, Relation, StoredRequest};
use crate::{Reader, Result, StoreError, StoredBody};

/// A delivery with its body still compressed, so that a caller can open that outside the snapshot.
#[derive(Debug)]
pub struct StoredDelivery {
    pub details: Details,
    /// `None` if it is damaged.
    pub body: Option<StoredBody>,
}

/// A request with its body still compressed, so that another thread can decompress it.
#[derive(Debug)]
pub struct StoredPayload {
    request: StoredRequest,
    /// The body's length as it arrived.
    size: i64,
}

impl StoredPayload {
    pub fn decompress(mut self) -> Result<Payload> {
        let body = StoredBody { bytes: std::mem::take(&mut self.request.body), size: self.size as usize };
        Ok(self.request.into_payload(body.decompress()?))
    }
}

pub(super) fn payload_ids<'r>(rows: impl IntoIterator<Item = &'r DeliveryRow>) -> Vec<DeliveryId> {
    rows.into_iter().map(|row| row.payload).collect()
}

impl Reader<'_> {
    /// The greatest id given out so far.
    pub fn last_delivery_id(&self) -> Result<DeliveryId> {
        self.rows.last_delivery_id()
    }

    pub fn summary(&self, id: DeliveryId) -> Result<Option<Summary>> {
        Ok(self.summaries(self.rows.deliveries(&[id])?)?.pop())
    }

    pub fn endpoint_of(&self, id: DeliveryId) -> Result<Option<Endpoint>> {
        self.rows.deliveries(&[id])?.pop().map_or(Ok(None), |row| self.endpoint_by_key(row.endpoint))
    }

    pub fn payload(&self, id: DeliveryId) -> Result<Option<Payload>> {
        self.live(self.rows.deliveries(&[id])?)?.first().map(|row| self.payload_of(row)).transpose()
    }

    /// When its bytes arrived, which for a replay is before it was made.
    pub fn arrived_at(&self, id: DeliveryId) -> Result<Option<Time>> {
        Ok(self.first_received_times(&self.rows.deliveries(&[id])?)?.pop())
    }

    pub fn details(&self, id: DeliveryId) -> Result<Option<Details>> {
        Ok(self.details_of(&self.states(&[id])?)?.pop())
    }

    pub fn stored_delivery(&self, id: DeliveryId) -> Result<Option<StoredDelivery>> {
        Ok(self.stored_deliveries(self.with_forwards(self.live(self.rows.deliveries(&[id])?)?)?)?.pop())
    }

    /// It holds the body up to twice over; [`Self::stored_delivery`] takes less memory.
    pub fn delivery(&self, id: DeliveryId) -> Result<Option<Delivery>> {
        let Some(StoredDelivery { details, body }) = self.stored_delivery(id)? else { return Ok(None) };
        let body = body.ok_or(StoreError::Damaged)?.decompress()?;
        let body_text = str::from_utf8(&body).ok().map(str::to_owned);
        Ok(Some(Delivery { details, body_base64: BASE64.encode(&body), body_text }))
    }

    pub(super) fn states(&self, ids: &[DeliveryId]) -> Result<Vec<DeliveryState>> {
        self.rows.read_ahead(&|| self.rows.deliveries(ids).and(self.rows.forwards(ids)).map(drop));
        self.with_forwards(self.rows.deliveries(ids)?)
    }

    pub(super) fn read_locked_states_ahead(&self, ids: &[DeliveryId]) {
        self.rows.read_ahead(&|| self.rows.lock_deliveries(ids).and(self.states(ids)).map(drop));
    }

    pub(super) fn with_forwards(&self, rows: Vec<DeliveryRow>) -> Result<Vec<DeliveryState>> {
        let forwards = self.rows.forwards(&rows.iter().map(|row| row.id).collect::<Vec<_>>())?;
        Ok(rows.into_iter().zip(forwards).map(|(row, forwards)| DeliveryState { row, forwards }).collect())
    }

    /// Without those whose endpoint is deleted.
    pub(super) fn live(&self, mut rows: Vec<DeliveryRow>) -> Result<Vec<DeliveryRow>> {
        let endpoints = self.live_endpoints(&rows)?;
        rows.retain(|row| endpoints.contains_key(&row.endpoint));
        Ok(rows)
    }

    pub(super) fn live_endpoints<'r>(
        &self,
        rows: impl IntoIterator<Item = &'r DeliveryRow>,
    ) -> Result<HashMap<EndpointKey, EndpointId>> {
        let keys = distinct(rows.into_iter().map(|row| row.endpoint).filter(|key| self.can_see(*key)));
        Ok(self.rows.endpoint_ids(&keys)?.into_iter().collect())
    }

    pub(super) fn payload_of(&self, row: &DeliveryRow) -> Result<Payload> {
        self.payloads_of(&[(row.payload, row.size)])?.pop().flatten().ok_or(StoreError::Damaged)
    }

    /// Each is named by its id and its body's length. `None` for one that is gone or damaged.
    pub(super) fn payloads_of(&self, wanted: &[(DeliveryId, i64)]) -> Result<Vec<Option<Payload>>> {
        Ok(self.stored_payloads(wanted)?.into_iter().map(|stored| stored?.decompress().ok()).collect())
    }

    /// Like [`Self::payloads_of`], without decompressing.
    pub(super) fn stored_payloads(&self, wanted: &[(DeliveryId, i64)]) -> Result<Vec<Option<StoredPayload>>> {
        let requests = self.rows.requests(&wanted.iter().map(|(id, _)| *id).collect::<Vec<_>>())?;
        let stored = |(request, &(_, size)): (Option<StoredRequest>, &(DeliveryId, i64))| {
            let (mut request, admin_token) = (request?, self.keys.admin_token.as_ref());
            // An earlier release stored them.
            request.headers.remove_own_credentials(admin_token);
            mask_own_tokens(&mut request.info.target.0, admin_token);
            Some(StoredPayload { request, size })
        };
        Ok(requests.into_iter().zip(wanted).map(stored).collect())
    }

    /// For each delivery, when its request arrived. If the delivery that brought it is gone, its id tells.
    pub(super) fn first_received_times<'r>(
        &self,
        rows: impl IntoIterator<Item = &'r DeliveryRow> + Clone,
    ) -> Result<Vec<Time>> {
        let of_copies =
            distinct(rows.clone().into_iter().filter(|row| row.payload != row.id).map(|row| row.payload));
        let originals: HashMap<DeliveryId, Time> =
            self.rows.deliveries(&of_copies)?.into_iter().map(|row| (row.id, row.received_at)).collect();
        let first = |row: &DeliveryRow| match row.payload {
            payload if payload == row.id => row.received_at,
            payload => originals.get(&payload).copied().unwrap_or(payload.time()),
        };
        Ok(rows.into_iter().map(first).collect())
    }

    /// Leaves out those whose endpoint is deleted.
    fn details_of(&self, deliveries: &[DeliveryState]) -> Result<Vec<Details>> {
        let rows = || deliveries.iter().map(|delivery| &delivery.row);
        let ids: Vec<DeliveryId> = rows().map(|row| row.id).collect();
        let facts = self.summary_facts(deliveries)?;
        let mut requests = self.rows.requests_without_body(&payload_ids(rows()))?;
        let sources = self.mask_sources(rows().map(|row| row.endpoint))?;
        let masks = sources.masks();
        for (row, request) in rows().zip(&mut requests) {
            request
                .iter_mut()
                .for_each(|it| masks.of(row.endpoint).hide_in_head(&mut it.info.target, &mut it.headers));
        }
        let no_target = Target(String::new());
        let targets =
            requests.iter().map(|request| request.as_ref().map_or(&no_target, |it| &it.info.target));
        let histories = self.histories(&deliveries.iter().zip(targets).collect::<Vec<_>>())?;
        let replays = self.rows.related(&ids, Relation::Replays, MOST_LISTED)?;
        let duplicates = self.rows.related(&ids, Relation::Duplicates, MOST_LISTED)?;

        let mut all = Vec::new();
        for (place, (request, History { forwards, attempts })) in
            requests.into_iter().zip(histories).enumerate()
        {
            let masks = masks.of(deliveries[place].row.endpoint);
            let masks = request
                .as_ref()
                .map_or_else(|| masks.clone(), |it| masks.for_responses_to(&it.info.target, &it.headers));
            let (info, remote_address, headers) = match request {
                Some(request) => (Some(request.info), request.remote_address, request.headers.shown()),
                None => Default::default(),
            };
            let shown = shown_forward(&deliveries[place]).map(shown_id);
            let last = attempts.iter().rfind(|attempt| Some(attempt.destination_id) == shown);
            let last =
                last.map(|it| LastAttempt { status_code: it.status_code, duration_ms: it.duration_ms });
            let Some(summary) = facts.summary(place, deliveries[place].clone(), info, last) else { continue };
            masks.hide_in_history(all.push_mut(Details {
                summary,
                remote_address,
                headers,
                replays: replays[place].iter().rev().copied().collect(),
                duplicates: duplicates[place].iter().rev().copied().collect(),
                forwards,
                attempt_history: attempts,
            }));
        }
        Ok(all)
    }

    /// Their endpoints must be live.
    pub(super) fn stored_deliveries(&self, deliveries: Vec<DeliveryState>) -> Result<Vec<StoredDelivery>> {
        let requests = self.rows.requests(&payload_ids(deliveries.iter().map(|delivery| &delivery.row)))?;
        let bodies = requests.into_iter().map(|request| Some(request?.body));
        let sources = self.mask_sources(deliveries.iter().map(|delivery| delivery.row.endpoint))?;
        let masks = sources.masks();
        let stored =
            |((details, bytes), DeliveryState { row, .. }): ((Details, Option<_>), &DeliveryState)| {
                let body = bytes.map(|bytes| StoredBody { bytes, size: row.size as usize });
                StoredDelivery {
                    body: body.and_then(|body| shown_body(masks.of(row.endpoint), &details, body)),
                    details,
                }
            };
        Ok(self.details_of(&deliveries)?.into_iter().zip(bodies).zip(&deliveries).map(stored).collect())
    }
}

/// `None` if it is damaged.
fn shown_body(masks: &Masks<'_>, details: &Details, stored: StoredBody) -> Option<StoredBody> {
    if masks.is_for_admin() {
        return Some(stored);
    }
    let (arrived, headers) =
        (stored.decompress().ok()?, details.headers.iter().map(|[name, value]| (name, value)).collect());
    let bytes = masks.masked_body(Body::read(&headers, &arrived).bytes()).map_or(arrived.clone(), Into::into);
    Some(StoredBody { size: bytes.len(), bytes })
}
