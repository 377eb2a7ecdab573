//! Deleting many deliveries at once.

use actix_web::{HttpRequest, HttpResponse};
use hookshelf_core::api::{DELETED_HEADER, Matched};
use hookshelf_core::model::EndpointId;
use hookshelf_store::BulkDelete;
use serde_json::json;

use super::selection::with_selection;
use crate::access::Call;
use crate::api::ApiResult;
use crate::api::configuration::endpoints;
use crate::api::input::{Id, Query};
use crate::audit_draft::AuditDraft;

with_selection!(query DeleteQuery {
    /// Count, and delete nothing.
    dry_run: Option<bool>,
});

/// Delete an endpoint's deliveries, or a selection of them, except those that are pending or that arrive meanwhile.
#[utoipa::path(delete, tag = "deliveries", path = "/api/endpoints/{id}/deliveries",
    params(("id" = EndpointId, Path), DeleteQuery),
    responses((status = 204, description = "They are gone. `X-Hookshelf-Deleted` says how many"),
              (status = 200, description = "The result of a dry run", body = Matched)))]
pub(crate) async fn clear_deliveries(
    call: Call,
    request: HttpRequest,
    Id(id): Id<EndpointId>,
    Query(query): Query<DeleteQuery>,
) -> ApiResult {
    let (filter, is_dry_run) = (query.filter()?, query.dry_run == Some(true));
    let is_whole =
        form_urlencoded::parse(request.query_string().as_bytes()).all(|(name, _)| name == "dryRun");
    let entry = AuditDraft::new(&call.caller, "deliveries.delete").with_selection(&filter);
    let start = call.db.read(move |reader| {
        let endpoint = endpoints::find(reader, id)?;
        let clearing = if is_whole {
            BulkDelete::new(endpoint.key, reader.last_delivery_id()?)
        } else {
            BulkDelete::matching(reader, endpoint.key, filter)?
        };
        Ok((clearing, entry.on_endpoint(&endpoint)))
    });
    let (mut clearing, mut entry) = start.await?;
    while !clearing.is_done() {
        let batch;
        (batch, clearing) = call.db.scan(move |reader| Ok((clearing.plan(reader)?, clearing))).await?;
        if is_dry_run || (batch.is_empty() && !is_whole) {
            clearing.pass(&batch);
        } else {
            let written = call.db.write_with_retries(move |txn| {
                let rest = clearing.write(txn, &batch)?;
                Ok((entry.save(txn, json!({ "deleted": rest.count }))?, rest))
            });
            (entry, clearing) = written.await?;
        }
        call.between_batches().await?;
    }
    Ok(if is_dry_run {
        HttpResponse::Ok().json(Matched { matched: clearing.count, unsearched: clearing.unsearched })
    } else {
        HttpResponse::NoContent().insert_header((DELETED_HEADER, clearing.count)).finish()
    })
}
