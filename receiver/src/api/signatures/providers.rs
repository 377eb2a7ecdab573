//! The providers whose signatures hookshelf checks.

use actix_web::HttpResponse;
use hookshelf_core::api::{ProviderList, ProviderView};
use hookshelf_signature::Provider;

/// List the providers.
#[utoipa::path(get, path = "/api/providers",
    responses((status = 200, description = "All of them", body = ProviderList)))]
pub(crate) async fn list_providers() -> HttpResponse {
    HttpResponse::Ok().json(ProviderList { providers: Provider::all().map(ProviderView::from).collect() })
}
