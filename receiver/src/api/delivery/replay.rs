//! Sending stored deliveries again.

use actix_web::HttpResponse;
use bytes::Bytes;
use data_encoding::BASE64_MIME_PERMISSIVE;
use hookshelf_base::{Invalid, Signing};
use hookshelf_core::model::{DeliveryId, DestinationId, DestinationUrl, Summary};
use hookshelf_store::{NotReplayed, PlannedReplay, ReplayTo};
use serde::Deserialize;
use serde_json::json;
use utoipa::ToSchema;

use crate::access::Call;
use crate::api::ApiResult;
use crate::api::input::{Fields, Id, Json, LARGEST_WITH_BODY, ResourceId, base64_body_bytes};
use crate::audit_draft::AuditDraft;
use crate::db::blocking;
use crate::error::ApiError;

/// With no `forwardUrl` or `destinationId`, the copy goes to the destinations that missed the delivery. If none did, it
/// goes where a new arrival would.
#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct ReplayFields {
    /// Send the copy only to this URL. A failed or dead original stays unresolved, since its destination still has not
    /// got the event.
    forward_url: Option<DestinationUrl>,
    /// Send it to this destination alone.
    destination_id: Option<DestinationId>,
    /// Overrides each destination's own `signing` setting.
    signing: Option<Signing>,
    /// Send the copy with this body. An edited copy is never treated as a duplicate, and does not resolve a failed or
    /// dead original. It is re-signed if the original verified and the scheme allows it.
    body_base64: Option<String>,
}

impl Fields for ReplayFields {
    const LARGEST: usize = LARGEST_WITH_BODY;

    fn long_text_bytes(body: &[u8]) -> usize {
        base64_body_bytes(body)
    }
}

/// Send a delivery again, as a new one: byte for byte, or with an edited body.
#[utoipa::path(post, path = "/api/deliveries/{id}/replay", params(("id" = DeliveryId, Path)),
    request_body = Option<ReplayFields>, responses((status = 201, description = "The copy", body = Summary)))]
pub(crate) async fn replay_delivery(
    call: Call,
    Id(id): Id<DeliveryId>,
    Json(fields): Json<ReplayFields>,
) -> ApiResult {
    Signing::check_override(fields.signing)?;
    let entry = AuditDraft::new(&call.caller, "delivery.replay").with_options(json!({
        "forwardUrl": fields.forward_url.as_ref().map(ToString::to_string),
        "destinationId": fields.destination_id,
        "signing": fields.signing,
        "edited": fields.body_base64.as_ref().map(|_| true),
    }));
    let to = match (fields.forward_url, fields.destination_id) {
        (Some(_), Some(_)) => {
            return Err(Invalid::new("forwardUrl", "give it or destinationId, not both").into());
        }
        (Some(url), None) => ReplayTo::Url(url.entered("forwardUrl", None)?),
        (None, Some(destination)) => ReplayTo::Destination(destination),
        (None, None) => ReplayTo::Destinations,
    };
    let body = match fields.body_base64 {
        Some(text) => Some(edited_body(&call, id, text).await?),
        None => None,
    };
    loop {
        let (to, body, entry, caller) = (to.clone(), body.clone(), entry.clone(), call.caller.clone());
        let plan =
            call.db.scan(move |reader| Ok(reader.plan_replay(id, &to, fields.signing, body)??)).await?;
        let written = call.db.write_with_retries(move |txn| {
            let copy = match txn.replay_as_planned(&plan)? {
                PlannedReplay::Done(copy) => copy,
                PlannedReplay::Refused(refusal) => return Err(refusal.into()),
                PlannedReplay::Outdated => return Ok(None),
            };
            let (copy, endpoint) = caller
                .view_of(**txn)
                .summary(copy)?
                .zip(txn.endpoint_of(copy)?)
                .ok_or_else(DeliveryId::unknown)?;
            entry.clone().on_part_of(&endpoint, id).save(txn, json!({ "copyId": copy.id }))?;
            Ok(Some(copy))
        });
        if let Some(copy) = written.await? {
            return Ok(HttpResponse::Created().json(copy));
        }
    }
}

async fn edited_body(call: &Call, id: DeliveryId, base64: String) -> Result<Bytes, ApiError> {
    let decoded = blocking(move || BASE64_MIME_PERMISSIVE.decode(base64.as_bytes())).await?;
    let body = decoded.map_err(|_| Invalid::new("bodyBase64", "is not base64"))?;
    let endpoint = call.db.read(move |reader| reader.endpoint_of(id)?.ok_or_else(DeliveryId::unknown));
    let limit = endpoint.await?.settings.body_limit(call.settings.max_body_bytes).verified;
    if body.len() > limit { Err(ApiError::body_too_large(limit).at("bodyBase64")) } else { Ok(body.into()) }
}

impl From<NotReplayed> for ApiError {
    fn from(refusal: NotReplayed) -> Self {
        match refusal {
            NotReplayed::UnknownDelivery => DeliveryId::unknown(),
            NotReplayed::UnknownDestination => {
                Invalid::new("destinationId", "must be the id of one of this endpoint's destinations").into()
            }
            NotReplayed::CannotResign => {
                let problem = "refresh needs a delivery that verified under the endpoint's provider, and a \
                    scheme that signs the content with a shared secret. Recover a refused one instead";
                Invalid::new("signing", problem).into()
            }
            NotReplayed::BodyNotKept => Self::conflict(
                "body_not_kept",
                "The body was not kept: it was over the limit, or over 1 MiB and did not verify. Raise maxBodyBytes or \
                 fix the secret, and have the provider send it again.",
            ),
            NotReplayed::NowhereToGo => Self::conflict(
                "no_destination",
                "No destination takes this delivery. Set the endpoint's forwardUrl, or give a forwardUrl here.",
            ),
        }
    }
}
