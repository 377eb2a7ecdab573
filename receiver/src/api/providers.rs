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
    /// Whether it tests the URL with a request that hookshelf answers.
    handshake: bool,
    /// Whether `signing: refresh` is possible.
    can_resign: bool,
    /// Whether a sample can be sent.
    can_sample: bool,
    /// False where no official source backs the scheme.
    confirmed: bool,
    /// A detail of a confirmed scheme that only third parties describe.
    unconfirmed_detail: Option<&'static str>,
    /// Whether repeats of an event can be told.
    has_event_id: bool,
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
        handshake: provider.has_handshake(),
        can_resign: provider.can_resign(),
        can_sample: provider.can_sample(),
        confirmed: provider.confirmed,
        unconfirmed_detail: provider.unconfirmed_detail,
        has_event_id: provider.has_event_id(),
    };
    HttpResponse::Ok().json(ProviderList { providers: Provider::all().map(view).collect() })
}
