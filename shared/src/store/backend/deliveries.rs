//! Deliveries, their forwards, and the requests that they share.

use bytes::Bytes;

use super::EventRole;
use crate::model::{DeliveryId, DestinationId, Headers, Payload, Target, Time};
use crate::rules::admit::EventHash;
use crate::rules::rows::{DeliveryRow, ForwardRow};
use crate::store::{Result, StoredBody};

/// The parts of a request that a list shows: its method, its path and query, and its content type.
#[derive(Clone, Debug)]
pub struct RequestInfo {
    pub method: String,
    pub target: Target,
    pub content_type: Option<String>,
}

/// Never changed once stored. It has the id of the delivery that brought it.
#[derive(Clone, Debug)]
pub struct StoredRequest {
    pub info: RequestInfo,
    pub remote_address: Option<String>,
    pub headers: Headers,
    /// The bytes of a [`StoredBody`].
    pub body: Bytes,
}

impl StoredRequest {
    pub fn compress(Payload { method, target, remote_address, headers, body }: Payload) -> Self {
        let info = RequestInfo { method, target, content_type: headers.text("content-type") };
        Self { info, remote_address, headers, body: StoredBody::compress(body).bytes }
    }

    /// `body` is as it arrived.
    pub fn into_payload(self, body: Bytes) -> Payload {
        let Self { info: RequestInfo { method, target, .. }, remote_address, headers, .. } = self;
        Payload { method, target, remote_address, headers, body }
    }
}

#[derive(Clone, Copy)]
pub enum Relation {
    Replays,
    Duplicates,
    /// The other deliveries that share the request which this one brought.
    Copies,
}

pub struct NewDelivery<'a> {
    pub row: DeliveryRow,
    /// `None` for a copy.
    pub request: Option<&'a StoredRequest>,
    /// Set if it owns its event.
    pub event: Option<EventHash>,
    /// The destinations that each get a forward, due at once.
    pub destinations: Vec<DestinationId>,
}

impl NewDelivery<'_> {
    pub fn event_role(&self) -> EventRole {
        EventRole::new(self.event, self.row.replay_of.is_some())
    }
}

#[derive(Default)]
pub struct DeliveryChanges<'a> {
    /// In order of id. The last becomes [`DeliveryRows::last_delivery_id`].
    pub added: Vec<NewDelivery<'a>>,
    /// Only the status, the two flags, `unverified_bytes` and `finished_at` ever change.
    pub changed: Vec<DeliveryRow>,
    pub changed_forwards: Vec<ForwardRow>,
    /// With its forwards and attempts, and with its request unless another delivery shares that.
    pub removed: Vec<DeliveryRow>,
}

pub type VisitBody<'v> = &'v mut dyn FnMut(usize, Target, Headers, &[u8]);

pub trait DeliveryRows {
    /// The greatest id given out so far.
    fn last_delivery_id(&self) -> Result<DeliveryId>;
    /// Takes the arrival lock, and returns [`Self::last_delivery_id`]. Only the lock's holder gives out ids, so ids
    /// rise in the order of commits.
    fn lock_arrivals(&self) -> Result<DeliveryId>;
    fn lock_deliveries(&self, ids: &[DeliveryId]) -> Result<()>;

    /// Those that exist, in the order asked for.
    fn deliveries(&self, ids: &[DeliveryId]) -> Result<Vec<DeliveryRow>>;
    /// For each delivery, in order of destination.
    fn forwards(&self, ids: &[DeliveryId]) -> Result<Vec<Vec<ForwardRow>>>;
    /// For each delivery the newest `limit`, newest first.
    fn related(&self, ids: &[DeliveryId], relation: Relation, limit: usize) -> Result<Vec<Vec<DeliveryId>>>;
    /// Those that were finished longest ago first.
    fn finished_before(&self, time: Time, limit: usize) -> Result<Vec<DeliveryId>>;
    /// Like [`Self::finished_before`], but it starts just after the delivery with this finish time and id.
    fn finished_between(
        &self,
        after: (Time, DeliveryId),
        before: Time,
        limit: usize,
    ) -> Result<Vec<DeliveryId>>;

    fn request_infos(&self, payloads: &[DeliveryId]) -> Result<Vec<Option<RequestInfo>>>;
    fn requests(&self, payloads: &[DeliveryId]) -> Result<Vec<Option<StoredRequest>>>;
    /// With an empty `body`.
    fn requests_without_body(&self, payloads: &[DeliveryId]) -> Result<Vec<Option<StoredRequest>>>;
    fn bodies(&self, payloads: &[DeliveryId]) -> Result<Vec<Option<Bytes>>>;
    /// Lends each one's target, headers and stored body to `visit`, with its place in `payloads`.
    fn visit_bodies(&self, payloads: &[DeliveryId], visit: VisitBody<'_>) -> Result<()>;

    fn write_deliveries(&self, changes: &DeliveryChanges<'_>, now: Time) -> Result<()>;
}
