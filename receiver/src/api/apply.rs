//! Makes endpoints and destinations match a description, in one transaction.

use std::sync::Arc;

use actix_web::HttpRequest;
use actix_web::web::Data;
use hookshelf_shared::api::Applied;
use hookshelf_shared::config::{self, Object, RouteChange};
use hookshelf_shared::model::{Counts, EndpointId, Invalid};
use hookshelf_shared::store::{Reader, Txn};
use serde::Deserialize;
use utoipa::ToSchema;

use super::difference::{add_changed_secrets, differences};
use super::input::{Fields, Json};
use super::views::Viewer;
use super::{Reply, large_json};
use crate::db::blocking;
use crate::error::ApiError;
use crate::state::State;

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ApplyFields {
    /// Each has the fields of a new endpoint, and `destinations`, each with the fields of a new destination.
    #[schema(value_type = Vec<Object>, max_items = 1000)]
    endpoints: Vec<Object>,
    /// Show the difference, and change nothing.
    dry_run: Option<bool>,
}

impl Fields for ApplyFields {}

/// Make endpoints and their destinations match a description, by name: all of it, or nothing.
///
/// What it leaves out goes back to its default, except `secret` and `paused`. Push destinations that it leaves out are
/// deleted; endpoints and pull destinations never are. A secret shows only as changed.
#[utoipa::path(post, path = "/api/apply", request_body = ApplyFields,
    responses((status = 200, description = "The difference", body = Applied)))]
pub async fn apply(state: Data<State>, request: HttpRequest, Json(fields): Json<ApplyFields>) -> Reply {
    if fields.endpoints.len() > 1000 {
        return Err(Invalid::new("endpoints", "give at most 1,000 at a time").into());
    }
    let with_id = |fields: Object| Ok((fields, EndpointId::random().map_err(ApiError::internal)?));
    let described: Arc<Described> =
        fields.endpoints.into_iter().map(with_id).collect::<Result<_, ApiError>>()?;
    let (viewer, is_dry_run) = (Viewer::new(&state, &request), fields.dry_run == Some(true));

    let for_snapshot = described.clone();
    let mut plan = state.db.scan(move |reader| Plan::new(reader, &for_snapshot)).await?;
    if !is_dry_run {
        plan = state.db.write(move |txn| plan.save(txn, &described)).await?;
        state.chores.notify_one();
    }
    large_json(blocking(move || plan.describe(&viewer, is_dry_run)).await?).await
}

/// Each endpoint's fields, with an id in case it is new and has none.
type Described = [(Object, EndpointId)];

/// It is made on a snapshot, so that the write lock is held only to save it.
struct Plan {
    changes: Vec<RouteChange>,
    configuration_revision: i64,
}

impl Plan {
    fn new(reader: Reader<'_>, described: &Described) -> Result<Self, ApiError> {
        let changes = config::plan_apply(&reader.routes_of(reader.endpoints()?)?, described.to_vec())?;
        Ok(Self { changes, configuration_revision: reader.configuration_revision()? })
    }

    /// Gives the plan that was saved, which is a new one if the configuration has changed meanwhile.
    fn save(self, txn: &mut Txn<'_>, described: &Described) -> Result<Self, ApiError> {
        txn.lock_configuration()?;
        let is_current = txn.configuration_revision()? == self.configuration_revision;
        let plan = if is_current { self } else { Self::new(**txn, described)? };
        let routes: Vec<_> =
            plan.changes.iter().map(|change| (change.before.as_ref(), &change.after)).collect();
        txn.save_routes(&routes)?.ok_or_else(config::ConfigError::id_taken)?;
        Ok(plan)
    }

    fn describe(self, viewer: &Viewer, is_dry_run: bool) -> Applied {
        let mut applied = Applied::default();
        for change in self.changes {
            let before = change.before.clone().map(|before| viewer.view(before, Counts::default()));
            let after = viewer.view(change.after.clone(), Counts::default());
            applied
                .warnings
                .extend(after.warnings.iter().map(|warning| format!("{}: {warning}", after.name)));
            let mut found = differences(before.as_ref(), &after, is_dry_run);
            add_changed_secrets(&change, &mut found);
            applied.changes.extend(found);
        }
        applied
    }
}
