//! Makes endpoints and destinations match a description, in one transaction.

use std::collections::HashSet;
use std::sync::Arc;

use actix_web::HttpRequest;
use hookshelf_base::Invalid;
use hookshelf_core::api::{Action, Applied, Difference};
use hookshelf_core::config::{self, ConfigError, Object, RouteChange};
use hookshelf_core::model::{Counts, Endpoint, EndpointId};
use hookshelf_store::{Reader, Txn};
use serde::Deserialize;
use utoipa::ToSchema;

use super::difference::{self, Changed};
use super::save::save_routes;
use super::transforms;
use super::views::ViewMaker;
use crate::access::{Call, Caller};
use crate::api::input::{Fields, Json};
use crate::api::{ApiResult, large_json};
use crate::audit_draft::AuditDraft;
use crate::db::blocking;
use crate::error::ApiError;

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct ApplyFields {
    /// Each has the fields of a new endpoint, and `destinations`, each with the fields of a new destination.
    #[schema(value_type = Vec<Object>, max_items = 1000)]
    endpoints: Vec<Object>,
    /// Show the difference, and change nothing.
    dry_run: Option<bool>,
    /// Allow a change that turns verification off, or fails deliveries that are waiting.
    force: Option<bool>,
    /// Delete the endpoints that are left out, with their deliveries.
    prune: Option<bool>,
}

impl Fields for ApplyFields {}

/// Make endpoints and their destinations match a description, by name: all of it, or nothing.
///
/// A field that the description leaves out goes back to its default, except `secret` and `paused`. A push destination
/// that is left out is deleted. A pull destination is kept, and so is an endpoint unless `prune` is set. A destination
/// with an `id` is renamed. The response says that a secret changed, but never shows its value.
#[utoipa::path(post, path = "/api/apply", request_body = ApplyFields,
    responses((status = 200, description = "The difference", body = Applied)))]
pub(crate) async fn apply(call: Call, request: HttpRequest, Json(fields): Json<ApplyFields>) -> ApiResult {
    if fields.endpoints.len() > 1000 {
        return Err(Invalid::new("endpoints", "give at most 1,000 at a time").into());
    }
    check_transforms(&call, &fields.endpoints).await?;
    let with_id = |fields: Object| Ok((fields, EndpointId::random().map_err(ApiError::internal)?));
    let endpoints = fields.endpoints.into_iter().map(with_id).collect::<Result<_, ApiError>>()?;
    let described = Arc::new(Described { endpoints, is_complete: fields.prune == Some(true) });
    let (views, is_dry_run, is_forced) =
        (ViewMaker::new(&call, &request), fields.dry_run == Some(true), fields.force == Some(true));

    let (for_snapshot, for_saving) =
        ((described.clone(), views.clone()), (call.caller.clone(), views.clone()));
    let mut plan = call.db.scan(move |reader| Plan::new(reader, &for_snapshot.0, &for_snapshot.1)).await?;
    if !is_dry_run {
        plan = call
            .db
            .write(move |txn| plan.save(txn, &described, is_forced, &for_saving.0, &for_saving.1))
            .await?;
        plan.pruned.iter().for_each(|(endpoint, _)| call.endpoints.forget(endpoint.id));
        call.chores.notify_one();
    }
    large_json(blocking(move || plan.describe(&views, is_dry_run, is_forced)).await?).await
}

async fn check_transforms(call: &Call, endpoints: &[Object]) -> Result<(), ApiError> {
    let mut checked = HashSet::new();
    for (outer, endpoint) in endpoints.iter().enumerate() {
        for (inner, destination) in
            endpoint.get("destinations").and_then(|it| it.as_array()).into_iter().flatten().enumerate()
        {
            let script = destination["transform"].as_str().filter(|script| checked.insert(*script));
            transforms::check(call, script, Some(&format!("endpoints[{outer}].destinations[{inner}]")))
                .await?;
        }
    }
    Ok(())
}

struct Described {
    /// Each one's fields, with an id in case it is new and has none.
    endpoints: Vec<(Object, EndpointId)>,
    /// Whether all others are to go.
    is_complete: bool,
}

