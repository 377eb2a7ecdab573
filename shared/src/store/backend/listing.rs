//! Going through deliveries in order of id.

use std::ops::Range;
use std::time::Duration;

use crate::model::{DeliveryId, EndpointKey, Status, Time};
use crate::rules::select::Subset;
use crate::store::Result;

/// An id encodes a time, which is normally its delivery's `received_at`. Deliveries whose id is ahead of that by this
/// much or more are in the index `delivery_late`, so that a search by time still finds them.
pub const LATE_ID_MARGIN: Duration = Duration::from_millis(1001);
pub const STATUSES: [Status; 6] =
    [Status::Captured, Status::Duplicate, Status::Pending, Status::Delivered, Status::Failed, Status::Dead];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Order {
    NewestFirst,
    OldestFirst,
}

pub trait Walk {
    /// The next `count` ids. Fewer mean that it is at its end.
    fn take(&mut self, count: usize) -> Result<Vec<DeliveryId>>;
}

pub trait ListingRows {
    /// The deliveries of these subsets, which do not overlap. Without `endpoints`, those of deleted
    /// ones may be among them.
    fn walk<'a>(
        &'a self,
        endpoints: Option<&[EndpointKey]>,
        subsets: &[Subset<'a>],
        ids: Range<DeliveryId>,
        order: Order,
    ) -> Result<Box<dyn Walk + 'a>>;

    /// An id above that of every delivery that arrived before `time`, and not far above.
    fn id_ceiling(&self, time: Time) -> Result<DeliveryId>;
}
