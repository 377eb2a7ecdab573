//! Replaying many deliveries at once.

use actix_web::HttpResponse;
use hookshelf_base::{Invalid, Signing, Status};
use hookshelf_core::model::{DestinationId, EndpointId};
use hookshelf_core::rules::select::{Filter, Selection};
use hookshelf_process::clock;
use hookshelf_store::{BulkReplay, Replayed};
use serde_json::json;

use super::selection::{check_destination, with_selection};
use crate::access::Call;
use crate::api::ApiResult;
use crate::api::configuration::endpoints;
use crate::api::input::{Fields, Id, Json};
use crate::audit_draft::AuditDraft;

with_selection!(body BulkReplayFields {
    /// Replay only to this destination. A delivery then also matches by its result there, whatever happened at the
    /// others.
    destination_id: Option<DestinationId>,
    /// Overrides each destination's own `signing` setting.
    signing: Option<Signing>,
    /// Also take delivered or captured deliveries that an earlier bulk replay has sent, or that were skipped.
    again: Option<bool>,
    /// Count, and change nothing.
    dry_run: Option<bool>,
});

impl Fields for BulkReplayFields {}

/// Replay an endpoint's unresolved deliveries, oldest first, to the destinations that missed them.
///
/// If `status` is `delivered` or `captured`, deliveries with that status are replayed instead. Repeating the call
/// resumes it, and sends nothing twice. Refused deliveries are never replayed.
#[utoipa::path(post, path = "/api/endpoints/{id}/replay", params(("id" = EndpointId, Path)),
    request_body = Option<BulkReplayFields>, responses((status = 200, description = "The counts", body = Replayed)))]
pub(crate) async fn replay_endpoint(
    call: Call,
    Id(id): Id<EndpointId>,
    Json(fields): Json<BulkReplayFields>,
) -> ApiResult {
    let BulkReplayFields {
        status, since, until, destination_id: destination, signing, again, dry_run, ..
    } = fields;
    if matches!(status, Some(Status::Pending | Status::Duplicate)) {
        return Err(Invalid::new("status", "must be dead, failed, delivered or captured").into());
    }
    let selection =
        Selection { status, since, until, destination, signing, again: again == Some(true), missed_by: None };
    let entry = AuditDraft::new(&call.caller, "deliveries.replay")
        .with_selection(&fields.filter()?)
        .with_options(json!({
            "destinationId": destination,
            "signing": signing,
            "again": again.filter(|again| *again),
        }));
    // The replay has its own rule for the status, under which one destination's result can count.
    let filter = Filter { status: None, ..fields.filter()? };
    let start = call.db.read(move |reader| {
        let endpoint = endpoints::find_readable(reader, id)?.endpoint;
        endpoint.settings.check_signing(signing)?;
        check_destination(reader, endpoint.key, destination)?;
        Ok((BulkReplay::start(reader, endpoint.key, selection, filter)?, entry.on_endpoint(&endpoint)))
    });
    let (mut replay, mut entry) = start.await?;
    while !replay.is_done() {
        if dry_run == Some(true) {
            replay = call
                .db
                .scan(move |reader| Ok(replay.count_dry_run(reader, clock::now()).map(|()| replay)?))
                .await?;
        } else {
            let planned;
            (planned, replay) =
                call.db.scan(move |reader| Ok((replay.plan(reader, clock::now())?, replay))).await?;
            if let Some(batch) = planned {
                let written = call.db.write(move |txn| {
                    replay.write(txn, &batch)?;
                    Ok((entry.save(txn, json!({ "queued": replay.counts.queued }))?, replay))
                });
                (entry, replay) = written.await?;
            }
        }
        call.between_batches().await?;
    }
    Ok(HttpResponse::Ok().json(replay.counts))
}
