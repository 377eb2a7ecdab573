//! Reading and deleting one delivery.

use std::convert::Infallible;

use actix_web::HttpResponse;
use actix_web::body::SizedStream;
use actix_web::http::header;
use futures_util::future::Either;
use futures_util::stream;
use hookshelf_core::model::{Delivery, DeliveryId, Details};
use hookshelf_store::StoredDelivery;

use super::delivery_json::DeliveryJson;
use crate::access::Call;
use crate::api::input::{Id, ResourceId};
use crate::api::{ApiResult, large_json};
use crate::audit_draft::AuditDraft;
use crate::db::blocking;
use crate::error::ApiError;

/// Read a delivery with its headers, body and attempts.
#[utoipa::path(get, path = "/api/deliveries/{id}", params(("id" = DeliveryId, Path)),
    responses((status = 200, description = "The delivery", body = Delivery)))]
pub(crate) async fn get_delivery(call: Call, Id(id): Id<DeliveryId>) -> ApiResult {
    // Handing over to another thread takes longer than writing a small delivery. A large one is written after
    // the read has ended, so that it does not keep a connection.
    let read = call.db.read(move |reader| {
        let stored = reader.stored_delivery(id)?.ok_or_else(DeliveryId::unknown)?;
        Ok(if is_quick_to_write(&stored) {
            Either::Left(Written::of(stored)?)
        } else {
            Either::Right(stored)
        })
    });
    let written = match read.await? {
        Either::Left(written) => written,
        Either::Right(stored) => blocking(move || Written::of(stored)).await??,
    };
    let mut response = HttpResponse::Ok();
    response.content_type("application/json");
    Ok(match written {
        Written::Whole(json) => response.body(json),
        Written::InPieces { json, length } => {
            response.body(SizedStream::new(length, stream::iter(json.into_pieces().map(Ok::<_, Infallible>))))
        }
    })
}

enum Written {
    Whole(Vec<u8>),
    InPieces { json: DeliveryJson, length: u64 },
}

impl Written {
    fn of(stored: StoredDelivery) -> Result<Self, ApiError> {
        let json = DeliveryJson::new(stored).map_err(ApiError::internal)?;
        if json.is_small() {
            let mut whole = Vec::new();
            json.write_whole(&mut whole);
            return Ok(Self::Whole(whole));
        }
        let length = json.clone().into_pieces().map(|piece| piece.len() as u64).sum();
        Ok(Self::InPieces { json, length })
    }
}

fn is_quick_to_write(StoredDelivery { details, .. }: &StoredDelivery) -> bool {
    details.summary.size <= 64 << 10 && details.attempt_history.len() <= 16
}

/// Download a delivery's body.
#[utoipa::path(get, path = "/api/deliveries/{id}/body", params(("id" = DeliveryId, Path)),
    responses((status = 200, description = "The bytes as they arrived", content_type = "application/octet-stream")))]
pub(crate) async fn get_body(call: Call, Id(id): Id<DeliveryId>) -> ApiResult {
    let payload =
        call.db.read(move |reader| reader.shown_payload(id)?.ok_or_else(DeliveryId::unknown)).await?;
    Ok(HttpResponse::Ok()
        .content_type("application/octet-stream")
        .insert_header((header::CONTENT_DISPOSITION, format!("attachment; filename=\"{id}.bin\"")))
        .body(payload.body))
}

/// Read a delivery without its body.
#[utoipa::path(get, path = "/api/deliveries/{id}/details", params(("id" = DeliveryId, Path)),
    responses((status = 200, description = "All but the body", body = Details)))]
pub(crate) async fn get_details(call: Call, Id(id): Id<DeliveryId>) -> ApiResult {
    large_json(call.db.read(move |reader| reader.details(id)?.ok_or_else(DeliveryId::unknown)).await?).await
}

/// Delete a delivery, even a pending one. A later request with its event id still counts as a duplicate.
#[utoipa::path(delete, path = "/api/deliveries/{id}", params(("id" = DeliveryId, Path)),
    responses((status = 204, description = "It is gone")))]
pub(crate) async fn delete_delivery(call: Call, Id(id): Id<DeliveryId>) -> ApiResult {
    let entry = AuditDraft::new(&call.caller, "delivery.delete");
    let deleted = call.db.write_with_retries(move |txn| {
        let endpoint = txn.endpoint_of(id)?.ok_or_else(DeliveryId::unknown)?;
        txn.delete_delivery(id)?.then_some(()).ok_or_else(DeliveryId::unknown)?;
        entry.clone().on_part_of(&endpoint, id).save(txn, ())
    });
    deleted.await?;
    Ok(HttpResponse::NoContent().finish())
}
