//! Unresolved deliveries, grouped by their cause.

use std::fmt;
use std::str::FromStr;

use hookshelf_base::Time;
use serde::{Deserialize, Serialize};
use serde_with::{DeserializeFromStr, SerializeDisplay};
use utoipa::ToSchema;

use super::{DeliveryId, DestinationId, EndpointId};

/// Names a failure group. The same cause at the same destination always has the same key.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, ToSchema, SerializeDisplay, DeserializeFromStr,
)]
#[schema(value_type = String, pattern = "^[0-9a-fA-F]{16}$")]
pub struct FailureKey(pub i64);

/// The unresolved deliveries that failed at one destination in the same way.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Failure {
    pub key: FailureKey,
    pub endpoint_id: EndpointId,
    pub destination_id: DestinationId,
    /// The first of `eventTypes`.
    pub event_type: Option<String>,
    /// Those of its newest deliveries, the most frequent first.
    #[serde(default)]
    pub event_types: Vec<String>,
    /// `null` if the app did not respond.
    pub status_code: Option<u16>,
    /// The line of the newest response that says what went wrong, or the connection error.
    pub message: String,
    pub count: i64,
    /// When its oldest delivery was received.
    pub first_at: Time,
    pub last_at: Time,
    /// Its newest delivery.
    pub sample_id: DeliveryId,
    /// The destination has too many groups, and this one holds all further causes with its status code.
    pub mixed: bool,
    /// When `autoReplay` next tries one of them; `null` if they wait for a person.
    pub next_probe_at: Option<Time>,
}

impl fmt::Display for FailureKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

impl FromStr for FailureKey {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let number = u64::from_str_radix(text.trim(), 16).ok().filter(|_| text.trim().len() == 16);
        number
            .map(|number| Self(number as i64))
            .ok_or("expected the key of a failure group: 16 hexadecimal digits")
    }
}
