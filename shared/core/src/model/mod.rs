//! Endpoints, destinations, deliveries, and what belongs to them.

mod activity;
mod alert;
mod alert_target;
mod attachment;
mod attempt;
mod auth;
mod clue;
mod concurrency;
mod delivery;
mod destination;
mod destination_url;
mod endpoint;
mod failure;
mod filter;
mod histogram;
mod ids;
mod ordering;
mod payload;
mod provider_api;
mod response;
mod retry;
mod route;
mod selectors;
mod senders;
mod split;
mod stats;
mod target;
mod tls;
mod token;
mod traffic;
mod verification;

pub use activity::Activity;
pub use alert::{Alert, AlertKind, AlertMessage, AlertState};
pub use alert_target::{AlertPost, AlertTarget};
pub use attachment::{AppResponse, Attachments, SentRequest};
pub use attempt::{AttemptReport, Lease, LeaseOutcome, SettledForward, Verdict};
pub use auth::{Auth, Aws, OAuth2};
pub use clue::{Clue, ClueKind};
pub use concurrency::{Concurrency, ForwarderLimits, LimitReason};
pub use delivery::{Attempt, Delivery, Details, Forward, Page, StoredEventType, Summary};
pub use destination::{
    DEFAULT_DESTINATION, Destination, DestinationKind, DestinationSettings, DestinationState,
};
pub use destination_url::DestinationUrl;
pub(crate) use destination_url::has_dot_segment;
pub use endpoint::{BodyLimit, Counts, Dedupe, Endpoint, EndpointHealth, EndpointSettings};
pub use failure::{Failure, FailureKey};
pub(crate) use filter::glob;
pub use filter::{DeliveryFilter, Filters, is_same_number};
pub use histogram::Histogram;
pub use ids::{AuditId, DeliveryId, DestinationId, EndpointId, EndpointKey, ForwardKey, TokenId};
pub use ordering::{Blocked, Debounce, Ordered, OrderedBy};
pub(crate) use payload::EDITED_HEADER;
pub use payload::{LARGEST_BODY, Payload, SAMPLE_HEADER};
pub use provider_api::{ApiProfile, ProviderApi};
pub use response::{CustomResponse, RespondFrom};
pub use retry::RetryPolicy;
pub use route::Route;
pub use selectors::{LabelReader, Labels, Previewed, Selectors};
pub(crate) use senders::normalized_origins;
pub use senders::{AllowedAddresses, parse_network};
pub use split::{Item, Split, Whole};
pub use stats::{AttemptBucket, AttemptStats, DestinationStats, Stats, StatsRange};
pub use target::Target;
pub use tls::Tls;
pub use token::{Owner, Role, Token};
pub use traffic::TrafficMinute;

/// Whether a character is unsafe to print: a control character, or a bidirectional mark that reorders text.
pub fn drives_terminal(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}
