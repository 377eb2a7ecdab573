//! A destination: an app that an endpoint's deliveries go to.

use serde::{Deserialize, Serialize};

use super::{DestinationId, DestinationUrl, EndpointKey};

/// The name of the destination that `forwardUrl` stands for.
pub const DEFAULT_DESTINATION: &str = "default";

#[derive(Clone, Debug)]
pub struct Destination {
    pub id: DestinationId,
    pub endpoint: EndpointKey,
    /// `None` for the URL of a one-off replay, which gets nothing else and is not listed.
    pub name: Option<String>,
    pub deleted: bool,
    /// How many of its forwards are pending.
    pub pending: i64,
    pub settings: DestinationSettings,
}

/// Serializes as the store's format, secrets included: never put it in a reply.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DestinationSettings {
    #[serde(serialize_with = "DestinationUrl::store")]
    pub url: DestinationUrl,
}

impl DestinationSettings {
    pub fn new(url: DestinationUrl) -> Self {
        Self { url }
    }
}

impl Destination {
    pub fn is_default(&self) -> bool {
        self.name.as_deref() == Some(DEFAULT_DESTINATION)
    }
}
