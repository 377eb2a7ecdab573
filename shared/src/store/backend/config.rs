//! Endpoints and destinations. Their settings are one JSON text, so a new option needs no migration.

use crate::model::{DestinationId, DestinationKind, EndpointId, EndpointKey, Progress, Time};
use crate::store::Result;

/// Live endpoints only.
#[derive(Clone, Copy)]
pub enum EndpointSet<'a> {
    Id(EndpointId),
    Keys(&'a [EndpointKey]),
    /// Oldest first.
    Page {
        after: Option<EndpointKey>,
        limit: usize,
    },
}

impl EndpointSet<'_> {
    pub const ALL: Self = Self::Page { after: None, limit: usize::MAX };
}

pub struct StoredEndpoint {
    pub key: EndpointKey,
    pub id: EndpointId,
    pub revision: i64,
    pub created_at: Time,
    pub settings: Vec<u8>,
}

pub struct StoredDestination {
    pub id: DestinationId,
    pub endpoint: EndpointKey,
    pub name: Option<String>,
    pub kind: DestinationKind,
    pub is_deleted: bool,
    pub pending: i64,
    pub progress: Progress,
    pub last_error: Option<String>,
    pub settings: Vec<u8>,
}

pub struct NewDestination<'a> {
    pub endpoint: EndpointKey,
    /// `None` for the URL of a one-off replay.
    pub name: Option<&'a str>,
    pub kind: DestinationKind,
    pub settings: String,
}

pub trait ConfigRows {
    fn endpoints(&self, set: EndpointSet<'_>) -> Result<Vec<StoredEndpoint>>;
    fn endpoint_key(&self, id: EndpointId) -> Result<Option<EndpointKey>>;
    /// The newest endpoint that had this id, even if it is deleted.
    fn former_endpoint_key(&self, id: EndpointId) -> Result<Option<EndpointKey>>;
    /// Maps keys to public ids, leaving out deleted endpoints.
    fn endpoint_ids(&self, keys: &[EndpointKey]) -> Result<Vec<(EndpointKey, EndpointId)>>;
    /// Deleted and one-off ones too, in the order asked for.
    fn destinations(&self, ids: &[DestinationId]) -> Result<Vec<StoredDestination>>;
    /// For each endpoint, its named destinations that are not deleted, oldest first.
    fn destination_ids(&self, endpoints: &[EndpointKey]) -> Result<Vec<Vec<DestinationId>>>;
    /// Deleted and one-off ones too, by id.
    fn all_destination_ids(&self) -> Result<Vec<DestinationId>>;
    fn find_one_off(&self, endpoint: EndpointKey, settings: &str) -> Result<Option<DestinationId>>;
    /// Goes up with each [`Self::raise_revision`], of any endpoint.
    fn configuration_revision(&self) -> Result<i64>;

    /// Inserts endpoints from their ids and encoded settings. Returns each one's key, or `None` if a live endpoint
    /// already has that id.
    fn insert_endpoints(&self, new: &[(EndpointId, String)], now: Time) -> Result<Vec<Option<EndpointKey>>>;
    fn update_endpoint(&self, key: EndpointKey, settings: &str) -> Result<()>;
    fn raise_revision(&self, key: EndpointKey) -> Result<()>;
    /// Hides it, and removes its settings and its destinations, whose locks it waits for.
    fn mark_endpoint_deleted(&self, key: EndpointKey) -> Result<()>;
    /// One that is deleted and not yet purged.
    fn deleted_endpoint(&self) -> Result<Option<EndpointKey>>;
    /// Removes its counts and stats too.
    fn mark_endpoint_purged(&self, key: EndpointKey) -> Result<()>;

    /// Their ids rise in this order.
    fn insert_destinations(&self, new: &[NewDestination<'_>]) -> Result<Vec<DestinationId>>;
    /// The caller must hold the destination's lock, here and for [`Self::mark_destination_deleted`].
    fn update_destination(
        &self,
        id: DestinationId,
        name: Option<&str>,
        kind: DestinationKind,
        settings: &str,
    ) -> Result<()>;
    fn mark_destination_deleted(&self, id: DestinationId, settings: &str) -> Result<()>;
}
