//! Creating, reading, changing and deleting endpoints.

use std::mem::take;

use actix_web::web::Data;
use actix_web::{HttpRequest, HttpResponse};
use hookshelf_shared::model::{Endpoint, EndpointId, EndpointKey, EndpointSettings};
use hookshelf_shared::store::Reader;
use serde::Serialize;
use utoipa::ToSchema;

use super::Reply;
use super::endpoint_fields::EndpointFields;
use super::input::{Id, Identifies, Json};
use super::views::{EndpointView, Viewer};
use crate::error::ApiError;
use crate::state::State;

#[derive(Serialize, ToSchema)]
struct EndpointList {
    endpoints: Vec<EndpointView>,
}

pub fn find(reader: Reader<'_>, id: EndpointId) -> Result<Endpoint, ApiError> {
    reader.endpoint(id)?.ok_or_else(EndpointId::unknown)
}

/// For a request that may be about one endpoint or all.
pub fn find_key(reader: Reader<'_>, id: Option<EndpointId>) -> Result<Option<EndpointKey>, ApiError> {
    id.map(|id| reader.endpoint_key(id)?.ok_or_else(EndpointId::unknown)).transpose()
}

/// Create an endpoint.
#[utoipa::path(post, path = "/api/endpoints", request_body = EndpointFields,
    responses((status = 201, description = "The new endpoint", body = EndpointView)))]
pub async fn create_endpoint(
    state: Data<State>,
    request: HttpRequest,
    Json(mut fields): Json<EndpointFields>,
) -> Reply {
    let (viewer, warnings) = (Viewer::new(&state, &request), take(&mut fields.warnings));
    let id = fields.id.map_or_else(EndpointId::random, Ok).map_err(ApiError::internal)?;
    let mut settings = EndpointSettings::default();
    let default = fields.apply(&mut settings)?;
    let created = state.db.write(move |txn| {
        let taken = || {
            ApiError::conflict("id_taken", "id: another endpoint has it; leave it out to get a new one")
                .at("id")
        };
        let mut endpoint = txn.create_endpoint(id, &settings)?.ok_or_else(taken)?;
        default.save(txn, &mut endpoint)?;
        Ok(viewer.endpoint(**txn, endpoint)?)
    });
    let mut created = created.await?;
    created.warnings.extend(warnings);
    Ok(HttpResponse::Created().json(created))
}

/// List all endpoints, oldest first.
#[utoipa::path(get, path = "/api/endpoints",
    responses((status = 200, description = "The endpoints", body = EndpointList)))]
pub async fn list_endpoints(state: Data<State>, request: HttpRequest) -> Reply {
    let viewer = Viewer::new(&state, &request);
    let endpoints = state.db.read(move |reader| {
        reader.endpoints()?.into_iter().map(|endpoint| Ok(viewer.endpoint(reader, endpoint)?)).collect()
    });
    Ok(HttpResponse::Ok().json(EndpointList { endpoints: endpoints.await? }))
}

/// Read an endpoint.
#[utoipa::path(get, path = "/api/endpoints/{id}", params(("id" = EndpointId, Path)),
    responses((status = 200, description = "The endpoint", body = EndpointView)))]
pub async fn get_endpoint(state: Data<State>, request: HttpRequest, Id(id): Id<EndpointId>) -> Reply {
    let viewer = Viewer::new(&state, &request);
    Ok(HttpResponse::Ok()
        .json(state.db.read(move |reader| Ok(viewer.endpoint(reader, find(reader, id)?)?)).await?))
}

/// Change an endpoint. The change holds for the very next request.
#[utoipa::path(patch, path = "/api/endpoints/{id}", params(("id" = EndpointId, Path)), request_body = EndpointFields,
    responses((status = 200, description = "The changed endpoint", body = EndpointView)))]
pub async fn update_endpoint(
    state: Data<State>,
    request: HttpRequest,
    Id(id): Id<EndpointId>,
    Json(mut fields): Json<EndpointFields>,
) -> Reply {
    let (viewer, warnings) = (Viewer::new(&state, &request), take(&mut fields.warnings));
    let updated = state.db.write(move |txn| {
        let mut endpoint = find(**txn, id)?;
        let default = fields.apply(&mut endpoint.settings)?;
        default.save(txn, &mut endpoint)?;
        txn.flush_ledger()?;
        Ok(viewer.endpoint(**txn, endpoint)?)
    });
    let mut updated = updated.await?;
    updated.warnings.extend(warnings);
    state.chores.notify_one();
    Ok(HttpResponse::Ok().json(updated))
}

/// Delete an endpoint and all its deliveries.
#[utoipa::path(delete, path = "/api/endpoints/{id}", params(("id" = EndpointId, Path)),
    responses((status = 204, description = "It is gone; its rows are removed in the background")))]
pub async fn delete_endpoint(state: Data<State>, Id(id): Id<EndpointId>) -> Reply {
    state.db.write(move |txn| Ok(txn.delete_endpoint(find(**txn, id)?.key)?)).await?;
    state.endpoints.forget(id);
    state.chores.notify_one();
    Ok(HttpResponse::NoContent().finish())
}
