//! The latest changes, for event streams and waits. An arrival needs no notice, since ids are in order.

use std::collections::BTreeMap;

use hookshelf_core::model::{DeliveryId, EndpointId, EndpointKey};

/// A reader that falls further behind than about this many has to reload.
pub(crate) const NOTICES_KEPT: usize = 2000;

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
pub(crate) type Notices = BTreeMap<(EndpointKey, NoticeKind), Vec<DeliveryId>>;

pub(crate) struct Notice {
    pub endpoint: EndpointId,
    pub kind: NoticeKind,
    pub deliveries: Vec<DeliveryId>,
}
