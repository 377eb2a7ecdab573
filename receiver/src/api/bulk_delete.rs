//! Deleting many deliveries at once.

use actix_web::web::Data;
use actix_web::{HttpRequest, HttpResponse};
use hookshelf_shared::api::{DELETED_HEADER, Matched};
use hookshelf_shared::model::EndpointId;
use hookshelf_shared::store::Clearing;

use super::input::{Id, Query};
use super::selection::with_selection;
use super::{Reply, endpoints};
use crate::state::State;

with_selection!(query DeleteQuery {
    /// Count, and delete nothing.
    dry_run: Option<bool>,
});

/// Delete an endpoint's deliveries, or a selection of them, except those that are pending or that arrive meanwhile.
#[utoipa::path(delete, tag = "deliveries", path = "/api/endpoints/{id}/deliveries", params(("id" = EndpointId, Path), DeleteQuery),
    responses((status = 204, description = "They are gone. `X-Hookshelf-Deleted` says how many"),
              (status = 200, description = "The result of a dry run", body = Matched)))]
pub async fn clear_deliveries(
    state: Data<State>,
    request: HttpRequest,
    Id(id): Id<EndpointId>,
    Query(query): Query<DeleteQuery>,
) -> Reply {
    let (filter, is_dry_run) = (query.filter()?, query.dry_run == Some(true));
    let is_whole =
        form_urlencoded::parse(request.query_string().as_bytes()).all(|(name, _)| name == "dryRun");
    let start = state.db.read(move |reader| {
        let endpoint = endpoints::find(reader, id)?.key;
        Ok(if is_whole {
            Clearing::new(endpoint, reader.last_delivery_id()?)
        } else {
            Clearing::start_within(reader, endpoint, filter)?
        })
    });
    let mut clearing = start.await?;
    while !clearing.is_done() {
        let batch;
        (batch, clearing) = state.db.scan(move |reader| Ok((clearing.plan(reader)?, clearing))).await?;
        if is_dry_run || (batch.is_empty() && !is_whole) {
            clearing.pass(&batch);
        } else {
            clearing = state.db.write_around_damage(move |txn| Ok(clearing.write(txn, &batch)?)).await?;
        }
        state.between_batches().await?;
    }
    Ok(if is_dry_run {
        HttpResponse::Ok().json(Matched { matched: clearing.count, unsearched: clearing.unsearched })
    } else {
        HttpResponse::NoContent().insert_header((DELETED_HEADER, clearing.count)).finish()
    })
}
