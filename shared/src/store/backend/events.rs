//! Event ids: which deliveries have them, and what is remembered once those are deleted.

use std::ops::RangeInclusive;

use crate::model::{DeliveryId, EndpointKey, Time};
use crate::rules::admit::{EventHash, EventHistory};
use crate::store::Result;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct EventKey<'a> {
    pub endpoint: EndpointKey,
    pub id: &'a str,
    pub hash: EventHash,
}

/// How a delivery relates to its event id: as the owner, as a replay, or as neither. It is one number, so that an
/// index can hold it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct EventRole(pub i64);

impl EventRole {
    /// A duplicate, or a delivery with no event id.
    pub const NONE: Self = Self(-2);
    pub const REPLAY: Self = Self(-1);
    /// The values that mark an owner. The range starts at 1 because SQLite's format 1 stored 1 for an
    /// owner, and 0 otherwise.
    pub const OWNERS: RangeInclusive<Self> = Self(1)..=Self(i64::MAX);

    /// `owned` is the event that the delivery owns, if any.
    pub fn new(owned: Option<EventHash>, is_replay: bool) -> Self {
        owned.map_or(if is_replay { Self::REPLAY } else { Self::NONE }, Self::owner)
    }

    /// The role of an event's owner. It is derived from the event's hash, so owners of one id at
    /// different URLs differ.
    pub fn owner(hash: EventHash) -> Self {
        Self(((u128::from_be_bytes(hash.0) >> 65) as i64).max(2))
    }

    pub fn is_owner(self) -> bool {
        Self::OWNERS.contains(&self)
    }
}

/// What is kept of an event after its deliveries are deleted, so that a repeat is still seen as a duplicate. It holds
/// a hash of the event id, and not the id itself.
pub struct RememberedEvent {
    pub endpoint: EndpointKey,
    pub hash: EventHash,
    pub history: EventHistory,
    /// Its time to live counts from here. Writing it never lowers the stored one.
    pub received_at: Time,
}

pub trait EventRows {
    /// For each event, the newest stored delivery that owns it.
    fn event_owners(&self, events: &[EventKey<'_>]) -> Result<Vec<Option<DeliveryId>>>;
    /// For each event, its owners and its replays.
    fn event_deliveries(&self, events: &[EventKey<'_>]) -> Result<Vec<Vec<DeliveryId>>>;
    fn remembered_events(&self, events: &[EventKey<'_>]) -> Result<Vec<EventHistory>>;
    fn remembers_events_before(&self, time: Time) -> Result<bool>;

    fn remember_events(&self, events: &[RememberedEvent]) -> Result<()>;
    /// Removes about `limit` remembered events at most, and returns how many. So does [`Self::forget_events_of`].
    fn forget_events_before(&self, time: Time, limit: usize) -> Result<usize>;
    fn forget_events_of(&self, endpoint: EndpointKey, limit: usize) -> Result<usize>;
}

/// Ids in one column, 8 bytes each.
pub fn pack_ids(ids: impl IntoIterator<Item = i64>) -> Vec<u8> {
    ids.into_iter().flat_map(i64::to_be_bytes).collect()
}

pub fn unpack_ids(bytes: &[u8]) -> impl Iterator<Item = i64> {
    bytes.as_chunks().0.iter().copied().map(i64::from_be_bytes)
}
