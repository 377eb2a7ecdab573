//! The API's responses that are not domain types already. The receiver writes them, and the client commands read them.

mod configuration;
mod providers;
mod team;

pub use configuration::{
    Action, Applied, DestinationView, Difference, EndpointList, EndpointView, FieldChange, RecentAttempts,
};
use hookshelf_base::{Status, Time};
pub use providers::{ApiView, CatchUpView, CaughtUp, Connected, ProviderList, ProviderView, SettingView};
use serde::{Deserialize, Serialize};
pub use team::{
    AuditEntry, AuditPage, CreatedToken, Erased, ErasureProgress, ErasureStage, Identity, TokenList,
};
use utoipa::ToSchema;

use crate::model::{Alert, Blocked, Clue, Failure, SentRequest, StoredEventType};
use crate::pull::Pulled;

/// The response header that says how many deliveries a bulk `DELETE` removed.
pub const DELETED_HEADER: &str = "x-hookshelf-deleted";

#[derive(Serialize, Deserialize, ToSchema)]
pub struct FailureList {
    pub failures: Vec<Failure>,
    /// Up to 200, those with the most waiting first.
    pub blocked: Vec<Blocked>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct ClueList {
    /// Up to 5, best first.
    pub clues: Vec<Clue>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct EventTypeList {
    /// Up to 1,000, the most frequent first.
    pub event_types: Vec<StoredEventType>,
}

/// The certificate with which a receiver serves HTTPS.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct CertificateStatus {
    /// `null` while there is none.
    pub expires_at: Option<Time>,
    /// Why there is none, or no newer one.
    pub error: Option<String>,
    pub next_try_at: Option<Time>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct AlertList {
    pub alerts: Vec<Alert>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct AlertTest {
    /// `null` if the chat did not respond.
    pub status_code: Option<u16>,
    /// `null` if it took the message.
    pub error: Option<String>,
}

#[derive(Default, Serialize, Deserialize, ToSchema)]
pub struct Matched {
    pub matched: u64,
    /// Bodies that a search could not read to their end, such as damaged gzip, and that did not match so far.
    pub unsearched: u64,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Claimed {
    pub claim: Option<Pulled>,
}

#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Settlement {
    /// The forward's status, or `null` if the lease was taken over or the delivery is gone.
    pub status: Option<Status>,
    pub next_attempt_at: Option<Time>,
}

/// What a transform would make of a delivery. After an error, the request is as it arrived.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Preview {
    #[serde(flatten)]
    pub request: SentRequest,
    /// Why the script failed, with the line at fault if that is known.
    pub error: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct RevealedSecret {
    pub secret: String,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Cancelled {
    /// Deliveries that were waiting for a destination, or in an attempt.
    pub matched: u64,
    /// None in a dry run.
    pub cancelled: u64,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Dismissed {
    /// Deliveries that were refused, or dead letters at a destination.
    pub matched: u64,
    /// None in a dry run.
    pub dismissed: u64,
}
