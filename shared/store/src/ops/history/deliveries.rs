//! Loads deliveries and their requests.

use std::collections::HashMap;

use hookshelf_base::Time;
use hookshelf_base::credentials::mask_own_tokens;
use hookshelf_core::model::{DeliveryId, Endpoint, EndpointId, EndpointKey, Payload};
use hookshelf_core::rules::rows::{DeliveryRow, DeliveryState};

use crate::ops::distinct;
use crate::tables::StoredRequest;
use crate::{Reader, Result, StoreError, StoredBody};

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

pub(crate) fn payload_ids<'r>(rows: impl IntoIterator<Item = &'r DeliveryRow>) -> Vec<DeliveryId> {
    rows.into_iter().map(|row| row.payload).collect()
}

impl Reader<'_> {
    /// The greatest id given out so far.
    pub fn last_delivery_id(&self) -> Result<DeliveryId> {
        self.rows.last_delivery_id()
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

    pub(crate) fn states(&self, ids: &[DeliveryId]) -> Result<Vec<DeliveryState>> {
        self.rows.read_ahead(&|| self.rows.deliveries(ids).and(self.rows.forwards(ids)).map(drop));
        self.with_forwards(self.rows.deliveries(ids)?)
    }

    pub(crate) fn read_locked_states_ahead(&self, ids: &[DeliveryId]) {
        self.rows.read_ahead(&|| self.rows.lock_deliveries(ids).and(self.states(ids)).map(drop));
    }

    pub(crate) fn with_forwards(&self, rows: Vec<DeliveryRow>) -> Result<Vec<DeliveryState>> {
        let forwards = self.rows.forwards(&rows.iter().map(|row| row.id).collect::<Vec<_>>())?;
        Ok(rows.into_iter().zip(forwards).map(|(row, forwards)| DeliveryState { row, forwards }).collect())
    }

    /// Without those whose endpoint is deleted.
    pub(crate) fn live(&self, mut rows: Vec<DeliveryRow>) -> Result<Vec<DeliveryRow>> {
        let endpoints = self.live_endpoints(&rows)?;
        rows.retain(|row| endpoints.contains_key(&row.endpoint));
        Ok(rows)
    }

    pub(crate) fn live_endpoints<'r>(
        &self,
        rows: impl IntoIterator<Item = &'r DeliveryRow>,
    ) -> Result<HashMap<EndpointKey, EndpointId>> {
        let keys = distinct(rows.into_iter().map(|row| row.endpoint).filter(|key| self.can_see(*key)));
        Ok(self.rows.endpoint_ids(&keys)?.into_iter().collect())
    }

    pub(crate) fn payload_of(&self, row: &DeliveryRow) -> Result<Payload> {
        self.payloads_of(&[(row.payload, row.size)])?.pop().flatten().ok_or(StoreError::Damaged)
    }

    /// Each is named by its id and its body's length. `None` for one that is gone or damaged.
    pub(crate) fn payloads_of(&self, wanted: &[(DeliveryId, i64)]) -> Result<Vec<Option<Payload>>> {
        Ok(self.stored_payloads(wanted)?.into_iter().map(|stored| stored?.decompress().ok()).collect())
    }

    /// Like [`Self::payloads_of`], without decompressing.
    pub(crate) fn stored_payloads(&self, wanted: &[(DeliveryId, i64)]) -> Result<Vec<Option<StoredPayload>>> {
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
    pub(crate) fn first_received_times<'r>(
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
}
