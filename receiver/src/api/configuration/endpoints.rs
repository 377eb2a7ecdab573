//! Creating, reading, changing and deleting endpoints.

use actix_web::{HttpRequest, HttpResponse};
use hookshelf_base::{Invalid, check_range};
use hookshelf_core::api::{EndpointList, EndpointView};
use hookshelf_core::config::{self, ConfigError, EndpointFields, Object, RouteChange};
use hookshelf_core::model::{Endpoint, EndpointId, EndpointKey, Route};
use hookshelf_store::{Chore, Reader};
use serde::Deserialize;
use serde_json::Value;
use utoipa::IntoParams;

use super::save::save_route;
use super::views::ViewMaker;
use crate::access::Call;
use crate::api::input::{Fields, Id, Json, Query, ResourceId};
use crate::api::{ApiResult, large_json};
use crate::audit_draft::AuditDraft;
use crate::error::ApiError;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct PageQuery {
    #[param(minimum = 1, maximum = 1000)]
    limit: Option<usize>,
    /// The `nextAfter` of the previous page, even if that endpoint has been deleted since.
    after: Option<EndpointId>,
}

/// The body of a request that creates or changes an endpoint. It collects a warning if `url` or `destinations`, which
/// are read-only, look like an attempt to say where deliveries go.
#[derive(Deserialize)]
#[serde(transparent)]
pub(crate) struct EndpointRequest {
    fields: EndpointFields,
    #[serde(skip)]
    warnings: Vec<String>,
}

impl Fields for EndpointRequest {
    const READ_ONLY: &'static [&'static str] = &[
        "url",
        "alias",
        "hasSecret",
        "canResign",
        "hasPreviousSecret",
        "hasVerifyToken",
        "canRevealSecret",
        "hasSigningSecret",
        "destinations",
        "counts",
        "health",
        "createdAt",
        "warnings",
        "setAside",
        "catchUp",
    ];

    fn note_ignored(&mut self, ignored: &Object) {
        // No warning is needed if the body was copied from a GET: its `url` then has `/in/`, and its destinations have
        // ids.
        if ignored.get("url").and_then(Value::as_str).is_some_and(|url| !url.contains("/in/")) {
            self.warnings
                .push("url was ignored: it is where senders call. Your app's goes in forwardUrl.".into());
        }
        let mut destinations = ignored.get("destinations").and_then(Value::as_array).into_iter().flatten();
        if destinations.any(|destination| destination["id"].is_null()) {
            self.warnings
                .push("destinations was ignored: add each with POST /api/endpoints/:id/destinations.".into());
        }
    }
}

pub(crate) fn find(reader: Reader<'_>, id: EndpointId) -> Result<Endpoint, ApiError> {
    reader.endpoint(id)?.ok_or_else(EndpointId::unknown)
}

pub(crate) fn find_route(reader: Reader<'_>, id: EndpointId) -> Result<Route, ApiError> {
    Ok(reader.route_of(find(reader, id)?)?)
}

/// Finds an endpoint for work that depends on its settings. Fails if it is set aside, meaning that they cannot be read.
pub(crate) fn find_readable(reader: Reader<'_>, id: EndpointId) -> Result<Route, ApiError> {
    let route = find_route(reader, id)?;
    match route.set_aside() {
        Some(reason) => Err(ConfigError::set_aside(reason).into()),
        None => Ok(route),
    }
}

/// For a request that may be about one endpoint or all.
pub(crate) fn find_key(reader: Reader<'_>, id: Option<EndpointId>) -> Result<Option<EndpointKey>, ApiError> {
    id.map(|id| reader.endpoint_key(id)?.ok_or_else(EndpointId::unknown)).transpose()
}

/// Create an endpoint.
#[utoipa::path(post, path = "/api/endpoints", request_body = EndpointFields,
    responses((status = 201, description = "The new endpoint", body = EndpointView)))]
