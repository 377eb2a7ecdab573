//! Event ids: which deliveries have them, and what is remembered once those are deleted.

use crate::model::{DeliveryId, EndpointKey, Time};
use crate::rules::admit::{EventHash, EventHistory};
use crate::store::Result;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct EventKey<'a> {
    pub endpoint: EndpointKey,
    pub id: &'a str,
    pub hash: EventHash,
}

/// What outlives an event's deliveries. It has a hash, and not the id itself.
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
    /// These two forget up to about `limit`, and give how many that was.
    fn forget_events_before(&self, time: Time, limit: usize) -> Result<usize>;
    fn forget_events_of(&self, endpoint: EndpointKey, limit: usize) -> Result<usize>;
}
