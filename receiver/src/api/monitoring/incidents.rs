//! What is wrong, why, and since when: alerts, failure groups and stats.

use std::time::Duration;

use actix_web::HttpResponse;
use hookshelf_core::api::{AlertList, AlertTest, FailureList};
use hookshelf_core::model::{EndpointId, Stats, StatsRange};
use hookshelf_process::clock;
use serde::Deserialize;
use tokio::time::{Instant, sleep};
use utoipa::IntoParams;

use crate::access::Call;
use crate::alerts;
use crate::api::configuration::endpoints;
use crate::api::input::Query;
use crate::api::{ApiResult, large_json};
use crate::error::ApiError;

/// Just after an upgrade, the list waits this long for the old deliveries to get their groups.
const PATIENCE_FOR_GROUPS: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct EndpointQuery {
    /// Only this endpoint's.
    endpoint: Option<EndpointId>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct StatsQuery {
    /// Only this endpoint's.
    endpoint: Option<EndpointId>,
    /// Its buckets are 1 minute, 30 minutes, 6 hours or a day wide, by UTC. The default is `1h`.
    #[param(inline)]
    range: Option<StatsRange>,
}

/// List the 200 largest groups of unresolved deliveries, largest first, and the subjects that are blocked.
///
/// The deliveries in a group have the same destination, status code and error message. Ids, numbers and
/// times in the message are ignored.
#[utoipa::path(get, path = "/api/failures", params(EndpointQuery),
    responses((status = 200, description = "The groups", body = FailureList)))]
pub(crate) async fn list_failures(call: Call, Query(query): Query<EndpointQuery>) -> ApiResult {
    let deadline = Instant::now() + PATIENCE_FOR_GROUPS;
    loop {
        let read = call.db.read(move |reader| {
            let endpoint = endpoints::find_key(reader, query.endpoint)?;
            let is_ready = !reader.is_grouping()? || Instant::now() > deadline;
            if !is_ready {
                return Ok(None);
            }
            Ok(Some(FailureList {
                failures: reader.failures(endpoint, clock::now())?,
                blocked: reader.blocked(endpoint)?,
            }))
        });
        match read.await? {
            Some(list) => return Ok(HttpResponse::Ok().json(list)),
            None => sleep(Duration::from_millis(20)).await,
        }
    }
}

/// Count deliveries by outcome, and attempts with their durations, over time.
///
/// The counts outlive the deliveries. Without `endpoint`, only destinations with attempts in the range are listed.
#[utoipa::path(get, path = "/api/stats", params(StatsQuery),
    responses((status = 200, description = "The buckets, oldest first", body = Stats)))]
pub(crate) async fn get_stats(
    call: Call,
    Query(StatsQuery { endpoint, range }): Query<StatsQuery>,
) -> ApiResult {
    let stats = call.db.scan(move |reader| {
        Ok(reader.stats(endpoints::find_key(reader, endpoint)?, range.unwrap_or_default(), clock::now())?)
    });
    large_json(stats.await?).await
}

/// List what is wrong now, the most urgent first.
#[utoipa::path(get, path = "/api/alerts", params(EndpointQuery),
    responses((status = 200, description = "The alerts", body = AlertList)))]
pub(crate) async fn list_alerts(
    call: Call,
    Query(EndpointQuery { endpoint }): Query<EndpointQuery>,
) -> ApiResult {
    let read = call.db.read(move |reader| {
        endpoints::find_key(reader, endpoint)?;
        let (label, mut alerts) =
            (endpoint.map(|id| reader.label_of(id)).transpose()?, reader.alerts(clock::now())?);
        alerts.retain(|alert| label.is_none() || alert.endpoint_id.is_none() || alert.endpoint_id == label);
        Ok(alerts)
    });
    let (mut alerts, cannot_store) = (read.await, call.cannot_store());
    if cannot_store.is_some() && alerts.as_ref().is_err_and(ApiError::is_from_database) {
        alerts = Ok(Vec::new());
    }
    Ok(HttpResponse::Ok().json(AlertList {
        alerts: cannot_store.into_iter().chain(call.certificate_alert()).chain(alerts?).collect(),
    }))
}

/// Post a test message to each URL in `HOOKSHELF_ALERT_URL`.
#[utoipa::path(post, path = "/api/alerts/test",
    responses((status = 200, description = "How it went", body = AlertTest)))]
pub(crate) async fn test_alert(call: Call) -> ApiResult {
    let advice = "Set HOOKSHELF_ALERT_URL to your chat's incoming webhook, and restart the receiver.";
    Ok(HttpResponse::Ok()
        .json(alerts::test(&call).await.ok_or_else(|| ApiError::conflict("no_alert_url", advice))?))
}
