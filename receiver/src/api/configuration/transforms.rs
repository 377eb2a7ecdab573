//! Checking a script before it is saved, and trying one on a stored delivery.

use std::sync::Arc;

use hookshelf_base::Invalid;
use hookshelf_core::api::Preview;
use hookshelf_core::config::ConfigError;
use hookshelf_core::model::{DeliveryId, DestinationId, SentRequest};
use hookshelf_core::outbound::Edits;
use hookshelf_send::transform::protocol::Fault;
use hookshelf_send::transform::{Run, Subject};
use hookshelf_signature::Event;
use serde::Deserialize;
use utoipa::ToSchema;

use crate::access::Call;
use crate::api::input::{Fields, Id, Json, ResourceId};
use crate::api::{ApiResult, large_json};
use crate::error::ApiError;

/// Give either `transform` or `destinationId`.
#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct PreviewFields {
    #[schema(value_type = Option<String>)]
    transform: Option<Arc<str>>,
    /// Use this destination's script.
    destination_id: Option<DestinationId>,
}

impl Fields for PreviewFields {}

fn unavailable(fault: &Fault) -> ApiError {
    ApiError::unavailable("transform_unavailable", &fault.to_string())
}

/// Checks a script before it is saved. If the request has many destinations, `within` is this one's path for the error,
/// such as `endpoints[0].destinations[1]`.
pub(crate) async fn check(call: &Call, script: Option<&str>, within: Option<&str>) -> Result<(), ApiError> {
    let Some(script) = script else { return Ok(()) };
    let checked = call.transforms.check(script).await.map_err(|fault| unavailable(&fault))?;
    Ok(checked.map_err(|invalid| within.into_iter().fold(ConfigError::from(invalid), ConfigError::within))?)
}

/// Run a transform on a stored delivery, and send nothing.
///
/// The result lacks the headers that hookshelf and the destination add, and is not re-signed. A script that fails gives
/// 200 with `error`.
#[utoipa::path(post, path = "/api/deliveries/{id}/preview", params(("id" = DeliveryId, Path)),
    request_body = PreviewFields,
    responses((status = 200, description = "The request that would be sent", body = Preview)))]
pub(crate) async fn preview_delivery(
    call: Call,
    Id(id): Id<DeliveryId>,
    Json(fields): Json<PreviewFields>,
) -> ApiResult {
    let stored = call.db.scan(move |reader| {
        let (summary, payload) =
            reader.summary(id)?.zip(reader.payload(id)?).ok_or_else(DeliveryId::unknown)?;
        let endpoint = reader.endpoint_of(id)?.ok_or_else(DeliveryId::unknown)?;
        let script = match (fields.transform, fields.destination_id) {
            (Some(script), None) => Some(script),
            (None, Some(id)) => {
                let own = reader.destination(id)?.filter(|destination| destination.endpoint == endpoint.key);
                own.ok_or(hookshelf_store::NotReplayed::UnknownDestination)?.settings.transform
            }
            _ => return Err(Invalid::new("transform", "give it or destinationId, and not both").into()),
        };
        Ok((script, Event { id: summary.event_id, kind: summary.event_type }, payload, endpoint.settings))
    });
    let (script, event, payload, endpoint) = stored.await?;
    let unchanged = || {
        let same = Edits::none(&payload).apply(payload.clone(), None, &endpoint);
        same.map(|same| same.preview()).unwrap_or_default()
    };
    let Some(script) = script else { return large_json(Preview { request: unchanged(), error: None }).await };
    let subject = Subject { id, event: &event, payload: payload.clone(), endpoint: &endpoint };
    let Run { result, logs } = call.transforms.run(None, &script, subject).await;
    let (request, error) = match result {
        Ok(Some(rewritten)) => (rewritten.preview(), None),
        Ok(None) => (SentRequest { cancelled: true, ..unchanged() }, None),
        Err(Fault::Script(problem)) => (unchanged(), Some(problem)),
        Err(fault) => return Err(unavailable(&fault)),
    };
    large_json(Preview { request: SentRequest { logs, ..request }, error }).await
}
