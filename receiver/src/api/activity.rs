//! Makes the audit log's entries.

use std::fmt::Display;

use hookshelf_shared::api::{AuditEntry, FieldChange};
use hookshelf_shared::config::RouteChange;
use hookshelf_shared::model::{DestinationId, Endpoint, MASK, Route, Token};
use hookshelf_shared::store::{Filter, Txn};
use serde::Serialize;
use serde_json::{Value, json};

use super::difference::{Changed, Subject};
use super::views::ViewMaker;
use crate::access::Caller;
use crate::error::ApiError;

/// One entry. A job of many transactions saves it in each, with its counts so far.
#[derive(Clone)]
pub struct Activity {
    entry: AuditEntry,
    options: Vec<FieldChange>,
}

/// The fields of a JSON object, without those that are null.
fn facts(fields: impl Serialize) -> Vec<FieldChange> {
    let Value::Object(fields) = json!(fields) else { return Vec::new() };
    let given = fields.into_iter().filter(|(_, value)| !value.is_null());
    given.map(|(name, to)| FieldChange { name, from: Value::Null, to }).collect()
}

impl Activity {
    pub fn new(caller: &Caller, action: &str) -> Self {
        Self::by(&caller.identity.name, action)
    }

    pub fn by(actor: &str, action: &str) -> Self {
        let (actor, action, target) = (actor.into(), action.into(), "all".into());
        Self { entry: AuditEntry { actor, action, target, ..Default::default() }, options: Vec::new() }
    }

    pub fn on_token(mut self, token: &Token) -> Self {
        (self.entry.target, self.entry.target_name) = (token.id.to_string(), Some(token.name.clone()));
        self
    }

    pub fn on_endpoint(self, endpoint: &Endpoint) -> Self {
        self.on_part_of(endpoint, endpoint.id)
    }

    pub fn on_part_of(mut self, endpoint: &Endpoint, id: impl Display) -> Self {
        (self.entry.target, self.entry.endpoint_id) = (id.to_string(), Some(endpoint.id));
        self.entry.target_name = Some(endpoint.settings.name.clone());
        self
    }

    pub fn on_destination(self, endpoint: &Endpoint, id: DestinationId, name: &str) -> Self {
        let mut activity = self.on_part_of(endpoint, id);
        activity.entry.target_name = Some(format!("{} / {name}", endpoint.settings.name));
        activity
    }

    pub fn with_options(mut self, options: Value) -> Self {
        self.options.extend(facts(options));
        self
    }

    /// Terms that could be someone's personal data are hidden, since no erasure reaches this log.
    pub fn with_selection(self, filter: &Filter) -> Self {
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
            "q": filter.text.as_ref().map(|_| MASK),
            "search": filter.search.as_ref().map(|_| MASK),
        }))
    }

    /// Gives the activity to save next time.
    pub fn save(&self, txn: &mut Txn<'_>, results: impl Serialize) -> Result<Self, ApiError> {
        let mut saved = self.clone();
        saved.entry.changes = [self.options.clone(), facts(results)].concat();
        txn.audit(std::slice::from_mut(&mut saved.entry))?;
        Ok(saved)
    }
}

/// Saves a route, and tells the audit log how it changed. False if it is new and its id is taken.
pub fn save_route(
    txn: &mut Txn<'_>,
    caller: &Caller,
    views: &ViewMaker,
    change: &RouteChange,
) -> Result<bool, ApiError> {
    save_routes(txn, caller, std::slice::from_ref(change), &[super::difference::of(views, change)])
}

/// The same for many, each with its differences.
pub fn save_routes(
    txn: &mut Txn<'_>,
    caller: &Caller,
    changes: &[RouteChange],
    differences: &[Vec<Changed>],
) -> Result<bool, ApiError> {
    let routes: Vec<_> = changes.iter().map(|change| (change.before.as_ref(), &change.after)).collect();
    let Some(keys) = txn.save_routes(&routes)? else { return Ok(false) };
    let changed =
        || changes.iter().zip(&keys).zip(differences).filter(|(_, differences)| !differences.is_empty());
    // Only now do new destinations have ids.
    let endpoints =
        changed().map(|((change, key), _)| Endpoint { key: *key, ..change.after.endpoint.clone() });
    let saved: Vec<Route> = txn.routes_of(endpoints.collect())?;

    let mut entries = Vec::new();
    for ((_, differences), Route { endpoint, destinations }) in changed().zip(&saved) {
        for Changed { subject, difference } in differences {
            let (action, name) = (difference.action, difference.destination.as_deref().unwrap_or_default());
            let id = match subject {
                Subject::Endpoint => None,
                Subject::Destination(id) => Some(*id),
                Subject::NewDestination => {
                    destinations.iter().find(|it| it.name.as_deref() == Some(name)).map(|it| it.id)
                }
            };
            let activity = match id {
                Some(id) => {
                    Activity::new(caller, &format!("destination.{action}")).on_destination(endpoint, id, name)
                }
                None => Activity::new(caller, &format!("endpoint.{action}")).on_endpoint(endpoint),
            };
            entries.push(AuditEntry { changes: difference.fields.clone(), ..activity.entry });
        }
    }
    txn.audit(&mut entries)?;
    Ok(true)
}
