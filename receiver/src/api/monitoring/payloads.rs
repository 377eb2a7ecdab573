//! What stored payloads have in common: their event types, their schemas, and clues to failures.

use actix_web::HttpResponse;
use actix_web::web::Path;
use hookshelf_core::api::{ClueList, EventTypeList};
use hookshelf_core::model::{EndpointId, FailureKey};
use serde::Deserialize;
use utoipa::IntoParams;

use crate::access::Call;
use crate::api::configuration::endpoints;
use crate::api::input::{Id, Query};
use crate::api::{ApiResult, large_json};
use crate::error::ApiError;

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct SchemaQuery {
    /// Without it, the schema is of all the endpoint's events.
    event_type: Option<String>,
}

/// Find what a failure group's payloads have in common, and its destination's accepted ones of the same types do not.
///
/// It compares up to 200 of each. It gives no clue where nothing separates them, or there are too few to tell.
#[utoipa::path(get, tag = "incidents", path = "/api/failures/{key}/clues", params(("key" = FailureKey, Path)),
    responses((status = 200, description = "The clues", body = ClueList)))]
pub(crate) async fn get_clues(call: Call, key: Path<String>) -> ApiResult {
    let unknown = || ApiError::not_found("failure group");
    let key: FailureKey = key.parse().map_err(|_| unknown())?;
    let clues = call.db.scan(move |reader| reader.clues(key)?.ok_or_else(unknown)).await?;
    Ok(HttpResponse::Ok().json(ClueList { clues }))
}

/// List the event types of an endpoint's stored and verified deliveries.
#[utoipa::path(get, tag = "endpoints", path = "/api/endpoints/{id}/event-types", params(("id" = EndpointId, Path)),
    responses((status = 200, description = "The event types", body = EventTypeList)))]
pub(crate) async fn list_event_types(call: Call, Id(id): Id<EndpointId>) -> ApiResult {
    let event_types =
        call.db.scan(move |reader| Ok(reader.event_types(endpoints::find(reader, id)?.key)?)).await?;
    Ok(HttpResponse::Ok().json(EventTypeList { event_types }))
}

/// Get a JSON Schema that the newest 1,000 payloads of an event type satisfy. It has names and types, and no value.
#[utoipa::path(get, tag = "endpoints", path = "/api/endpoints/{id}/schema", params(("id" = EndpointId, Path), SchemaQuery),
    responses((status = 200, description = "The schema", body = Object)))]
pub(crate) async fn get_schema(
    call: Call,
    Id(id): Id<EndpointId>,
    Query(query): Query<SchemaQuery>,
) -> ApiResult {
    let schema = call.db.scan(move |reader| {
        let schema = reader.schema(endpoints::find(reader, id)?.key, query.event_type.as_deref())?;
        schema.ok_or_else(|| ApiError::not_found("event with a body of JSON or a form"))
    });
    large_json(schema.await?).await
}
