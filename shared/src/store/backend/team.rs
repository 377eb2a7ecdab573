//! Named tokens, and the audit log.

use crate::model::{AuditId, EndpointId, Time, TokenId};
use crate::store::Result;

/// What a token is looked up by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TokenKey {
    Id(TokenId),
    /// The SHA-256 of its secret.
    Hash([u8; 32]),
}

pub struct StoredToken {
    pub last_used_at: Option<Time>,
    pub details: String,
}

pub struct StoredEntry {
    pub id: AuditId,
    pub endpoint: Option<EndpointId>,
    pub entry: String,
}

pub trait TeamRows {
    /// With no key, all of them.
    fn tokens(&self, key: Option<TokenKey>) -> Result<Vec<StoredToken>>;
    fn insert_token(&self, id: TokenId, hash: &[u8], details: &str) -> Result<()>;
    fn touch_token(&self, id: TokenId, used_at: Time) -> Result<()>;
    fn remove_token(&self, id: TokenId) -> Result<()>;

    /// Newest first.
    fn audit_entries(
        &self,
        endpoint: Option<EndpointId>,
        before: AuditId,
        limit: usize,
    ) -> Result<Vec<String>>;
    fn last_audit_id(&self) -> Result<Option<AuditId>>;
    /// Each replaces any entry with its id.
    fn write_audit_entries(&self, entries: &[StoredEntry]) -> Result<()>;
    fn remove_audit_entries_before(&self, id: AuditId, limit: usize) -> Result<()>;
}
