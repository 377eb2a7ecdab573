//! The row operations, written once for both databases. They take sets of rows, and decide nothing.

pub use catch_up::MissingEvent;
pub use spools::SpoolReport;

/// The values that name an attempt, and any others.
macro_rules! attempt_values {
    ($lease:expr $(, $($more:tt)+)?) => {
        values![delivery_id: $lease.delivery, destination_id: $lease.destination, number: $lease.attempt $(, $($more)+)?]
    };
}

mod attachments;
mod attempts;
mod catch_up;
mod counts;
mod deliveries;
mod events;
mod failures;
mod feed;
mod listing;
mod places;
mod queue;
mod routes;
mod service;
mod spools;
mod stats;
mod team;

pub(crate) use attachments::{Attachment, AttachmentKind};
pub(crate) use attempts::{AttemptChange, AttemptRow, LastAttempt};
pub(crate) use counts::{CountChanges, Tally, Total};
pub(crate) use deliveries::{
    DeliveryChanges, LARGEST_COPIED_BODY, NewDelivery, Relation, RequestInfo, StoredRequest,
    in_batches_of_bytes,
};
pub(crate) use events::{EventKey, EventRole, RememberedEvent, pack_ids, unpack_ids};
pub(crate) use failures::{FailureGroup, Miss, ReplayableGroup};
pub(crate) use feed::{NOTICES_KEPT, Notice, NoticeKind, Notices};
pub(crate) use listing::{Order, STATUSES, Walk};
#[cfg(test)]
pub(crate) use queue::DUE_DESTINATIONS;
pub(crate) use queue::{BacklogChange, DueDestination, SavedSchedule};
pub(crate) use routes::{EndpointSet, NewDestination, StoredDestination, StoredEndpoint};
pub(crate) use service::Note;
pub(crate) use stats::{Measure, Refusals, Stat};
pub use team::TokenKey;
pub(crate) use team::{StoredEntry, StoredToken};
