//! The failure group of each miss that leaves its delivery unresolved.

use std::ops::Range;

use crate::model::{DeliveryId, DestinationId, EndpointKey, FailureKey, Time};
use crate::rules::auto_replay::Probing;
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
    /// When it happened. It is set only if the miss is *replayable*: `autoReplay` may send it again.
    pub at: Option<Time>,
}

/// A group that has replayable misses.
#[derive(Clone, Copy)]
pub struct ReplayableGroup {
    pub group: FailureGroup,
    pub probing: Probing,
    /// Of the newest of them.
    pub missed_at: Time,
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

    /// Those with a replayable miss after `since`: at one destination, or at all.
    fn replayable_groups(
        &self,
        destination: Option<DestinationId>,
        since: Time,
    ) -> Result<Vec<ReplayableGroup>>;
    /// The first `limit` of a group's deliveries that have a replayable miss after `since`.
    fn replayable_members(
        &self,
        group: FailureKey,
        ids: Range<DeliveryId>,
        since: Time,
        limit: usize,
    ) -> Result<Vec<DeliveryId>>;
    /// It needs the lock of the group's destination.
    fn save_probing(&self, group: FailureKey, probing: Probing) -> Result<()>;
    /// It needs the deliveries' locks.
    fn write_misses(&self, added: &[Miss], removed: &[Miss]) -> Result<()>;
}
