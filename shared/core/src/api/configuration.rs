//! Endpoints and destinations as the API shows them: with no secret.

use hookshelf_base::{Signing, Time};
use serde::de::{self, DeserializeOwned};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value, json};
use utoipa::ToSchema;

use super::CatchUpView;
use crate::model::{
    Concurrency, Counts, DestinationId, DestinationKind, DestinationSettings, DestinationState,
    DestinationUrl, EndpointHealth, EndpointId, EndpointSettings, Owner, RespondFrom,
};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Endpoint)]
pub struct EndpointView {
    pub id: EndpointId,
    /// Set while its id is all that guards it. Metrics, alerts and a `monitor` get this in place of the id. The API
    /// takes it as the id, and `/in/` does not.
    pub alias: Option<EndpointId>,
    /// The URL to give the provider.
    pub url: String,
    #[serde(flatten, deserialize_with = "known_settings")]
    pub settings: EndpointSettings,
    pub has_secret: bool,
    /// Whether `signing: refresh` is possible under its provider and its secret.
    pub can_resign: bool,
    pub has_previous_secret: bool,
    pub has_verify_token: bool,
    /// Whether a secret from `connect` or a handshake can still be shown, once.
    #[serde(default)]
    pub can_reveal_secret: bool,
    pub signing: Signing,
    pub has_signing_secret: bool,
    pub hold_when_down: bool,
    #[schema(inline)]
    pub forward_url: Option<DestinationUrl>,
    pub destinations: Vec<DestinationView>,
    pub counts: Counts,
    #[serde(default)]
    pub health: EndpointHealth,
    pub created_at: Time,
    pub respond_from: Option<RespondFrom>,
    /// `null` unless it has `providerApi`, and its provider says what it has sent.
    pub catch_up: Option<CatchUpView>,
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
    #[serde(flatten, deserialize_with = "known_settings")]
    pub settings: DestinationSettings,
    pub has_signing_secret: bool,
    #[serde(default)]
    pub has_previous_signing_secret: bool,
    /// What `autoReplay` comes to.
    #[serde(default)]
    pub replays_by_itself: bool,
    pub state: DestinationState,
    /// Set while it is down.
    pub next_probe_at: Option<Time>,
    /// How many forwards wait or are in an attempt.
    pub pending: i64,
    /// How many attempts it may have at once, and why; `null` for a pull destination.
    pub concurrency: Option<Concurrency>,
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

/// A newer server may have options that this release lacks.
fn known_settings<'de, D: Deserializer<'de>, T: Default + Serialize + DeserializeOwned>(
    deserializer: D,
) -> Result<T, D::Error> {
    let (mut fields, known) = (Map::deserialize(deserializer)?, json!(T::default()));
    fields.retain(|name, _| known.get(name).is_some());
    T::deserialize(Value::Object(fields)).map_err(de::Error::custom)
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
#[serde(rename_all = "camelCase")]
pub struct Applied {
    pub changes: Vec<Difference>,
    pub warnings: Vec<String>,
    /// Without `dryRun`, it would have been refused.
    #[serde(default)]
    pub needs_force: bool,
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
