//! Cancelling what waits, and dismissing what failed or was refused.

use actix_web::HttpResponse;
use hookshelf_core::api::{Cancelled, Dismissed};
use hookshelf_core::model::{DestinationId, EndpointId};
use hookshelf_core::rules::withdraw::Withdrawal;
use hookshelf_process::clock;
use hookshelf_store::BulkWithdrawal;
use serde_json::json;

use super::selection::{check_destination, with_selection};
use crate::access::Call;
use crate::api::configuration::endpoints;
use crate::api::input::{Fields, Id, Json};
use crate::api::{ApiError, ApiResult};
use crate::audit_draft::AuditDraft;

with_selection!(body WithdrawalFields {
    /// Only at this destination.
    destination_id: Option<DestinationId>,
    /// Count, and change nothing.
    dry_run: Option<bool>,
});

impl Fields for WithdrawalFields {}

/// Cancel an endpoint's waiting deliveries, or a selection of them.
///
/// An attempt in flight finishes, and is not retried. They stay stored, and a replay by id sends one after all.
#[utoipa::path(post, tag = "deliveries", path = "/api/endpoints/{id}/cancel", params(("id" = EndpointId, Path)),
    request_body = Option<WithdrawalFields>, responses((status = 200, description = "The counts", body = Cancelled)))]
pub(crate) async fn cancel_deliveries(
    call: Call,
    Id(id): Id<EndpointId>,
    Json(fields): Json<WithdrawalFields>,
) -> ApiResult {
    let (matched, cancelled) = withdraw(call, id, Withdrawal::Cancel, fields).await?;
    Ok(HttpResponse::Ok().json(Cancelled { matched, cancelled }))
}

/// Dismiss an endpoint's dead letters and refused requests, or a selection of them.
///
/// They stop being unresolved or refused, and stay stored. A replay by id sends one after all.
#[utoipa::path(post, tag = "deliveries", path = "/api/endpoints/{id}/dismiss", params(("id" = EndpointId, Path)),
    request_body = Option<WithdrawalFields>, responses((status = 200, description = "The counts", body = Dismissed)))]
pub(crate) async fn dismiss_deliveries(
    call: Call,
    Id(id): Id<EndpointId>,
    Json(fields): Json<WithdrawalFields>,
) -> ApiResult {
    let (matched, dismissed) = withdraw(call, id, Withdrawal::Dismiss, fields).await?;
    Ok(HttpResponse::Ok().json(Dismissed { matched, dismissed }))
}

/// Gives how many matched, and how many were changed.
async fn withdraw(
    call: Call,
    id: EndpointId,
    kind: Withdrawal,
    fields: WithdrawalFields,
) -> Result<(u64, u64), ApiError> {
    let (filter, destination, is_dry_run) =
        (fields.filter()?, fields.destination_id, fields.dry_run == Some(true));
    let (action, counted_as) = match kind {
        Withdrawal::Cancel => ("deliveries.cancel", "cancelled"),
        Withdrawal::Dismiss => ("deliveries.dismiss", "dismissed"),
    };
    let entry = AuditDraft::new(&call.caller, action)
        .with_selection(&filter)
        .with_options(json!({ "destinationId": destination }));
    let start = call.db.read(move |reader| {
        let endpoint = endpoints::find(reader, id)?;
        check_destination(reader, endpoint.key, destination)?;
        Ok((
            BulkWithdrawal::start(reader, kind, endpoint.key, destination, filter)?,
            entry.on_endpoint(&endpoint),
        ))
    });
    let (mut job, mut entry) = start.await?;
    while !job.is_done() {
        let batch;
        (batch, job) = call.db.scan(move |reader| Ok((job.plan(reader, clock::now())?, job))).await?;
        if is_dry_run || batch.is_empty() {
            job.pass(&batch);
        } else {
            let written = call.db.write_with_retries(move |txn| {
                let rest = job.write(txn, &batch)?;
                Ok((entry.save(txn, json!({ counted_as: rest.count }))?, rest))
            });
            (entry, job) = written.await?;
        }
        call.between_batches().await?;
    }
    Ok((job.count, if is_dry_run { 0 } else { job.count }))
}
