//! Claiming and settling a pull destination's forwards, under the leases that forwarders use.

use std::time::Duration;

use actix_web::{HttpRequest, HttpResponse};
use data_encoding::BASE64;
use hookshelf_base::{Invalid, Status, check_range};
use hookshelf_core::api::{Claimed, Settlement};
use hookshelf_core::model::{
    AppResponse, Attachments, Destination, DestinationId, DestinationKind, DestinationUrl, Endpoint, Lease,
    LeaseOutcome, SettledForward,
};
use hookshelf_core::outbound::Claim;
use hookshelf_core::pull::{PullReport, Pulled};
use hookshelf_process::clock;
use hookshelf_send::transform::Prepared;
use hookshelf_store::Reader;
use serde::Deserialize;
use tokio::time::Instant;
use utoipa::ToSchema;

use crate::access::Call;
use crate::api::configuration::destinations;
use crate::api::input::{Fields, Id, Json, LARGEST_JSON};
use crate::api::{ApiResult, large_json};
use crate::connection::Client;
use crate::db::blocking;
use crate::error::ApiError;

/// A listener that vanishes without closing its connection counts as online for this much longer.
const ONLINE_FOR: Duration = Duration::from_secs(30);
const BETWEEN_SIGHTINGS: Duration = Duration::from_secs(10);

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ClaimFields {
    /// The URL that the client sends the request to. It is recorded in the history, and used in a signature that covers
    /// the URL.
    url: DestinationUrl,
    /// With nothing due, hold the response for up to this many seconds.
    #[schema(maximum = 300)]
    wait: Option<u64>,
    /// End the `down` state, as a client does when it starts.
    reopen: Option<bool>,
    /// The `Host` header that the client sends, in place of the destination's `host`.
    host: Option<String>,
}

impl Fields for ClaimFields {}
impl Fields for PullReport {
    const LARGEST: usize = LARGEST_JSON + AppResponse::LARGEST_BODY.div_ceil(3) * 4;

    fn long_text_bytes(body: &[u8]) -> usize {
        body.len()
    }
}

fn find_pull(reader: Reader<'_>, id: DestinationId) -> Result<(Destination, Endpoint), ApiError> {
    let (destination, endpoint) = destinations::find(reader, id)?;
    if destination.kind != DestinationKind::Pull {
        let message = "Forwarders send to this destination. Create one of the kind pull.";
        return Err(ApiError::conflict("not_a_pull_destination", message));
    }
    Ok((destination, endpoint))
}

/// Records that a listener is connected, and returns the time until one of its forwards can be claimed.
async fn time_until_due(call: &Call, id: DestinationId) -> Result<Option<Duration>, ApiError> {
    let read = call.db.read(move |reader| {
        let (destination, endpoint) = find_pull(reader, id)?;
        if destination.set_aside.is_some() || endpoint.set_aside.is_some() {
            return Err(ApiError::set_aside());
        }
        let now = clock::now();
        Ok((reader.due_at(&destination, now)?.map(|due_at| due_at.since(now)), destination))
    });
    let ((due_in, Destination { activity, settings, .. }), now) = (read.await?, clock::now());
    if activity.online_until <= now || !(now - BETWEEN_SIGHTINGS..=now).contains(&activity.last_seen_at) {
        note_listener(call, id, ONLINE_FOR + settings.timeout(call.settings.forward_timeout)).await?;
    }
    Ok(due_in)
}

async fn note_listener(call: &Call, id: DestinationId, online_for: Duration) -> Result<(), ApiError> {
    call.db.write_with_retries(move |txn| Ok(txn.listener_seen(id, txn.now + online_for)?)).await
}

/// Lease a pull destination's next forward.
///
/// The claim is the request as the app should get it. For an admin, that includes any secret in it. A response that was
/// held for `wait` never has a claim, since its client may have gone. It ends when a forward is due, and the client
/// then asks again.
#[utoipa::path(post, path = "/api/destinations/{id}/claim", params(("id" = DestinationId, Path)),
    request_body = ClaimFields,
    responses((status = 200, description = "The claim, or null", body = Claimed)))]
