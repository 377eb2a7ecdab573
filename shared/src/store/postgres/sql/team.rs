//! Named tokens, and the audit log.

use super::Sql;
use super::values::{Columns, column, first_column, limit};
use crate::model::{AuditId, EndpointId, Time, TokenId};
use crate::store::Result;
use crate::store::backend::{StoredEntry, StoredToken, TeamRows, TokenKey};

fn token(row: &mut Columns<'_>) -> Result<StoredToken> {
    Ok(StoredToken { last_used_at: row.get()?, details: row.get()? })
}

impl TeamRows for Sql<'_> {
    fn tokens(&self, key: Option<TokenKey>) -> Result<Vec<StoredToken>> {
        match key {
            None => self.all("SELECT last_used_at, details FROM token", &[], token),
            Some(TokenKey::Id(id)) => {
                self.all("SELECT last_used_at, details FROM token WHERE id = $1", &[&id], token)
            }
            Some(TokenKey::Hash(hash)) => {
                self.all("SELECT last_used_at, details FROM token WHERE hash = $1", &[&&hash[..]], token)
            }
        }
    }

    fn insert_token(&self, id: TokenId, hash: &[u8], details: &str) -> Result<()> {
        self.execute("INSERT INTO token VALUES ($1, $2, NULL, $3)", &[&id, &hash, &details])
    }

    fn touch_token(&self, id: TokenId, used_at: Time) -> Result<()> {
        self.execute("UPDATE token SET last_used_at = $1 WHERE id = $2", &[&used_at, &id])
    }

    fn remove_token(&self, id: TokenId) -> Result<()> {
        self.execute("DELETE FROM token WHERE id = $1", &[&id])
    }

    fn audit_entries(
        &self,
        endpoint: Option<EndpointId>,
        before: AuditId,
        count: usize,
    ) -> Result<Vec<String>> {
        let of_all = "SELECT entry FROM audit WHERE id < $1 ORDER BY id DESC LIMIT $2";
        let of_one =
            "SELECT entry FROM audit WHERE id + 0 < $1 AND endpoint = $3 ORDER BY id + 0 DESC LIMIT $2";
        match endpoint {
            None => self.all(of_all, &[&before, &limit(count)], first_column),
            Some(endpoint) => self.all(of_one, &[&before, &limit(count), &endpoint], first_column),
        }
    }

    fn last_audit_id(&self) -> Result<Option<AuditId>> {
        self.value("SELECT id FROM audit ORDER BY id DESC LIMIT 1", &[])
    }

    fn write_audit_entries(&self, entries: &[StoredEntry]) -> Result<()> {
        self.execute(
            "INSERT INTO audit SELECT * FROM unnest($1::bigint[], $2::text[], $3::text[])
             ON CONFLICT (id) DO UPDATE SET entry = excluded.entry",
            &[
                &column(entries, |it| it.id),
                &column(entries, |it| it.endpoint),
                &column(entries, |it| &it.entry),
            ],
        )
    }

    fn remove_audit_entries_before(&self, id: AuditId, count: usize) -> Result<()> {
        let sql = "DELETE FROM audit WHERE id IN (SELECT id FROM audit WHERE id < $1 ORDER BY id LIMIT $2)";
        self.execute(sql, &[&id, &limit(count)])
    }
}
