//! Erasing someone's data.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use actix_web::HttpResponse;
use bytes::Bytes;
use futures_util::stream;
use hookshelf_base::Invalid;
use hookshelf_core::api::{Erased, ErasureProgress, ErasureStage};
use hookshelf_core::model::EndpointId;
use hookshelf_core::rules::select::Filter;
use hookshelf_process::clock;
use hookshelf_store::{Erasure, StoreError};
use serde_json::json;
use tokio::time::{sleep, timeout};

use crate::access::Call;
use crate::api::ApiResult;
use crate::api::configuration::endpoints;
use crate::api::delivery::selection::with_selection;
use crate::api::input::{Fields, Json};
use crate::audit_draft::AuditDraft;
use crate::db::blocking;
use crate::error::ApiError;

const BETWEEN_REPORTS: Duration = Duration::from_secs(1);

/// It is longer than two heartbeats, by which other receivers say that their spools are empty.
const PATIENCE_FOR_SPOOLS: Duration = Duration::from_secs(10);

with_selection!(body EraseFields {
    /// Only on this endpoint.
    endpoint_id: Option<EndpointId>,
    /// Count, and change nothing.
    dry_run: Option<bool>,
    /// Respond with a line of JSON each second, and a last one whose `stage` is `done`, or that has an `error`.
    progress: Option<bool>,
});

impl Fields for EraseFields {}

struct ErasureJob {
    call: Call,
    is_dry_run: bool,
    progress: Rc<Cell<ErasureProgress>>,
}

/// Erase the deliveries that match, pending or not, with their replays, duplicates and attempts.
///
/// Give `search`, `q`, `eventId` or `ids`. On SQLite, the bytes are gone from the file and its log by the time the
/// response ends. A later request with an erased event's id still counts as a duplicate. If the call is interrupted,
/// repeat it.
#[utoipa::path(post, path = "/api/erase", request_body = EraseFields,
    responses((status = 200, description = "The counts",
        content((Erased = "application/json"), (ErasureProgress = "application/x-ndjson")))))]
pub(crate) async fn erase(call: Call, Json(fields): Json<EraseFields>) -> ApiResult {
    let (filter, EraseFields { endpoint_id, dry_run, progress, .. }) = (fields.filter()?, fields);
    if filter.search.is_none()
        && filter.text.is_none()
        && filter.event_id.is_none()
        && filter.ids.is_none()
        && !filter.reads_labels()
    {
        return Err(Invalid::new(
            "search",
            "give search, q, eventId, account, subject or ids, to say whose data to erase",
        )
        .into());
    }
    let entry = AuditDraft::new(&call.caller, "deliveries.erase");
    let unsearched_spools = wait_for_spools(&call).await?;
    let start = call.db.scan(move |reader| {
        let endpoint = endpoint_id.map(|id| endpoints::find(reader, id)).transpose()?;
        let mut erasure =
            Erasure::start(reader, &Filter { endpoint: endpoint.as_ref().map(|it| it.key), ..filter })?;
        erasure.counts.unsearched_spools = unsearched_spools;
        Ok((erasure, endpoint.iter().fold(entry, AuditDraft::on_endpoint)))
    });
    let ((erasure, entry), latest) = (start.await?, Rc::default());
    let job = ErasureJob { call, is_dry_run: dry_run == Some(true), progress: Rc::clone(&latest) }
        .run(erasure, entry);
    if progress != Some(true) {
        return Ok(HttpResponse::Ok().json(job.await?));
    }
    let lines = stream::unfold((Some(Box::pin(job)), latest), async |(job, latest)| {
        let mut job = job?;
        let (line, job) = match timeout(BETWEEN_REPORTS, &mut job).await {
            Ok(Ok(counts)) => (json!(ErasureProgress { stage: ErasureStage::Done, counts }), None),
            Ok(Err(error)) => (json!({ "error": error }), None),
            Err(_) => (json!(latest.get()), Some(job)),
        };
        Some((Ok::<_, ApiError>(Bytes::from(format!("{line}\n"))), (job, latest)))
    });
    Ok(HttpResponse::Ok()
        .content_type("application/x-ndjson")
        .insert_header(("x-accel-buffering", "no"))
        .streaming(lines))
}

/// What is spooled can be erased only once it is stored. Gives how many spools may still hold what has arrived so far.
async fn wait_for_spools(call: &Call) -> Result<u64, ApiError> {
    let (asked_at, started) = (clock::now(), Instant::now());
    loop {
        let own = call.spool.as_ref();
        let is_own_behind = own.is_some_and(|spool| spool.status().usage.requests > 0);
        let mut others =
            call.db.read(move |reader| Ok(reader.spools_behind(asked_at, clock::now())?)).await?;
        others.retain(|other| own.is_none_or(|own| own.id != other.id));
        let may_catch_up = is_own_behind || others.iter().any(|other| other.is_alive(clock::now()));
        if !may_catch_up || started.elapsed() > PATIENCE_FOR_SPOOLS {
            return Ok(others.len() as u64 + u64::from(is_own_behind));
        }
        sleep(Duration::from_millis(50)).await;
    }
}

impl ErasureJob {
    async fn run(self, mut erasure: Erasure, mut entry: AuditDraft) -> Result<Erased, ApiError> {
        let db = &self.call.db;
        while erasure.is_searching() {
            erasure = db.scan(move |reader| Ok(erasure.search(reader).map(|()| erasure)?)).await?;
            self.report(ErasureStage::Searching, erasure.counts).await?;
        }
        if self.is_dry_run {
            return Ok(erasure.counts);
        }
        // It goes round at least once, so that an erasure of nothing is in the audit log too.
        let mut matches: Arc<[_]> = erasure.take_matches().into();
        loop {
            let (batch, counts) = (matches.clone(), erasure.counts);
            let written = db.write_with_retries(move |txn| {
                let removed = txn.erase(&batch)?;
                Ok((removed, entry.save(txn, Erased { erased: counts.erased + removed, ..counts })?))
            });
            let removed;
            (removed, entry) = written.await?;
            erasure.counts.erased += removed;
            if removed == 0 {
                matches = erasure.take_matches().into();
            }
            if matches.is_empty() {
                return self.wipe(erasure.counts).await;
            }
            self.report(ErasureStage::Erasing, erasure.counts).await?;
        }
    }

    async fn wipe(&self, counts: Erased) -> Result<Erased, ApiError> {
        self.report(ErasureStage::Wiping, counts).await?;
        if let Some(spool) = &self.call.spool {
            spool.wipe().await?;
        }
        let (database, stop) = (self.call.database.clone(), self.call.stop.clone());
        match blocking(move || database.wipe_free_space(|| !stop.is_requested())).await? {
            Err(held @ StoreError::Held(_)) => Err(ApiError::unavailable(
                "database_busy",
                &format!("The deliveries are gone, but {held}. Stop it or let it finish, and erase again."),
            )),
            result => Ok(result.map(|()| counts)?),
        }
    }

    async fn report(&self, stage: ErasureStage, counts: Erased) -> Result<(), ApiError> {
        self.progress.set(ErasureProgress { stage, counts });
        self.call.between_batches().await
    }
}