pub(crate) async fn claim_forward(
    call: Call,
    request: HttpRequest,
    Id(id): Id<DestinationId>,
    Json(fields): Json<ClaimFields>,
) -> ApiResult {
    check_range("wait", fields.wait, 0..=300)?;
    let host = fields.host.clone();
    host.as_deref().map_or(Ok(()), DestinationUrl::check_host)?;
    let deadline = Instant::now() + Duration::from_secs(fields.wait.unwrap_or(0));
    let (mut commits, lease) = (call.db.commits.subscribe(), call.settings.lease);
    if time_until_due(&call, id).await? == Some(Duration::ZERO) || fields.reopen == Some(true) {
        let claim = call.db.write_with_retries(move |txn| {
            find_pull(**txn, id)?;
            if fields.reopen == Some(true) {
                txn.reopen(id)?;
            }
            Ok(txn.claim_pulled(id, fields.url.clone(), lease)?)
        });
        if let Some(mut claim) = claim.await? {
            host.into_iter().for_each(|host| claim.send_as(host));
            return large_json(Claimed { claim: pulled(&call, claim).await? }).await;
        }
    }
    let client = Client::of(&request);
    loop {
        let due_in = time_until_due(&call, id).await?;
        let until = deadline.min(Instant::now() + due_in.unwrap_or(Duration::MAX).min(BETWEEN_SIGHTINGS));
        if due_in == Some(Duration::ZERO) {
            break;
        }
        call.next_commit(&mut commits, &client, until).await;
        if client.is_gone() {
            note_listener(&call, id, Duration::ZERO).await?;
        }
        if client.is_gone() || call.stop.is_requested() || Instant::now() >= deadline {
            break;
        }
    }
    Ok(HttpResponse::Ok().json(Claimed { claim: None }))
}

/// Builds the request that the listener is to send. Returns `None` if the delivery is gone, or if the transform
/// cancelled it or failed.
async fn pulled(call: &Call, claim: Claim) -> Result<Option<Pulled>, ApiError> {
    let lease = claim.lease;
    let read = call
        .db
        .read(move |reader| Ok(reader.summary(lease.delivery)?.zip(reader.pulled_payload(lease.delivery)?)));
    let Some((summary, payload)) = read.await? else { return Ok(None) };
    let (prepared, sent) = call.transforms.prepare(&claim, payload).await;
    let attachments = Attachments { sent, response: None };
    let outbound = match prepared {
        Prepared::Send(outbound) => outbound,
        Prepared::Ended(report) => {
            return settle(call, lease, LeaseOutcome::Attempted(report), attachments).await.map(|_| None);
        }
    };
    if !attachments.is_empty() {
        call.db.write_with_retries(move |txn| Ok(txn.attach(&[(lease, &attachments)])?)).await?;
    }
    let (options, settings) = (claim.send_options(clock::now()), claim.settings());
    let [lease_ms, timeout_ms] =
        [settings.lease(call.settings.lease), settings.timeout(call.settings.forward_timeout)]
            .map(|time| time.as_millis() as u64);
    let pulled = blocking(move || Pulled {
        delivery_id: summary.id,
        attempt: lease.attempt,
        event_type: summary.event_type,
        lease_ms,
        timeout_ms,
        method: outbound.method,
        target: outbound.target.as_sent().into(),
        headers_base64: Pulled::encode_headers(&outbound.headers),
        body_base64: BASE64.encode(&outbound.body),
        is_outdated: outbound.is_outdated,
        is_unverified: !claim.sends_credentials(),
        options,
    });
    pulled.await.map(Some)
}

async fn settle(
    call: &Call,
    lease: Lease,
    outcome: LeaseOutcome,
    attachments: Attachments,
) -> Result<SettledForward, ApiError> {
    let settled = call.db.write_with_retries(move |txn| {
        find_pull(**txn, lease.destination)?;
        let settled = txn.settle(lease, &outcome, rand::random())?;
        if settled != SettledForward::Superseded {
            txn.attach(&[(lease, &attachments)])?;
        }
        Ok(settled)
    });
    settled.await
}

/// Record how a leased attempt ended. It is safe to repeat, except with `not_started`: the next attempt reuses that
/// attempt's number, so a repeat could cancel it.
#[utoipa::path(post, path = "/api/destinations/{id}/settle", params(("id" = DestinationId, Path)),
    request_body = PullReport,
    responses((status = 200, description = "What became of the forward", body = Settlement)))]
pub(crate) async fn settle_forward(
    call: Call,
    Id(id): Id<DestinationId>,
    Json(mut report): Json<PullReport>,
) -> ApiResult {
    let lease = Lease { delivery: report.delivery_id, destination: id, attempt: report.attempt };
    let whole = report.whole_response_base64.take().map(|text| BASE64.decode(text.as_bytes())).transpose();
    let whole = whole.map_err(|_| Invalid::new("wholeResponseBase64", "is not base64"))?;
    let report = report.into_report()?;
    let response = report.as_ref().zip(whole).and_then(|(report, body)| AppResponse::of(report, body.into()));
    let (outcome, attachments) = (
        report.map_or(LeaseOutcome::NotStarted, LeaseOutcome::Attempted),
        Attachments { sent: None, response },
    );
    let (status, next_attempt_at) = match settle(&call, lease, outcome, attachments).await? {
        SettledForward::Finished(status) => (Some(status), None),
        SettledForward::DueAt(due_at) => (Some(Status::Pending), Some(due_at)),
        SettledForward::Superseded => (None, None),
    };
    Ok(HttpResponse::Ok().json(Settlement { status, next_attempt_at }))
}
