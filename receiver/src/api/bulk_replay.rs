//! Replaying many deliveries at once.

use actix_web::HttpResponse;
use actix_web::web::Data;
use hookshelf_shared::model::{DestinationId, EndpointId, Invalid, Signing, Status, Time};
use hookshelf_shared::store::{BulkReplay, Filter, NotReplayed, Replayed, Selection};

use super::input::{Fields, Id, Json};
use super::selection::with_selection;
use super::{Reply, endpoints};
use crate::state::State;

with_selection!(body BulkReplayFields {
    /// Only to this destination. Its own result then counts too, however the others stand.
    destination_id: Option<DestinationId>,
    /// In place of each destination's own setting.
    signing: Option<Signing>,
    /// Also take delivered or captured deliveries that an earlier bulk replay has sent.
    again: Option<bool>,
    /// Count, and change nothing.
    dry_run: Option<bool>,
});

impl Fields for BulkReplayFields {}

/// Replay an endpoint's unresolved deliveries, oldest first, to the destinations that missed them.
///
/// With the `status` delivered or captured, it takes those instead. Repeating the call resumes it, and sends nothing twice. It never takes a refused delivery.
#[utoipa::path(post, path = "/api/endpoints/{id}/replay", params(("id" = EndpointId, Path)),
    request_body = Option<BulkReplayFields>, responses((status = 200, description = "The counts", body = Replayed)))]
pub async fn replay_endpoint(
    state: Data<State>,
    Id(id): Id<EndpointId>,
    Json(fields): Json<BulkReplayFields>,
) -> Reply {
    let BulkReplayFields {
        status, since, until, destination_id: destination, signing, again, dry_run, ..
    } = fields;
    if matches!(status, Some(Status::Pending | Status::Duplicate)) {
        return Err(Invalid::new("status", "must be dead, failed, delivered or captured").into());
    }
    let selection =
        Selection { status, since, until, destination, signing, again: again == Some(true), missed_by: None };
    // The replay has its own rule for the status, under which one destination's result can count.
    let filter = Filter { status: None, ..fields.filter()? };
    let start = state.db.read(move |reader| {
        let endpoint = endpoints::find_readable(reader, id)?.endpoint;
        endpoint.settings.check_signing(signing)?;
        if let Some(id) = destination {
            reader
                .destination(id)?
                .filter(|found| found.endpoint == endpoint.key)
                .ok_or(NotReplayed::UnknownDestination)?;
        }
        Ok(BulkReplay::start_within(reader, endpoint.key, selection, filter)?)
    });
    let mut replay = start.await?;
    while !replay.is_done() {
        if dry_run == Some(true) {
            replay = state
                .db
                .scan(move |reader| Ok(replay.foresee(reader, Time::now()).map(|()| replay)?))
                .await?;
        } else {
            let planned;
            (planned, replay) =
                state.db.scan(move |reader| Ok((replay.plan(reader, Time::now())?, replay))).await?;
            if let Some(batch) = planned {
                replay = state.db.write(move |txn| Ok(replay.write(txn, &batch).map(|()| replay)?)).await?;
            }
        }
        state.between_batches().await?;
    }
    Ok(HttpResponse::Ok().json(replay.counts))
}
