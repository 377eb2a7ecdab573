//! Saves changes to endpoints and destinations, each with its entry in the audit log.

use hookshelf_core::config::RouteChange;
use hookshelf_core::model::{Endpoint, Route};
use hookshelf_store::Txn;

use super::difference::{self, ChangeTarget, Changed};
use super::views::ViewMaker;
use crate::access::Caller;
use crate::audit_draft::AuditDraft;
use crate::error::ApiError;

/// Saves a route, and tells the audit log how it changed. False if it is new and its id is taken.
pub(crate) fn save_route(
    txn: &mut Txn<'_>,
    caller: &Caller,
    views: &ViewMaker,
    change: &RouteChange,
) -> Result<bool, ApiError> {
    save_routes(txn, caller, std::slice::from_ref(change), &[difference::of(&views.unmasked(), change)])
}

/// The same for many, each with its differences.
pub(crate) fn save_routes(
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
                ChangeTarget::Endpoint => None,
                ChangeTarget::Destination(id) => Some(*id),
                ChangeTarget::NewDestination => {
                    destinations.iter().find(|it| it.name.as_deref() == Some(name)).map(|it| it.id)
                }
            };
            let entry = match id {
                Some(id) => AuditDraft::new(caller, &format!("destination.{action}"))
                    .on_destination(endpoint, id, name),
                None => AuditDraft::new(caller, &format!("endpoint.{action}")).on_endpoint(endpoint),
            };
            entries.push(entry.into_entry(difference.fields.clone()));
        }
    }
    txn.audit(&mut entries)?;
    Ok(true)
}
