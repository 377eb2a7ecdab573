//! Named tokens, and the audit log.

use hookshelf_base::Time;
use hookshelf_core::model::{AuditId, EndpointId, TokenId};

use crate::Result;
use crate::backend::Rows;
use crate::sql::{Change, Dialects, Table, Value, values};

/// What a token is looked up by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TokenKey {
    Id(TokenId),
    /// The SHA-256 of its secret.
    Hash([u8; 32]),
}

pub(crate) struct StoredToken {
    pub last_used_at: Option<Time>,
    pub details: String,
}

pub(crate) struct StoredEntry {
    pub id: AuditId,
    pub endpoint: Option<EndpointId>,
    pub entry: String,
}

impl dyn Rows + '_ {
    /// With no key, all of them.
    pub(crate) fn tokens(&self, key: Option<TokenKey>) -> Result<Vec<StoredToken>> {
        let (sql, key): (&str, Value<'_>) = match &key {
            None => ("SELECT last_used_at, details FROM token", Value::Null),
            Some(TokenKey::Id(id)) => {
                ("SELECT last_used_at, details FROM token WHERE id = :key", (*id).into())
            }
            Some(TokenKey::Hash(hash)) => {
                ("SELECT last_used_at, details FROM token WHERE hash = :key", hash[..].into())
            }
        };
        self.all(Table::Token, sql, values![key], |row| {
            Ok(StoredToken { last_used_at: row.get("last_used_at")?, details: row.get("details")? })
        })
    }

    pub(crate) fn insert_token(&self, id: TokenId, hash: &[u8], details: &str) -> Result<()> {
        self.change(Table::Token, Change::Insert, [values![id, hash, details]])
    }

    pub(crate) fn touch_token(&self, id: TokenId, used_at: Time) -> Result<()> {
        self.execute(
            Table::Token,
            "UPDATE token SET last_used_at = :used_at WHERE id = :id",
            values![id, used_at],
        )
    }

    pub(crate) fn remove_token(&self, id: TokenId) -> Result<()> {
        self.execute(Table::Token, "DELETE FROM token WHERE id = :id", values![id])
    }

    /// Newest first.
    pub(crate) fn audit_entries(
        &self,
        endpoint: Option<EndpointId>,
        before: AuditId,
        limit: usize,
    ) -> Result<Vec<String>> {
        let sql = match endpoint {
            None => "SELECT entry FROM audit WHERE id < :before ORDER BY id DESC LIMIT :limit".into(),
            Some(_) => Dialects {
                sqlite: "SELECT entry FROM audit WHERE id < :before AND endpoint = :endpoint ORDER BY id DESC LIMIT :limit",
                postgres: "SELECT entry FROM audit WHERE id + 0 < :before AND endpoint = :endpoint ORDER BY id + 0 DESC LIMIT :limit",
            },
        };
        self.column(Table::Audit, sql, values![endpoint, before, limit])
    }

    pub(crate) fn last_audit_id(&self) -> Result<Option<AuditId>> {
        self.value(Table::Audit, "SELECT id FROM audit ORDER BY id DESC LIMIT 1", [])
    }

    /// Each replaces any entry with its id.
    pub(crate) fn write_audit_entries(&self, entries: &[StoredEntry]) -> Result<()> {
        let rows = entries.iter().map(|it| values![id: it.id, endpoint: it.endpoint, entry: &it.entry]);
        self.change(Table::Audit, Change::InsertOrReplace, rows)
    }

    pub(crate) fn remove_audit_entries_before(&self, id: AuditId, limit: usize) -> Result<()> {
        let sql =
            "DELETE FROM audit WHERE id IN (SELECT id FROM audit WHERE id < :id ORDER BY id LIMIT :limit)";
        self.execute(Table::Audit, sql, values![id, limit])
    }
}
