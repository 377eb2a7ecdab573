//! Whether the receiver is up.

use actix_web::HttpResponse;
use hookshelf_shared::signature::Provider;
use serde::Serialize;
use utoipa::ToSchema;

#[derive(Serialize, ToSchema)]
struct Health {
    /// Always `ok`.
    status: &'static str,
    version: &'static str,
    /// The ids of the providers that this release verifies.
    providers: Vec<&'static str>,
}

/// Answers while the process runs, without touching the database.
#[utoipa::path(get, path = "/healthz", responses((status = 200, description = "It runs", body = Health)))]
pub async fn health() -> HttpResponse {
    let providers = Provider::all().map(|provider| provider.id).collect();
    HttpResponse::Ok().json(Health { status: "ok", version: env!("CARGO_PKG_VERSION"), providers })
}
