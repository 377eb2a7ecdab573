//! The failure group of each miss that leaves its delivery unresolved.

use crate::model::{DeliveryId, DestinationId, EndpointKey, FailureKey};
use crate::store::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FailureGroup {
    pub key: FailureKey,
    pub endpoint: EndpointKey,
    pub destination: DestinationId,
}

#[derive(Clone, Copy, Debug)]
pub struct Miss {
    pub delivery: DeliveryId,
    pub destination: DestinationId,
    pub group: FailureKey,
}

/// A group's count changes through [`CountChanges`](super::CountChanges), and it goes when that is zero.
pub trait FailureRows {
    /// With their counts. Without an endpoint, those of deleted endpoints may be among them.
    fn groups(&self, endpoint: Option<EndpointKey>) -> Result<Vec<(FailureGroup, i64)>>;
    /// For each destination.
    fn groups_at(&self, destinations: &[DestinationId]) -> Result<Vec<Vec<FailureKey>>>;
    /// For each group, its oldest and its newest delivery.
    fn group_ends(&self, groups: &[FailureKey]) -> Result<Vec<Option<(DeliveryId, DeliveryId)>>>;
    /// For each delivery.
    fn misses(&self, deliveries: &[DeliveryId]) -> Result<Vec<Vec<Miss>>>;

    /// It needs the deliveries' locks.
    fn write_misses(&self, added: &[Miss], removed: &[Miss]) -> Result<()>;
}
