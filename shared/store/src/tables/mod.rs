//! The row operations, written once for both databases. They take sets of rows, and decide nothing.

/// The values that name an attempt, and any others.
macro_rules! attempt_values {
    ($lease:expr $(, $($more:tt)+)?) => {
        values![delivery_id: $lease.delivery, destination_id: $lease.destination, number: $lease.attempt $(, $($more)+)?]
    };
}

mod attachments;
mod attempts;
mod counts;
mod deliveries;
mod events;
mod failures;
mod feed;
mod listing;
mod queue;
mod routes;
mod service;
mod stats;
mod team;

pub use attachments::{Attachment, AttachmentKind};
pub use attempts::{AttemptChange, AttemptRow, LastAttempt};
pub use counts::{CountChanges, Tally, Total};
pub use deliveries::{
    DeliveryChanges, LARGEST_COPIED_BODY, NewDelivery, Relation, RequestInfo, StoredRequest,
};
pub use events::{EventKey, EventRole, RememberedEvent, pack_ids, unpack_ids};
pub use failures::{FailureGroup, Miss, ReplayableGroup};
pub use feed::{NOTICES_KEPT, Notice, NoticeKind, Notices};
pub use listing::{Order, STATUSES, Walk};
pub use queue::{BacklogChange, SavedSchedule, Turn};
pub use routes::{EndpointSet, NewDestination, StoredDestination, StoredEndpoint};
pub use service::Note;
pub use stats::{Measure, Refusals, Stat};
pub use team::{StoredEntry, StoredToken, TokenKey};

#[cfg(test)]
pub use queue::TURNS;
