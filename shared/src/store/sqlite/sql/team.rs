//! Named tokens, and the audit log.

use rusqlite::Row;

use super::{Sql, first_column};
use crate::model::{AuditId, EndpointId, Time, TokenId};
use crate::store::Result;
use crate::store::backend::{StoredEntry, StoredToken, TeamRows, TokenKey};

fn token(row: &Row<'_>) -> rusqlite::Result<StoredToken> {
    Ok(StoredToken { last_used_at: row.get(0)?, details: row.get(1)? })
}

impl TeamRows for Sql<'_> {
    fn tokens(&self, key: Option<TokenKey>) -> Result<Vec<StoredToken>> {
        match key {
            None => self.all("SELECT last_used_at, details FROM token", [], token),
            Some(TokenKey::Id(id)) => {
                self.all("SELECT last_used_at, details FROM token WHERE id = ?", [id], token)
            }
            Some(TokenKey::Hash(hash)) => {
                self.all("SELECT last_used_at, details FROM token WHERE hash = ?", [hash], token)
            }
        }
    }

    fn insert_token(&self, id: TokenId, hash: &[u8], details: &str) -> Result<()> {
        self.run("INSERT INTO token VALUES (?, ?, NULL, ?)", (id, hash, details)).map(drop)
    }

    fn touch_token(&self, id: TokenId, used_at: Time) -> Result<()> {
        self.run("UPDATE token SET last_used_at = ? WHERE id = ?", (used_at, id)).map(drop)
    }

    fn remove_token(&self, id: TokenId) -> Result<()> {
        self.run("DELETE FROM token WHERE id = ?", [id]).map(drop)
    }

    fn audit_entries(
        &self,
        endpoint: Option<EndpointId>,
        before: AuditId,
        limit: usize,
    ) -> Result<Vec<String>> {
        let of_all = "SELECT entry FROM audit WHERE id < ? ORDER BY id DESC";
        let of_one = "SELECT entry FROM audit WHERE id < ? AND endpoint = ? ORDER BY id DESC";
        match endpoint {
            None => self.prepare(of_all)?.first(limit, [before], first_column),
            Some(endpoint) => self.prepare(of_one)?.first(limit, (before, endpoint), first_column),
        }
    }

    fn last_audit_id(&self) -> Result<Option<AuditId>> {
        self.value("SELECT max(id) FROM audit", [])
    }

    fn write_audit_entries(&self, entries: &[StoredEntry]) -> Result<()> {
        let sql = "INSERT OR REPLACE INTO audit VALUES (?, ?, ?)";
        self.each(sql, entries, |insert, it| insert.run((it.id, it.endpoint, &it.entry))).map(drop)
    }

    fn remove_audit_entries_before(&self, id: AuditId, limit: usize) -> Result<()> {
        let sql = "DELETE FROM audit WHERE id IN (SELECT id FROM audit WHERE id < ? ORDER BY id LIMIT ?)";
        self.run(sql, (id, limit as i64)).map(drop)
    }
}
