//! Alerts: problems that exist now and need someone's attention.

use hookshelf_base::Time;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{DestinationId, EndpointId};

/// The most urgent comes first.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display,
    strum::VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum AlertKind {
    CannotStore,
    Certificate,
    NoForwarder,
    Down,
    Missed,
    Blocked,
    Failing,
    Refused,
    CatchUpFailed,
    DiskLow,
    Backlog,
    Expiring,
    Silent,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Alert {
    pub kind: AlertKind,
    /// The endpoint's `alias`, if it has one.
    pub endpoint_id: Option<EndpointId>,
    pub destination_id: Option<DestinationId>,
    pub since: Time,
    /// How many deliveries or requests it is about.
    pub count: i64,
    /// What happened, and what to do.
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum AlertState {
    Firing,
    Resolved,
}

/// The news that an alert has started or ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AlertMessage {
    pub alert: Alert,
    pub state: AlertState,
    /// The same at its start and its end. It sets the alert apart from a like one of another hookshelf or receiver.
    #[serde(default)]
    pub incident: String,
}

impl AlertKind {
    pub const ALL: &[Self] = <Self as strum::VariantArray>::VARIANTS;
}
