//! Domain types. Nothing here reads a clock, a socket or the database, except [`Time::now`] and
//! [`EndpointId::random`].

mod delivery;
mod destination;
mod destination_url;
mod endpoint;
mod filter;
mod headers;
mod histogram;
mod ids;
mod invalid;
mod payload;
mod progress;
mod response;
mod retry;
mod secret;
mod status;
mod time;
mod traffic;

pub use delivery::{Attempt, Delivery, Details, Forward, Page, Summary};
pub use destination::{
    DEFAULT_DESTINATION, Destination, DestinationKind, DestinationSettings, DestinationState, Shorthand,
};
pub use destination_url::DestinationUrl;
pub use endpoint::{Counts, Dedupe, Endpoint, EndpointSettings};
pub use filter::DeliveryFilter;
pub use headers::{HeaderPairs, Headers, header_text};
pub use histogram::Histogram;
pub use ids::{DeliveryId, DestinationId, EndpointId, EndpointKey};
pub use invalid::{Invalid, check_header_name, check_header_value, check_range};
pub use payload::{Payload, Target};
pub use progress::Progress;
pub use response::CustomResponse;
pub use retry::RetryPolicy;
pub use secret::{MASK, Secret};
pub use status::{Reason, Signing, Status, Verification};
pub use time::Time;
pub use traffic::TrafficMinute;

/// Controls, and the marks that reorder text.
pub fn drives_terminal(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Serializes a type as its `Display` text and deserializes it with `FromStr`.
macro_rules! serde_as_text {
    ($type:ty) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                <String as serde::Deserialize>::deserialize(deserializer)?
                    .parse()
                    .map_err(serde::de::Error::custom)
            }
        }
    };
}
use serde_as_text;
