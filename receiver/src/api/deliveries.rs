//! One delivery.

use actix_web::HttpResponse;
use actix_web::http::header;
use actix_web::web::Data;
use hookshelf_shared::model::{Delivery, DeliveryId, Details, EndpointId};

use super::input::{Id, Identifies};
use super::{Reply, endpoints};
use crate::db::blocking;
use crate::error::ApiError;
use crate::state::State;

/// Read a delivery with its headers, body and attempts.
#[utoipa::path(get, path = "/api/deliveries/{id}", params(("id" = DeliveryId, Path)),
    responses((status = 200, description = "The delivery", body = Delivery)))]
pub async fn get_delivery(state: Data<State>, Id(id): Id<DeliveryId>) -> Reply {
    let delivery = state.db.read(move |reader| reader.delivery(id)?.ok_or_else(DeliveryId::unknown)).await?;
    // The body may be 64 MiB.
    let json = blocking(move || serde_json::to_vec(&delivery)).await?.map_err(ApiError::internal)?;
    Ok(HttpResponse::Ok().content_type("application/json").body(json))
}

/// Download a delivery's body.
#[utoipa::path(get, path = "/api/deliveries/{id}/body", params(("id" = DeliveryId, Path)),
    responses((status = 200, description = "The bytes as they arrived", content_type = "application/octet-stream")))]
pub async fn get_body(state: Data<State>, Id(id): Id<DeliveryId>) -> Reply {
    let payload = state.db.read(move |reader| reader.payload(id)?.ok_or_else(DeliveryId::unknown)).await?;
    Ok(HttpResponse::Ok()
        .content_type("application/octet-stream")
        .insert_header((header::CONTENT_DISPOSITION, format!("attachment; filename=\"{id}.bin\"")))
        .body(payload.body))
}

/// Read a delivery without its body.
#[utoipa::path(get, path = "/api/deliveries/{id}/details", params(("id" = DeliveryId, Path)),
    responses((status = 200, description = "All but the body", body = Details)))]
pub async fn get_details(state: Data<State>, Id(id): Id<DeliveryId>) -> Reply {
    Ok(HttpResponse::Ok()
        .json(state.db.read(move |reader| reader.details(id)?.ok_or_else(DeliveryId::unknown)).await?))
}

/// Delete a delivery, even a pending one. Its event id stays known.
#[utoipa::path(delete, path = "/api/deliveries/{id}", params(("id" = DeliveryId, Path)),
    responses((status = 204, description = "It is gone")))]
pub async fn delete_delivery(state: Data<State>, Id(id): Id<DeliveryId>) -> Reply {
    state.db.write(move |txn| txn.delete_delivery(id)?.then_some(()).ok_or_else(DeliveryId::unknown)).await?;
    Ok(HttpResponse::NoContent().finish())
}

/// Delete an endpoint's deliveries, except those that are pending or that arrive meanwhile.
#[utoipa::path(delete, path = "/api/endpoints/{id}/deliveries", params(("id" = EndpointId, Path)),
    responses((status = 204, description = "They are gone")))]
pub async fn clear_deliveries(state: Data<State>, Id(id): Id<EndpointId>) -> Reply {
    let (endpoint, last) = state
        .db
        .read(move |reader| Ok((endpoints::find(reader, id)?.key, reader.last_delivery_id()?)))
        .await?;
    while state.db.write(move |txn| Ok(txn.clear_deliveries(endpoint, last)?)).await? {
        state.between_batches().await?;
    }
    Ok(HttpResponse::NoContent().finish())
}
