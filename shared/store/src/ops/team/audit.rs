//! The audit log. An entry is written in the transaction that does what it tells of.

use std::time::Duration;

use hookshelf_base::Time;
use hookshelf_core::api::{AuditEntry, AuditPage};
use hookshelf_core::model::{AuditId, EndpointId};

use crate::ops::to_json;
use crate::tables::StoredEntry;
use crate::{Reader, Result, StoreError, Txn};

const KEPT_FOR: Duration = Duration::from_secs(400 * 24 * 60 * 60);
const REMOVED_AT_ONCE: usize = 500;

impl Reader<'_> {
    /// Newest first.
    pub fn audit_log(
        &self,
        endpoint: Option<EndpointId>,
        before: Option<AuditId>,
        limit: usize,
    ) -> Result<AuditPage> {
        let stored = self.rows.audit_entries(endpoint, before.unwrap_or(AuditId(i64::MAX)), limit + 1)?;
        let parse = |json: &String| serde_json::from_str(json).map_err(|_| StoreError::Damaged);
        let entries: Vec<AuditEntry> = stored.iter().take(limit).map(parse).collect::<Result<_>>()?;
        let next_before = entries.last().map(|last| last.id).filter(|_| stored.len() > limit);
        Ok(AuditPage { entries, next_before })
    }

    pub(crate) fn has_old_audit_entries(&self, now: Time) -> Result<bool> {
        Ok(!self.rows.audit_entries(None, AuditId::first_at(now - KEPT_FOR), 1)?.is_empty())
    }
}

impl Txn<'_> {
    /// Gives each new entry its id and time. One that has an id replaces its earlier self, which is how a job of many
    /// transactions keeps its counts true.
    pub fn audit(&self, entries: &mut [AuditEntry]) -> Result<()> {
        if entries.is_empty() {
            return Ok(());
        }
        self.rows.lock_arrivals()?;
        let mut last = self.rows.last_audit_id()?.unwrap_or_default();
        for entry in entries.iter_mut().filter(|entry| entry.id == AuditId::default()) {
            last = AuditId(last.0 + 1).max(AuditId::first_at(self.now));
            (entry.id, entry.at) = (last, self.now);
        }
        let stored =
            |it: &AuditEntry| Ok(StoredEntry { id: it.id, endpoint: it.endpoint_id, entry: to_json(it)? });
        self.rows.write_audit_entries(&entries.iter().map(stored).collect::<Result<Vec<_>>>()?)
    }

    pub(crate) fn forget_old_audit_entries(&mut self) -> Result<()> {
        self.rows.remove_audit_entries_before(AuditId::first_at(self.now - KEPT_FOR), REMOVED_AT_ONCE)
    }
}
