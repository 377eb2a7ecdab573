//! Whether the receiver is up, can store, and has forwarders.

use actix_web::HttpResponse;
use actix_web::web::Data;
use hookshelf_base::Time;
use hookshelf_core::api::CertificateStatus;
use hookshelf_process::clock;
use hookshelf_signature::Provider;
use hookshelf_store::ServiceStatus;
use serde::Serialize;
use tokio::time::Instant;
use utoipa::ToSchema;

use crate::access::Call;
use crate::api::ApiResult;
use crate::error::ApiError;
use crate::presence::own_status;
use crate::spool::Spool;
use crate::state::State;

#[derive(Serialize, ToSchema)]
struct Health {
    /// Always `ok`.
    status: &'static str,
    version: &'static str,
    /// The ids of the providers that this release verifies.
    providers: Vec<&'static str>,
    /// Present if the dashboard has single sign-on.
    #[serde(skip_serializing_if = "Option::is_none")]
    oidc: Option<bool>,
}

/// Responds while the process runs, without touching the database.
#[utoipa::path(get, path = "/healthz", responses((status = 200, description = "It runs", body = Health)))]
pub(crate) async fn health(state: Data<State>) -> HttpResponse {
    let oidc = state.settings.oidc.as_ref().map(|_| true);
    let providers = Provider::all().map(|provider| provider.id).collect();
    HttpResponse::Ok().json(Health { status: "ok", version: env!("CARGO_PKG_VERSION"), providers, oidc })
}

#[derive(Serialize, ToSchema)]
struct Readiness {
    /// Always `ok`.
    status: &'static str,
}

/// Responds with 200 if the database takes a write or the spool has room, and else with 503, as when the receiver stops.
#[utoipa::path(get, path = "/readyz", responses((status = 200, description = "It can store", body = Readiness)))]
pub(crate) async fn ready(state: Data<State>) -> ApiResult {
    if state.drain.is_requested() {
        return Err(ApiError::stopping());
    }
    if state.spool.as_ref().is_some_and(Spool::is_ready) {
        return Ok(HttpResponse::Ok().json(Readiness { status: "ok" }));
    }
    let asked_at = Instant::now();
    // This route needs no token and each probe costs a disk sync, so requests that wait together share one probe.
    let mut last = state.last_probe.lock().await;
    if last.as_ref().is_none_or(|(ended_at, _)| *ended_at < asked_at) {
        let result = state.db.probe().await;
        *last = Some((Instant::now(), result));
    }
    last.iter().try_for_each(|(_, result)| result.clone())?;
    Ok(HttpResponse::Ok().json(Readiness { status: "ok" }))
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = ServerStatus)]
struct StatusView {
    #[serde(flatten)]
    service: ServiceStatus,
    /// The server's clock.
    now: Time,
    has_admin_token: bool,
    /// `null` unless this receiver serves HTTPS.
    certificate: Option<CertificateStatus>,
}

/// The receivers and forwarders that are alive, and the work that waits.
#[utoipa::path(get, path = "/api/status", responses((status = 200, description = "The status", body = StatusView)))]
pub(crate) async fn get_status(call: Call) -> ApiResult {
    let now = clock::now();
    let mut service = call.db.read(move |reader| Ok(reader.status(now)?)).await?;
    if call.spool.is_some() && call.caller.has_all_endpoints() {
        // It can write no heartbeat while it spools.
        let own = own_status(&call);
        service.receivers.retain(|receiver| receiver.id != own.id);
        service.receivers.insert(service.receivers.partition_point(|receiver| receiver.id < own.id), own);
    }
    Ok(HttpResponse::Ok().json(StatusView {
        service,
        now,
        has_admin_token: call.settings.admin_token.is_some(),
        certificate: call.certificates.as_ref().map(|certificates| certificates.status()),
    }))
}