pub(crate) async fn create_endpoint(
    call: Call,
    request: HttpRequest,
    Json(EndpointRequest { fields, warnings }): Json<EndpointRequest>,
) -> ApiResult {
    let (views, caller) = (ViewMaker::new(&call, &request), call.caller.clone());
    let after = config::new_endpoint(fields, EndpointId::random().map_err(ApiError::internal)?)?;
    let created = call.db.write(move |txn| {
        let id = after.endpoint.id;
        let is_saved = save_route(txn, &caller, &views, &RouteChange { before: None, after })?;
        if is_saved { views.read(**txn, id) } else { Err(ConfigError::id_taken().into()) }
    });
    let mut created = created.await?;
    created.warnings.extend(warnings);
    Ok(HttpResponse::Created().json(created))
}

/// List endpoints, oldest first: all of them, or a page.
#[utoipa::path(get, path = "/api/endpoints", params(PageQuery),
    responses((status = 200, description = "The endpoints", body = EndpointList)))]
pub(crate) async fn list_endpoints(
    call: Call,
    request: HttpRequest,
    Query(PageQuery { limit, after }): Query<PageQuery>,
) -> ApiResult {
    check_range("limit", limit, 1..=1000)?;
    let views = ViewMaker::new(&call, &request);
    let list = call.db.scan(move |reader| {
        // One more than the limit tells whether there is a next page.
        let found = reader.endpoints_after(after, limit.map_or(usize::MAX, |limit| limit + 1))?;
        let mut endpoints = found.ok_or_else(|| Invalid::new("after", "must be the id of an endpoint"))?;
        let has_more = limit.is_some_and(|limit| endpoints.len() > limit) && endpoints.pop().is_some();
        let endpoints = views.read_all(reader, endpoints)?;
        let next_after = endpoints.last().map(|last| last.id).filter(|_| has_more);
        Ok(EndpointList { endpoints, next_after: (limit.is_some() || after.is_some()).then_some(next_after) })
    });
    large_json(list.await?).await
}

/// Read an endpoint.
#[utoipa::path(get, path = "/api/endpoints/{id}", params(("id" = EndpointId, Path)),
    responses((status = 200, description = "The endpoint", body = EndpointView)))]
pub(crate) async fn get_endpoint(call: Call, request: HttpRequest, Id(id): Id<EndpointId>) -> ApiResult {
    let views = ViewMaker::new(&call, &request);
    Ok(HttpResponse::Ok().json(call.db.read(move |reader| views.read(reader, id)).await?))
}

/// Change an endpoint. The change holds for the very next request.
#[utoipa::path(patch, path = "/api/endpoints/{id}", params(("id" = EndpointId, Path)), request_body = EndpointFields,
    responses((status = 200, description = "The changed endpoint", body = EndpointView)))]
pub(crate) async fn update_endpoint(
    call: Call,
    request: HttpRequest,
    Id(id): Id<EndpointId>,
    Json(EndpointRequest { fields, warnings }): Json<EndpointRequest>,
) -> ApiResult {
    let (views, caller) = (ViewMaker::new(&call, &request), call.caller.clone());
    let updated = call.db.write(move |txn| {
        txn.lock_configuration()?;
        let before = find_route(**txn, id)?;
        let mut after = before.clone();
        config::change_endpoint(&mut after, fields)?;
        let has_lost_destination = after.destinations.len() < before.destinations.len();
        save_route(txn, &caller, &views, &RouteChange { before: Some(before), after })?;
        if has_lost_destination {
            txn.work_on(Chore::FailAbandoned)?;
        }
        views.read(**txn, id)
    });
    let mut updated = updated.await?;
    updated.warnings.extend(warnings);
    call.chores.notify_one();
    Ok(HttpResponse::Ok().json(updated))
}

/// Delete an endpoint and all its deliveries.
#[utoipa::path(delete, path = "/api/endpoints/{id}", params(("id" = EndpointId, Path)),
    responses((status = 204, description = "It is gone; its rows are removed in the background")))]
pub(crate) async fn delete_endpoint(call: Call, Id(id): Id<EndpointId>) -> ApiResult {
    let entry = AuditDraft::new(&call.caller, "endpoint.delete");
    let deleted = call.db.write(move |txn| {
        txn.lock_configuration()?;
        let endpoint = find(**txn, id)?;
        txn.delete_endpoint(endpoint.key)?;
        entry.on_endpoint(&endpoint).save(txn, ())
    });
    deleted.await?;
    call.endpoints.forget(id);
    call.chores.notify_one();
    Ok(HttpResponse::NoContent().finish())
}
