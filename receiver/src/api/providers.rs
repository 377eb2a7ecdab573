//! The providers whose signatures hookshelf checks.

use actix_web::HttpResponse;
use hookshelf_shared::signature::Provider;
use serde::Serialize;
use utoipa::ToSchema;

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Provider)]
struct ProviderView {
    id: &'static str,
    name: &'static str,
    /// Where the provider shows the secret.
    secret_hint: &'static str,
    signs_url: bool,
    signs_time: bool,
}

#[derive(Serialize, ToSchema)]
struct ProviderList {
    providers: Vec<ProviderView>,
}

/// List the providers.
#[utoipa::path(get, path = "/api/providers", responses((status = 200, description = "All of them", body = ProviderList)))]
pub async fn list_providers() -> HttpResponse {
    let view = |provider: &Provider| ProviderView {
        id: provider.id,
        name: provider.name,
        secret_hint: provider.secret_hint,
        signs_url: provider.signs_url(),
        signs_time: provider.signs_time(),
    };
    HttpResponse::Ok().json(ProviderList { providers: Provider::all().map(view).collect() })
}
