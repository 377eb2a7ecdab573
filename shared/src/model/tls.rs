//! How a destination's HTTPS connections are set up.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{MASK, Secret};

/// Certificates and the key are PEM text, of up to 64 KiB each.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Tls {
    /// Trusted for this destination alone, beside the system's authorities. It may be the app's own certificate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ca: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_certificate: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "Secret::store")]
    #[schema(value_type = Option<String>, format = Password)]
    pub client_key: Option<Secret>,
    /// Accept any certificate. Whoever is on the way can then read and respond to the deliveries.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub insecure: bool,
}

impl Tls {
    /// The only form that may go in a reply.
    pub fn masked(self) -> Self {
        Self { client_key: self.client_key.map(|_| Secret::new(MASK)), ..self }
    }
}
