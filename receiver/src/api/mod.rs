//! The routes. They are registered from the OpenAPI document, so the two cannot drift apart.

mod configuration;
mod delivery;
mod input;
mod monitoring;
mod openapi;
mod signatures;
mod strict;
mod team;

use std::collections::BTreeMap;

use actix_web::http::{Method, StatusCode, header};
use actix_web::middleware::{DefaultHeaders, from_fn};
use actix_web::web::{self, ServiceConfig};
use actix_web::{HttpResponse, Resource, ResponseError, Route, guard};
use utoipa::openapi::PathItem;

use self::configuration::{
    apply, destinations, endpoints, learned_secret, provider_api, selectors, transforms,
};
use self::delivery::{
    bulk_delete, bulk_replay, curl, deliveries, events, export, listing, pull, replay, withdraw,
};
use self::monitoring::{health, incidents, metrics, payloads, traffic};
use self::signatures::{diagnosis, providers, recover, sample};
use self::team::{audit, erase, session, single_sign_on, tokens};
use crate::access;
use crate::access::policy::Action;
use crate::dashboard::{self, Dashboard};
use crate::db::blocking;
use crate::error::{ApiError, unknown_route};

type ApiResult = Result<HttpResponse, ApiError>;

macro_rules! operations {
    ($($module:ident::$handler:ident => $action:ident),* $(,)?) => {
        #[derive(utoipa::OpenApi)]
        #[openapi(paths($($module::$handler),*), components(schemas(crate::error::ErrorBody)))]
        struct Operations;

        fn handler(operation_id: &str) -> Option<(Route, Action)> {
            match operation_id {
                $(stringify!($handler) => Some((web::to($module::$handler), Action::$action)),)*
                _ => None,
            }
        }
    };
}

// Each handler, with the action that a token's role must allow.
// A module's name becomes its routes' tag in the OpenAPI document, so a released module must keep its name.
operations![
    endpoints::create_endpoint => Administer,
    endpoints::list_endpoints => Watch,
    endpoints::get_endpoint => Watch,
    endpoints::update_endpoint => Administer,
    endpoints::delete_endpoint => Administer,
    selectors::preview_selectors => Administer,
    learned_secret::reveal_secret => Administer,
    provider_api::connect => Administer,
    provider_api::catch_up_now => Resend,
    destinations::create_destination => CreateDestination,
    destinations::get_destination => Read,
    destinations::update_destination => UpdateDestination,
    destinations::delete_destination => Listen,
    destinations::retry_destination => Resend,
    pull::claim_forward => Listen,
    pull::settle_forward => Listen,
    apply::apply => Administer,
    listing::list_endpoint_deliveries => Read,
    listing::list_deliveries => Read,
    export::export_deliveries => Read,
    deliveries::get_delivery => Read,
    deliveries::get_body => Read,
    deliveries::get_details => Read,
    deliveries::delete_delivery => Administer,
    bulk_delete::clear_deliveries => Administer,
    curl::get_curl => Read,
    traffic::get_traffic => Watch,
    incidents::list_failures => Read,
    payloads::get_clues => Read,
    payloads::list_event_types => Read,
    payloads::get_schema => Read,
    incidents::get_stats => Watch,
    incidents::list_alerts => Watch,
    incidents::test_alert => Administer,
    transforms::preview_delivery => Administer,
    replay::replay_delivery => ReplayOne,
    bulk_replay::replay_endpoint => Resend,
    withdraw::cancel_deliveries => Resend,
    withdraw::dismiss_deliveries => Resend,
    providers::list_providers => Watch,
    diagnosis::verify => Administer,
    diagnosis::get_diagnosis => Read,
    diagnosis::try_diagnosis => Administer,
    recover::recover => Resend,
    sample::send_sample => Administer,
    events::stream_events => Read,
    health::health => Open,
    health::ready => Open,
    health::get_status => Watch,
    metrics::get_metrics => Watch,
    tokens::create_token => Administer,
    tokens::list_tokens => Administer,
    tokens::revoke_token => Administer,
    audit::list_audit_entries => Administer,
    erase::erase => Administer,
    session::get_session => Watch,
    session::sign_in => Open,
    session::sign_out => Watch,
    single_sign_on::start_single_sign_on => Open,
    single_sign_on::finish_single_sign_on => Open,
    openapi::get_openapi => Watch,
];

/// The paths that need no access check, apart from `/in`.
const OPEN: [&str; 2] = ["/healthz", "/readyz"];

pub(crate) fn health_only(config: &mut ServiceConfig) {
    add_routes(config, |path| path == "/healthz");
    config.default_service(web::to(unknown_route));
}

pub(crate) fn admin_and_open(config: &mut ServiceConfig, dashboard: &Dashboard) {
    let headers = DefaultHeaders::new()
        .add((header::X_CONTENT_TYPE_OPTIONS, "nosniff"))
        .add((header::CACHE_CONTROL, "no-store"))
        .add((header::REFERRER_POLICY, "no-referrer"))
        .add((header::CONTENT_SECURITY_POLICY, dashboard::POLICY));
    let admin = web::scope("")
        .wrap(from_fn(access::guard))
        .wrap(headers)
        .configure(|config| add_routes(config, |path| !OPEN.contains(&path)))
        .configure(|config| dashboard.serve(config))
        .default_service(web::to(unknown_route));
    add_routes(config, |path| OPEN.contains(&path));
    config.service(admin);
}

/// The paths that start with the same `…/{id}` share a scope. The router would otherwise run a regex for each in turn.
fn add_routes(config: &mut ServiceConfig, wanted: impl Fn(&str) -> bool) {
    let mut scopes: BTreeMap<String, Vec<Resource>> = BTreeMap::new();
    for (path, item) in openapi::DOCUMENT.paths.paths.iter().filter(|(path, _)| wanted(path)) {
        if let Some((start, rest)) = path.split_once("{id}") {
            let resource = with_methods(web::resource(rest), path, item);
            scopes.entry(format!("{start}{{id}}")).or_default().push(resource);
        } else {
            config.service(with_methods(web::resource(path), path, item));
        }
    }
    for (start, resources) in scopes {
        config.service(web::scope(&start).service(resources).default_service(web::to(unknown_route)));
    }
}

fn with_methods(mut resource: Resource, path: &str, item: &'static PathItem) -> Resource {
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
            && let Some((route, action)) = handler(id)
        {
            let route = if method.is_safe() { route } else { strict::refusing_other_input(route, operation) };
            allowed.push(method.to_string());
            resource = resource.route(access::gate(route, path, action).guard(guard::Method(method)));
        }
    }
    let allowed = allowed.join(", ");
    resource.default_service(web::to(move || std::future::ready(wrong_method(&allowed))))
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
