//! The latest changes, for event streams and waits. An arrival needs no notice, since ids are in order.

use std::collections::BTreeMap;

use crate::model::{DeliveryId, EndpointId, EndpointKey};
use crate::store::Result;

/// A reader that falls further behind than about this many has to reload.
pub const NOTICES_KEPT: usize = 2000;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, strum::IntoStaticStr, strum::EnumString,
)]
#[strum(serialize_all = "snake_case")]
pub enum NoticeKind {
    /// It was created, changed or deleted.
    Endpoint,
    Changed,
    Deleted,
    /// Many deliveries were deleted.
    Cleared,
    /// A request was only counted.
    Dropped,
}

/// What one operation has to tell, with the deliveries concerned.
pub type Notices = BTreeMap<(EndpointKey, NoticeKind), Vec<DeliveryId>>;

pub struct Notice {
    pub endpoint: EndpointId,
    pub kind: NoticeKind,
    pub deliveries: Vec<DeliveryId>,
}

pub trait FeedRows {
    /// The position of the newest notice.
    fn feed_position(&self) -> Result<i64>;
    /// `None` if some of them are no longer kept.
    fn notices_after(&self, position: i64, endpoint: Option<EndpointKey>) -> Result<Option<Vec<Notice>>>;
    /// The first `limit`, oldest first.
    fn arrivals_after(
        &self,
        id: DeliveryId,
        endpoint: Option<EndpointKey>,
        limit: usize,
    ) -> Result<Vec<DeliveryId>>;

    fn publish(&self, notices: &Notices) -> Result<()>;
}
