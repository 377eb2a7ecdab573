//! Destinations as queues.

use std::collections::BTreeMap;
use std::time::Duration;

use super::StoredDestination;
use crate::model::{DeliveryId, DestinationId, Progress, Time};
use crate::rules::schedule::{QueueDepths, QueueFronts, Schedule};
use crate::store::Result;

/// A destination's place in the line for a forwarder.
#[derive(Clone, Copy)]
pub struct Turn {
    pub destination: DestinationId,
    /// When it is due or was last claimed from, whichever is later. So an old backlog does not keep
    /// its destination at the front.
    pub at: Time,
    /// The revision of the destination's endpoint.
    pub revision: i64,
}

#[derive(Clone, Copy, Default)]
pub struct BacklogChange {
    /// New forwards. They lower the destination's `due_at` to its `open_at`, or to now if that is later.
    pub added: i64,
    /// Pending forwards that have ended or were removed.
    pub ended: i64,
    /// Forwards that were removed. A one-off destination goes with its last.
    pub removed_from_one_off: i64,
}

/// What the holder of a destination's lock writes.
#[derive(Clone)]
pub struct SavedSchedule {
    pub id: DestinationId,
    pub progress: Progress,
    pub last_error: Option<String>,
    pub schedule: Schedule,
}

pub trait QueueRows {
    /// The first `limit` of those whose turn comes by `until`.
    fn turns(&self, until: Time, limit: usize) -> Result<Vec<Turn>>;
    fn oldest_due_at(&self, now: Time) -> Result<Option<Time>>;
    fn fronts(&self, depths: &[QueueDepths]) -> Result<Vec<QueueFronts>>;
    /// The destinations whose turn is after `now` and was written after `written_after`. With a `written_after` in
    /// the future, these are the ones that were scheduled before the clock went back.
    fn scheduled_in_future(&self, now: Time, written_after: Time) -> Result<Vec<DestinationId>>;
    /// Deleted destinations that still have pending forwards.
    fn abandoned_destinations(&self) -> Result<Vec<DestinationId>>;
    fn pull_destinations_with_backlog(&self) -> Result<Vec<DestinationId>>;
    /// The named push destinations that are not deleted, and have pending forwards or faults.
    fn busy_destinations(&self) -> Result<Vec<DestinationId>>;
    /// Whether there is a named push destination that is neither deleted nor paused.
    fn has_open_destination(&self) -> Result<bool>;

    fn lock_destinations(&self, ids: &[DestinationId]) -> Result<Vec<StoredDestination>>;
    /// Like [`Self::lock_destinations`], but it skips destinations that another transaction holds, and never waits.
    fn try_lock_destinations(&self, ids: &[DestinationId]) -> Result<Vec<StoredDestination>>;
    /// Updates destinations' pending counts and due times. It needs no destination lock, because it only adds to
    /// counts and only ever lowers `due_at`.
    fn change_backlogs(&self, changes: &BTreeMap<DestinationId, BacklogChange>, now: Time) -> Result<()>;
    /// The rest are for the holder of the destinations' locks.
    fn save_schedules(&self, schedules: Vec<SavedSchedule>) -> Result<()>;
    /// Moves the ends of its leases and the times of its retries earlier.
    fn move_waits_back(&self, destination: DestinationId, by: Duration) -> Result<()>;
    /// Makes the first `limit` retries of deliveries after this one due by `now`, and gives those deliveries.
    fn make_retries_due(
        &self,
        destination: DestinationId,
        after: DeliveryId,
        limit: usize,
        now: Time,
    ) -> Result<Vec<DeliveryId>>;
}
