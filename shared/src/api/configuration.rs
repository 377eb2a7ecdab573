//! Endpoints and destinations as the API shows them: with no secret.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::model::{
    Counts, Dedupe, DeliveryFilter, DestinationId, DestinationKind, DestinationState, EndpointId,
    FixedResponse, Owner, RespondFrom, RetryPolicy, Signing, Time, Tls,
};
use crate::signature::SchemeSettings;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Endpoint)]
pub struct EndpointView {
    pub id: EndpointId,
    /// Set while its id is all that guards it. Metrics, alerts and a `monitor` get this in place of the id. The API
    /// takes it as the id, and `/in/` does not.
    pub alias: Option<EndpointId>,
    pub name: String,
    /// The URL to give the provider.
    pub url: String,
    pub provider: Option<String>,
    pub has_secret: bool,
    /// Whether `signing: refresh` is possible under its provider and its secret.
    pub can_resign: bool,
    pub has_previous_secret: bool,
    pub has_verify_token: bool,
    /// A secret in it shows as `***`.
    pub scheme: Option<SchemeSettings>,
    #[serde(default)]
    pub awaiting_secret: bool,
    /// Whether a secret that a handshake brought can still be shown, once.
    #[serde(default)]
    pub can_reveal_secret: bool,
    #[serde(default)]
    pub allowed_addresses: Vec<String>,
    #[serde(default)]
    pub allowed_origins: Vec<String>,
    pub response: Option<FixedResponse>,
    pub signing: Signing,
    pub has_signing_secret: bool,
    pub hold_when_down: bool,
    pub forward_url: Option<String>,
    pub destinations: Vec<DestinationView>,
    pub counts: Counts,
    pub created_at: Time,
    pub retry: RetryPolicy,
    /// `null` follows `HOOKSHELF_MAX_BODY_BYTES`, or else the provider.
    pub max_body_bytes: Option<usize>,
    /// `null` follows the provider.
    pub tolerance_seconds: Option<u32>,
    pub dedupe: Dedupe,
    pub expect_every_seconds: Option<u32>,
    /// `null` follows `HOOKSHELF_RETENTION_SECONDS`.
    pub retention_seconds: Option<u32>,
    pub respond_from: Option<RespondFrom>,
    /// Likely mistakes in these settings.
    pub warnings: Vec<String>,
    /// Set if this release cannot read its stored settings, or a destination's; it says why. Its senders then get
    /// 503, and what could not be read shows as unset.
    pub set_aside: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Destination)]
pub struct DestinationView {
    pub id: DestinationId,
    pub endpoint_id: EndpointId,
    pub name: String,
    pub kind: DestinationKind,
    pub url: Option<String>,
    pub filter: Option<DeliveryFilter>,
    /// Each value shows as `***`.
    pub headers: BTreeMap<String, String>,
    /// `null` follows the endpoint.
    pub retry: Option<RetryPolicy>,
    pub signing: Signing,
    pub has_signing_secret: bool,
    pub paused: bool,
    pub max_concurrency: Option<usize>,
    #[schema(value_type = Option<f64>)]
    pub max_per_second: Option<serde_json::Number>,
    pub ordered: bool,
    /// `null` is on, unless the destination is `ordered` or has a `retry` policy other than the default.
    pub auto_replay: Option<bool>,
    /// What `autoReplay` comes to.
    #[serde(default)]
    pub replays_by_itself: bool,
    pub hold_when_down: bool,
    /// Its `clientKey` shows as `***`.
    pub tls: Option<Tls>,
    pub host: Option<String>,
    /// `null` follows `HOOKSHELF_FORWARD_TIMEOUT_MS`.
    pub timeout_ms: Option<u32>,
    #[serde(default)]
    pub retry_on: Vec<u16>,
    #[serde(default)]
    pub title_case_headers: bool,
    pub transform: Option<String>,
    pub state: DestinationState,
    /// Set while it is down.
    pub next_probe_at: Option<Time>,
    /// How many forwards wait or are in an attempt.
    pub pending: i64,
    pub recent: RecentAttempts,
    /// Its latest attempt's error; `null` if that was accepted.
    pub last_error: Option<String>,
    /// For a pull destination: when a listener was last there, if one ever was.
    pub last_seen_at: Option<Time>,
    /// For a pull destination: whether a listener is there now.
    pub online: Option<bool>,
    /// For a pull destination that a listener's token created: that token, even if it has been revoked.
    pub owner: Option<Owner>,
    /// Set if this release cannot read its stored settings; it says why.
    pub set_aside: Option<String>,
}

/// The last 50 attempts, or all if there were fewer.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct RecentAttempts {
    pub attempts: u32,
    pub delivered: u32,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct EndpointList {
    pub endpoints: Vec<EndpointView>,
    /// Given only with `limit` or `after`. Pass it as `after` to go on; `null` at the end.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<EndpointId>)]
    pub next_after: Option<Option<EndpointId>>,
}

#[derive(Default, Serialize, Deserialize, ToSchema)]
pub struct Applied {
    pub changes: Vec<Difference>,
    pub warnings: Vec<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Difference {
    /// `create`, `update` or `delete`.
    #[schema(value_type = String)]
    pub action: Action,
    /// The endpoint's name.
    pub endpoint: String,
    /// The destination's name; `null` for a change of the endpoint itself.
    pub destination: Option<String>,
    pub fields: Vec<FieldChange>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Action {
    Create,
    Update,
    Delete,
}

/// A secret that changes has `***` on both sides.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct FieldChange {
    pub name: String,
    #[schema(value_type = Value)]
    pub from: Value,
    #[schema(value_type = Value)]
    pub to: Value,
}
