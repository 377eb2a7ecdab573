//! Checks refused deliveries again, and releases those that pass.

use actix_web::HttpResponse;
use hookshelf_base::{Reason, Signing, Verification};
use hookshelf_core::model::{EndpointId, Route};
use hookshelf_process::clock;
use hookshelf_process::settings::Settings;
use hookshelf_store::{Passed, Recovered, Recovery, Refused};
use serde_json::json;

use crate::access::Call;
use crate::api::ApiResult;
use crate::api::configuration::endpoints;
use crate::api::delivery::selection::with_selection;
use crate::api::input::{Fields, Id, Json};
use crate::audit_draft::AuditDraft;
use crate::db::blocking;
use crate::error::ApiError;
use crate::ingest::{FetchedKey, check, key_source};
use crate::origin::called_url;

with_selection!(body RecoverFields {
    /// Overrides each destination's own `signing` setting.
    signing: Option<Signing>,
    /// Count, and change nothing.
    dry_run: Option<bool>,
});

impl Fields for RecoverFields {}

/// Check refused deliveries again, as of their arrival, and release those that now verify.
///
/// Each becomes a new delivery, oldest first, unless its event id is already known. Without one, requests with the
/// same URL and body are released once. Repeating the call resumes it.
#[utoipa::path(post, path = "/api/endpoints/{id}/recover", params(("id" = EndpointId, Path)),
    request_body = Option<RecoverFields>, responses((status = 200, description = "The counts", body = Recovered)))]
pub(crate) async fn recover(
    call: Call,
    Id(id): Id<EndpointId>,
    Json(fields): Json<RecoverFields>,
) -> ApiResult {
    let (filter, RecoverFields { signing, dry_run, .. }) = (fields.filter()?, fields);
    let entry = AuditDraft::new(&call.caller, "deliveries.recover")
        .with_selection(&filter)
        .with_options(json!({ "signing": signing }));
    let start = call.db.read(move |reader| {
        let endpoint = endpoints::find(reader, id)?;
        Ok((Recovery::start(reader, endpoint.key, filter, signing)?, entry.on_endpoint(&endpoint)))
    });
    let (recovery, mut entry) = start.await?;
    let mut recovery = recovery.with_dedupe_ttl(call.settings.dedupe_ttl);
    loop {
        let read = call.db.scan(move |reader| {
            let route = endpoints::find_readable(reader, id)?;
            let verifies = route.endpoint.settings.provider.is_some();
            let recovery = if verifies { recovery } else { recovery.of_denied_addresses() };
            Ok((route, recovery.batch(reader)?, recovery))
        });
        let (route, batch);
        (route, batch, recovery) = read.await?;
        let settings = &route.endpoint.settings;
        // Requests that were refused for their address can still be recovered after the list was cleared.
        let has_nothing_to_check = batch.is_empty() && recovery.counts.checked == 0;
        if settings.provider.is_none() && settings.allowed_addresses.is_empty() && has_nothing_to_check {
            return Err(ApiError::conflict(
                "no_provider",
                "The endpoint verifies nothing. Set its provider and secret first.",
            ));
        }
        route.endpoint.settings.check_signing(signing)?;
        let Some(last) = batch.last().map(|refused| refused.id) else {
            return Ok(HttpResponse::Ok().json(recovery.counts));
        };
        let (length, shared) = (batch.len(), call.clone());
        let (route, batch) = with_keys(&call, route, batch).await?;
        let (checked, route) = blocking(move || (recheck(&shared.settings, &route, batch), route)).await?;
        let mut passed = Vec::new();
        for (one, confirmation_url) in checked {
            // One that cannot be confirmed now stays refused, for the next try.
            let url = confirmation_url.filter(|_| dry_run != Some(true));
            if url.is_none() || call.provider_calls.confirm(id, &url.unwrap_or_default()).await.is_ok() {
                passed.push(one);
            }
        }
        let still_failing = length - passed.len();
        let is_applied;
        if dry_run == Some(true) || passed.is_empty() {
            let read = call.db.read(move |reader| {
                Ok(recovery.count_dry_run(reader, &route, &passed, clock::now()).map(|()| recovery)?)
            });
            (is_applied, recovery) = (true, read.await?);
        } else {
            let written = call.db.write(move |txn| {
                let is_applied = recovery.release(txn, &route, &passed)?;
                let Recovered { released, duplicates, .. } = recovery.counts;
                Ok((
                    is_applied,
                    entry.save(txn, json!({ "released": released, "duplicates": duplicates }))?,
                    recovery,
                ))
            });
            (is_applied, entry, recovery) = written.await?;
        }
        if is_applied {
            recovery.advance(last, still_failing);
        }
        call.between_batches().await?;
    }
}

async fn with_keys(
    call: &Call,
    route: Route,
    batch: Vec<Refused>,
) -> Result<(Route, Vec<(Refused, FetchedKey)>), ApiError> {
    let shared = call.clone();
    let located = blocking(move || {
        let locate = |refused: Refused| {
            let url = called_url(&shared.settings, &refused.payload);
            (key_source(&route.endpoint.settings, &refused.payload, &url), refused)
        };
        (batch.into_iter().map(locate).collect::<Vec<_>>(), route)
    });
    let ((batch, route), mut keyed) = (located.await?, Vec::new());
    for (source, refused) in batch {
        keyed.push(match source {
            Some(source) => (refused, Some(call.provider_calls.key(Some(route.endpoint.id), &source).await)),
            None => (refused, None),
        });
    }
    Ok((route, keyed))
}

/// Verifies the batch again, and returns the deliveries that pass. One that asks to confirm a subscription comes with
/// the URL to call.
fn recheck(
    settings: &Settings,
    route: &Route,
    batch: Vec<(Refused, FetchedKey)>,
) -> Vec<(Passed, Option<String>)> {
    let filters = route.filters();
    let passes = |(refused, key): (Refused, FetchedKey)| {
        let url = called_url(settings, &refused.payload);
        let checked = check(&route.endpoint.settings, &refused.payload, &url, &key, refused.received_at);
        let is_handshake = checked.capture_reason == Some(Reason::Handshake);
        if checked.verification != Verification::Valid && checked.capture_reason.is_some() {
            return None;
        }
        let passed =
            Passed::new(refused, checked.event, is_handshake, checked.single_use_proof, route, &filters);
        Some((passed, checked.confirmation_url))
    };
    batch.into_iter().filter_map(passes).collect()
}
