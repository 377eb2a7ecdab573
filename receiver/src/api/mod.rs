//! The routes. They are registered from the OpenAPI document, so the two cannot drift apart.

mod configuration;
mod delivery;
mod input;
mod monitoring;
mod openapi;
mod signatures;
mod strict;
mod team;

use actix_web::http::{Method, StatusCode, header};
use actix_web::middleware::{DefaultHeaders, from_fn};
use actix_web::web::{self, ServiceConfig};
use actix_web::{HttpResponse, Resource, ResponseError, Route, guard};

use self::configuration::{apply, destinations, endpoints, learned_secret, transforms};
use self::delivery::{bulk_delete, bulk_replay, curl, deliveries, events, export, listing, pull, replay};
use self::monitoring::{health, incidents, metrics, traffic};
use self::signatures::{diagnosis, providers, recover, sample};
use self::team::{audit, erase, session, tokens};
use crate::access;
use crate::dashboard::{self, Dashboard};
use crate::db::blocking;
use crate::error::{ApiError, unknown_route};

type ApiResult = Result<HttpResponse, ApiError>;

macro_rules! operations {
    ($($module:ident::$handler:ident),* $(,)?) => {
        #[derive(utoipa::OpenApi)]
        #[openapi(paths($($module::$handler),*), components(schemas(crate::error::ErrorBody)))]
        struct Operations;

        fn handler(operation_id: &str) -> Option<Route> {
            match operation_id {
                $(stringify!($handler) => Some(web::to($module::$handler)),)*
                _ => None,
            }
        }
    };
}

// A module's name becomes its routes' tag in the OpenAPI document, so a released module must keep its name.
operations![
    endpoints::create_endpoint,
    endpoints::list_endpoints,
    endpoints::get_endpoint,
    endpoints::update_endpoint,
    endpoints::delete_endpoint,
    learned_secret::reveal_secret,
    destinations::create_destination,
    destinations::get_destination,
    destinations::update_destination,
    destinations::delete_destination,
    destinations::retry_destination,
    pull::claim_forward,
    pull::settle_forward,
    apply::apply,
    listing::list_endpoint_deliveries,
    listing::list_deliveries,
    export::export_deliveries,
    deliveries::get_delivery,
    deliveries::get_body,
    deliveries::get_details,
    deliveries::delete_delivery,
    bulk_delete::clear_deliveries,
    curl::get_curl,
    traffic::get_traffic,
    incidents::list_failures,
    incidents::get_stats,
    incidents::list_alerts,
    incidents::test_alert,
    transforms::preview_delivery,
    replay::replay_delivery,
    bulk_replay::replay_endpoint,
    providers::list_providers,
    diagnosis::verify,
    diagnosis::get_diagnosis,
    diagnosis::try_diagnosis,
    recover::recover,
    sample::send_sample,
    events::stream_events,
    health::health,
    health::ready,
    health::get_status,
    metrics::get_metrics,
    tokens::create_token,
    tokens::list_tokens,
    tokens::revoke_token,
    audit::list_audit_entries,
    erase::erase,
    session::get_session,
    session::sign_in,
    session::sign_out,
    openapi::get_openapi,
];

/// The paths that need no access check, apart from `/in`.
const OPEN: [&str; 2] = ["/healthz", "/readyz"];

pub fn health_only(config: &mut ServiceConfig) {
    config.service(resources(|path| path == "/healthz")).default_service(web::to(unknown_route));
}

pub fn admin_and_open(config: &mut ServiceConfig, dashboard: &Dashboard) {
    let headers = DefaultHeaders::new()
        .add((header::X_CONTENT_TYPE_OPTIONS, "nosniff"))
        .add((header::CACHE_CONTROL, "no-store"))
        .add((header::REFERRER_POLICY, "no-referrer"))
        .add((header::CONTENT_SECURITY_POLICY, dashboard::POLICY));
    let admin = web::scope("")
        .wrap(from_fn(access::guard))
        .wrap(headers)
        .service(resources(|path| !OPEN.contains(&path)))
        .configure(|config| dashboard.serve(config))
        .default_service(web::to(unknown_route));
    config.service(resources(|path| OPEN.contains(&path))).service(admin);
}

fn resources(wanted: impl Fn(&str) -> bool) -> Vec<Resource> {
    let paths = openapi::DOCUMENT.paths.paths.iter().filter(|(path, _)| wanted(path));
    let resource = |(path, item): (&'static String, &'static utoipa::openapi::PathItem)| {
        let mut resource = web::resource(path);
        let mut allowed = Vec::new();
        for (method, operation) in [
            (Method::GET, &item.get),
            (Method::HEAD, &item.get),
            (Method::POST, &item.post),
            (Method::PATCH, &item.patch),
            (Method::DELETE, &item.delete),
        ] {
            if let Some(operation) = operation
                && let Some(id) = &operation.operation_id
                && let Some(route) = handler(id)
            {
                let route =
                    if method.is_safe() { route } else { strict::refusing_other_input(route, operation) };
                allowed.push(method.to_string());
                resource = resource.route(access::gate(route, path, id).guard(guard::Method(method)));
            }
        }
        let allowed = allowed.join(", ");
        resource.default_service(web::to(move || std::future::ready(wrong_method(&allowed))))
    };
    paths.map(resource).collect()
}

/// A 200 whose JSON may be large, and so is written off the HTTP worker.
async fn large_json(value: impl serde::Serialize + Send + 'static) -> ApiResult {
    let json = blocking(move || serde_json::to_vec(&value)).await?.map_err(ApiError::internal)?;
    Ok(HttpResponse::Ok().content_type("application/json").body(json))
}

fn wrong_method(allowed: &str) -> HttpResponse {
    let message = format!("This route takes only {allowed}.");
    let mut response =
        ApiError::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", message).error_response();
    if let Ok(allowed) = allowed.try_into() {
        response.headers_mut().insert(header::ALLOW, allowed);
    }
    response
}
