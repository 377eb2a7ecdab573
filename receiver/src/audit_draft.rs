//! Makes the audit log's entries.

use std::fmt::Display;

use hookshelf_base::MASK;
use hookshelf_core::api::{AuditEntry, FieldChange};
use hookshelf_core::model::{DestinationId, Endpoint, Token};
use hookshelf_core::rules::select::Filter;
use hookshelf_store::Txn;
use serde::Serialize;
use serde_json::{Value, json};

use crate::access::Caller;
use crate::error::ApiError;

/// An audit entry that is being built. A job that spans many transactions saves the same entry in each of them, with
/// its counts so far.
#[derive(Clone)]
pub(crate) struct AuditDraft {
    entry: AuditEntry,
    options: Vec<FieldChange>,
}

/// The fields of a JSON object, without those that are null.
fn facts(fields: impl Serialize) -> Vec<FieldChange> {
    let Value::Object(fields) = json!(fields) else { return Vec::new() };
    let given = fields.into_iter().filter(|(_, value)| !value.is_null());
    given.map(|(name, to)| FieldChange { name, from: Value::Null, to }).collect()
}

impl AuditDraft {
    pub(crate) fn new(caller: &Caller, action: &str) -> Self {
        Self::by(&caller.identity.name, action)
    }

    pub(crate) fn by(actor: &str, action: &str) -> Self {
        let (actor, action, target) = (actor.into(), action.into(), "all".into());
        Self { entry: AuditEntry { actor, action, target, ..Default::default() }, options: Vec::new() }
    }

    pub(crate) fn on_token(mut self, token: &Token) -> Self {
        (self.entry.target, self.entry.target_name) = (token.id.to_string(), Some(token.name.clone()));
        self
    }

    pub(crate) fn on_endpoint(self, endpoint: &Endpoint) -> Self {
        self.on_part_of(endpoint, endpoint.id)
    }

    pub(crate) fn on_part_of(mut self, endpoint: &Endpoint, id: impl Display) -> Self {
        (self.entry.target, self.entry.endpoint_id) = (id.to_string(), Some(endpoint.id));
        self.entry.target_name = Some(endpoint.settings.name.clone());
        self
    }

    pub(crate) fn on_destination(self, endpoint: &Endpoint, id: DestinationId, name: &str) -> Self {
        let mut entry = self.on_part_of(endpoint, id);
        entry.entry.target_name = Some(format!("{} / {name}", endpoint.settings.name));
        entry
    }

    pub(crate) fn with_options(mut self, options: Value) -> Self {
        self.options.extend(facts(options));
        self
    }

    /// Records which deliveries were selected. Search terms and event ids are masked, because they may be personal data
    /// and erasure does not reach the audit log.
    pub(crate) fn with_selection(self, filter: &Filter) -> Self {
        self.with_options(json!({
            "status": filter.status,
            "unresolved": filter.unresolved,
            "refused": filter.refused,
            "eventType": filter.event_type,
            "since": filter.since,
            "until": filter.until,
            "failure": filter.failure,
            "ids": filter.ids,
            "eventId": filter.event_id.as_ref().map(|_| MASK),
            "account": filter.account.as_ref().map(|_| MASK),
            "subject": filter.subject.as_ref().map(|_| MASK),
            "q": filter.text.as_ref().map(|_| MASK),
            "search": filter.search.as_ref().map(|_| MASK),
        }))
    }

    pub(crate) fn into_entry(self, changes: Vec<FieldChange>) -> AuditEntry {
        AuditEntry { changes, ..self.entry }
    }

    /// Writes the entry with these results. Call `save` on the returned value next time, to update the same entry.
    pub(crate) fn save(&self, txn: &mut Txn<'_>, results: impl Serialize) -> Result<Self, ApiError> {
        let mut saved = self.clone();
        saved.entry.changes = [self.options.clone(), facts(results)].concat();
        txn.audit(std::slice::from_mut(&mut saved.entry))?;
        Ok(saved)
    }
}
