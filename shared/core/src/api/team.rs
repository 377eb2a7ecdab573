//! Tokens, the audit log and erasure, as the API shows them.

use hookshelf_base::Time;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::FieldChange;
use crate::model::{AuditId, EndpointId, Role, Token, TokenId};

/// Who made a request.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Identity {
    /// `null` for `HOOKSHELF_ADMIN_TOKEN`, after single sign-on, and on a server with no token.
    pub token_id: Option<TokenId>,
    pub name: String,
    pub role: Role,
    /// `null` stands for all.
    pub endpoints: Option<Vec<EndpointId>>,
    /// What the role allows, such as `read`, `resend` and `administer`.
    #[serde(default)]
    pub actions: Vec<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct TokenList {
    pub tokens: Vec<Token>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct CreatedToken {
    #[serde(flatten)]
    pub details: Token,
    /// It is shown this once.
    pub token: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct AuditEntry {
    pub id: AuditId,
    pub at: Time,
    /// The token's name, or the person's.
    pub actor: String,
    /// Such as `endpoint.update`, `token.revoke` or `deliveries.erase`.
    pub action: String,
    /// The id of the endpoint, destination, token or delivery. `all` for an erasure on all endpoints.
    pub target: String,
    /// Its name at the time. For a delivery, its endpoint's.
    pub target_name: Option<String>,
    pub endpoint_id: Option<EndpointId>,
    /// The fields that changed. For an action on deliveries, its options and its counts, with `from` null.
    pub changes: Vec<FieldChange>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct AuditPage {
    pub entries: Vec<AuditEntry>,
    /// Pass it as `before` to go on; `null` at the end.
    pub next_before: Option<AuditId>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Erased {
    pub matched: u64,
    /// The matches with their replays and duplicates. It is 0 in a dry run.
    pub erased: u64,
    /// Bodies that could not be read to their end, such as damaged gzip, and that did not match so far.
    pub unsearched: u64,
    /// Spools that may still hold requests, since their receivers are stopped, cut off or not done draining.
    #[serde(default)]
    pub unsearched_spools: u64,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct ErasureProgress {
    pub stage: ErasureStage,
    #[serde(flatten)]
    pub counts: Erased,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum ErasureStage {
    #[default]
    Searching,
    Erasing,
    /// Overwriting the unused parts of SQLite's file.
    Wiping,
    Done,
}
