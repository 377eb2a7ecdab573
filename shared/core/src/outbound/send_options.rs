//! The options that act in the HTTP client, on their way from a destination to a forwarder or a listener.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::{Auth, DestinationSettings, Tls};

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct SendOptions {
    /// A listener has its own.
    #[serde(skip)]
    pub tls: Option<Tls>,
    #[serde(skip)]
    pub auth: Option<Auth>,
    /// The destination's `host` setting. `retryOn` and `titleCaseHeaders` are the destination's too.
    pub host: Option<String>,
    pub retry_on: Vec<u16>,
    pub title_case_headers: bool,
    /// The delivery's sender wants the whole response. A listener reports it as `wholeResponseBase64`.
    pub is_awaited: bool,
}

impl SendOptions {
    pub(super) fn of(settings: &DestinationSettings) -> Self {
        Self {
            tls: settings.tls.clone(),
            auth: settings.auth.clone(),
            host: settings.host.clone(),
            retry_on: settings.retry_on.clone(),
            title_case_headers: settings.title_case_headers,
            is_awaited: settings.responds_within_ms.is_some(),
        }
    }
}