/// The changes that `apply` will make. They are worked out on a snapshot, so the write lock is held only to save them.
struct Plan {
    changes: Vec<RouteChange>,
    /// For each change.
    differences: Vec<Vec<Changed>>,
    pruned: Vec<(Endpoint, Counts)>,
    configuration_revision: i64,
}

impl Plan {
    fn new(reader: Reader<'_>, described: &Described, views: &ViewMaker) -> Result<Self, ApiError> {
        let routes = reader.routes_of(reader.endpoints()?)?;
        let changes = config::plan_apply(&routes, described.endpoints.clone())?;
        let kept: HashSet<EndpointId> = changes.iter().map(|change| change.after.endpoint.id).collect();
        let others = routes
            .into_iter()
            .map(|route| route.endpoint)
            .filter(|it| described.is_complete && !kept.contains(&it.id));
        let pruned = others
            .map(|endpoint| Ok(reader.counts(endpoint.key).map(|counts| (endpoint, counts))?))
            .collect::<Result<_, ApiError>>()?;
        let differences = changes.iter().map(|change| difference::of(views, change)).collect();
        Ok(Self { changes, differences, pruned, configuration_revision: reader.configuration_revision()? })
    }

    /// Gives the plan that was saved, which is a new one if the configuration has changed meanwhile.
    fn save(
        self,
        txn: &mut Txn<'_>,
        described: &Described,
        is_forced: bool,
        caller: &Caller,
        views: &ViewMaker,
    ) -> Result<Self, ApiError> {
        txn.lock_configuration()?;
        let is_current = txn.configuration_revision()? == self.configuration_revision;
        // A delivery may have arrived meanwhile for a destination that is to be removed.
        let is_removing = !self.pruned.is_empty()
            || self.differences.iter().flatten().any(|it| it.difference.action == Action::Delete);
        let plan = if is_current && !is_removing { self } else { Self::new(**txn, described, views)? };
        if let Some(refusal) = plan.needs_force().next().filter(|_| !is_forced) {
            return Err(refusal.into());
        }
        for (endpoint, _) in &plan.pruned {
            txn.delete_endpoint(endpoint.key)?;
            AuditDraft::new(caller, "endpoint.delete").on_endpoint(endpoint).save(txn, ())?;
        }
        let is_saved = save_routes(txn, caller, &plan.changes, &plan.differences)?;
        if is_saved { Ok(plan) } else { Err(ConfigError::id_taken().into()) }
    }

    fn needs_force(&self) -> impl Iterator<Item = ConfigError> {
        let refusal = |loss: Invalid| {
            let message = format!("{loss}. If that is meant, add --force (force: true)");
            ConfigError { conflict: Some("needs_force"), field: Some(loss.field), message }
        };
        let of_changes = self.changes.iter().enumerate().flat_map(move |(index, change)| {
            change.losses().into_iter().map(move |loss| refusal(loss).within(&format!("endpoints[{index}]")))
        });
        let of_pruned = self.pruned.iter().filter_map(move |(endpoint, counts)| {
            let (name, owed) = (&endpoint.settings.name, counts.pending + counts.unresolved + counts.refused);
            let problem =
                format!("{name} is left out, which deletes it with {owed} that its apps have not got yet");
            (owed > 0).then(|| refusal(Invalid::new("endpoints", problem)))
        });
        of_changes.chain(of_pruned)
    }

    fn describe(self, views: &ViewMaker, is_dry_run: bool, is_forced: bool) -> Applied {
        let mut applied = Applied::default();
        applied.warnings.extend(self.needs_force().filter(|_| !is_forced).map(|refusal| refusal.message));
        applied.needs_force = !applied.warnings.is_empty();
        for change in self.changes {
            let after = views.view(change.after);
            applied
                .warnings
                .extend(after.warnings.iter().map(|warning| format!("{}: {warning}", after.settings.name)));
        }
        for Changed { mut difference, .. } in self.differences.into_iter().flatten() {
            if is_dry_run && difference.action == Action::Create && difference.destination.is_none() {
                // The real run picks another random id, so this URL would be wrong.
                difference.fields.retain(|field| field.name != "url");
            }
            applied.changes.push(difference);
        }
        applied.changes.extend(self.pruned.into_iter().map(|(endpoint, _)| Difference {
            action: Action::Delete,
            endpoint: endpoint.settings.name,
            destination: None,
            fields: Vec::new(),
        }));
        applied
    }
}
