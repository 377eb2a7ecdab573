//! Creating, reading, changing and deleting destinations.

use actix_web::{HttpRequest, HttpResponse};
use hookshelf_core::api::DestinationView;
use hookshelf_core::config::{self, DestinationFields, RouteChange};
use hookshelf_core::model::{Destination, DestinationId, Endpoint, EndpointId};
use hookshelf_store::Reader;

use super::save::save_route;
use super::views::ViewMaker;
use super::{endpoints, transforms};
use crate::access::Call;
use crate::api::ApiResult;
use crate::api::input::{Fields, Id, Json, ResourceId};
use crate::audit_draft::AuditDraft;
use crate::error::ApiError;

impl Fields for DestinationFields {
    const READ_ONLY: &'static [&'static str] = &[
        "id",
        "endpointId",
        "state",
        "pending",
        "concurrency",
        "hasSigningSecret",
        "hasPreviousSigningSecret",
        "recent",
        "nextProbeAt",
        "setAside",
        "lastError",
        "lastSeenAt",
        "online",
        "owner",
        "replaysByItself",
    ];
}

pub(crate) fn find(reader: Reader<'_>, id: DestinationId) -> Result<(Destination, Endpoint), ApiError> {
    let destination = reader.destination(id)?.ok_or_else(DestinationId::unknown)?;
    let endpoint = reader.endpoint_by_key(destination.endpoint)?.ok_or_else(DestinationId::unknown)?;
    Ok((destination, endpoint))
}

fn view(reader: Reader<'_>, views: &ViewMaker, id: DestinationId) -> Result<DestinationView, ApiError> {
    let route = reader.route_of(find(reader, id)?.1)?;
    views
        .with_limits(reader)?
        .destinations(&route)
        .into_iter()
        .find(|view| view.id == id)
        .ok_or_else(DestinationId::unknown)
}

/// Add a destination. It gets what arrives from now on.
#[utoipa::path(post, path = "/api/endpoints/{id}/destinations", params(("id" = EndpointId, Path)),
    request_body = DestinationFields,
    responses((status = 201, description = "The new destination", body = DestinationView)))]
pub(crate) async fn create_destination(
    call: Call,
    request: HttpRequest,
    Id(id): Id<EndpointId>,
    Json(fields): Json<DestinationFields>,
) -> ApiResult {
    transforms::check(&call, fields.transform(), None).await?;
    let (views, caller) = (ViewMaker::new(&call, &request), call.caller.clone());
    let created = call.db.write(move |txn| {
        txn.lock_configuration()?;
        let before = endpoints::find_route(**txn, id)?;
        let mut after = before.clone();
        config::add_destination(&mut after, fields, caller.as_owner())?;
        let key = before.endpoint.key;
        save_route(txn, &caller, &views, &RouteChange { before: Some(before), after })?;
        let newest = txn.destinations(key)?.pop().ok_or_else(DestinationId::unknown)?;
        view(**txn, &views, newest.id)
    });
    Ok(HttpResponse::Created().json(created.await?))
}

/// Read a destination.
#[utoipa::path(get, path = "/api/destinations/{id}", params(("id" = DestinationId, Path)),
    responses((status = 200, description = "The destination", body = DestinationView)))]
pub(crate) async fn get_destination(
    call: Call,
    request: HttpRequest,
    Id(id): Id<DestinationId>,
) -> ApiResult {
    let views = ViewMaker::new(&call, &request);
    Ok(HttpResponse::Ok().json(call.db.read(move |reader| view(reader, &views, id)).await?))
}

/// Change a destination. Every change except one to `filter` also applies to forwards that are already waiting.
#[utoipa::path(patch, path = "/api/destinations/{id}", params(("id" = DestinationId, Path)),
    request_body = DestinationFields,
    responses((status = 200, description = "The changed destination", body = DestinationView)))]
pub(crate) async fn update_destination(
    call: Call,
    request: HttpRequest,
    Id(id): Id<DestinationId>,
    Json(fields): Json<DestinationFields>,
) -> ApiResult {
    transforms::check(&call, fields.transform(), None).await?;
    let (views, caller) = (ViewMaker::new(&call, &request), call.caller.clone());
    let updated = call.db.write(move |txn| {
        txn.lock_configuration()?;
        let before = txn.route_of(find(**txn, id)?.1)?;
        let mut after = before.clone();
        config::change_destination(&mut after, id, fields)?;
        save_route(txn, &caller, &views, &RouteChange { before: Some(before), after })?;
        view(**txn, &views, id)
    });
    Ok(HttpResponse::Ok().json(updated.await?))
}

/// Delete a destination. Its waiting forwards fail.
#[utoipa::path(delete, path = "/api/destinations/{id}", params(("id" = DestinationId, Path)),
    responses((status = 204, description = "It is gone")))]
pub(crate) async fn delete_destination(call: Call, Id(id): Id<DestinationId>) -> ApiResult {
    let entry = AuditDraft::new(&call.caller, "destination.delete");
    let deleted = call.db.write_with_retries(move |txn| {
        txn.lock_configuration()?;
        let (destination, endpoint) = find(**txn, id)?;
        txn.delete_destination(&destination)?;
        entry.clone().on_destination(&endpoint, id, &destination.name.unwrap_or_default()).save(txn, ())
    });
    deleted.await?;
    call.chores.notify_one();
    Ok(HttpResponse::NoContent().finish())
}

/// Retry the destination's waiting forwards and probe its dead letters now, without waiting for their time.
#[utoipa::path(post, path = "/api/destinations/{id}/retry", params(("id" = DestinationId, Path)),
    responses((status = 204, description = "It is due")))]
pub(crate) async fn retry_destination(call: Call, Id(id): Id<DestinationId>) -> ApiResult {
    let mut after = None;
    loop {
        after =
            call.db.write_with_retries(move |txn| Ok(txn.retry_now(find(**txn, id)?.0.id, after)?)).await?;
        if after.is_none() {
            call.chores.notify_one();
            return Ok(HttpResponse::NoContent().finish());
        }
        call.between_batches().await?;
    }
}
