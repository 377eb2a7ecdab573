//! One delivery.

use actix_web::HttpResponse;
use actix_web::http::header;
use actix_web::web::Data;
use hookshelf_shared::model::{Delivery, DeliveryId};

use super::Reply;
use super::input::{Id, Identifies};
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
