//! Sends a made-up event through ingest, so the whole path can be tried without the provider.

use actix_web::{HttpRequest, HttpResponse};
use hookshelf_base::{Invalid, Time};
use hookshelf_core::model::{DeliveryId, Endpoint, EndpointId, Payload, SAMPLE_HEADER, Summary, Target};
use hookshelf_signature::Sample;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use utoipa::ToSchema;

use crate::access::Call;
use crate::api::ApiResult;
use crate::api::input::{Fields, Id, Json, ResourceId};
use crate::error::ApiError;
use crate::ingest::{self};
use crate::origin::{base_url, headers_of};

/// What a sample takes from the API's request, so that it seems to have come by the same way.
const ORIGIN_HEADERS: [&str; 3] = ["host", "x-forwarded-proto", "x-forwarded-host"];

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct SampleFields {
    event_type: Option<String>,
    /// A string is sent as it is, and any other value as JSON. If the provider puts the event's id or type in the body,
    /// the ones in this body are used.
    #[schema(value_type = Value, required = false)]
    body: Option<Value>,
}

impl Fields for SampleFields {}

/// Put a sample, signed as the endpoint's provider would sign it, through ingest.
#[utoipa::path(post, path = "/api/endpoints/{id}/send", params(("id" = EndpointId, Path)),
    request_body = Option<SampleFields>, responses((status = 201, description = "The sample", body = Summary)))]
pub(crate) async fn send_sample(
    call: Call,
    request: HttpRequest,
    Id(id): Id<EndpointId>,
    Json(fields): Json<SampleFields>,
) -> ApiResult {
    let kind = fields.event_type.as_deref().map(str::trim).filter(|kind| !kind.is_empty());
    if kind.is_some_and(|kind| kind.len() > 200 || kind.contains(char::is_control)) {
        return Err(Invalid::new("eventType", "must be one line of at most 200 bytes").into());
    }
    let body = fields.body.map(|body| body.as_str().map_or_else(|| body.to_string(), str::to_owned));
    body.as_deref().map(check_json).transpose()?;
    let mut origin = headers_of(&request);
    origin.retain(|name| ORIGIN_HEADERS.contains(&name));
    let url = format!("{}/in/{id}", base_url(&call.settings, &origin));
    let stored = ingest::store_own(&call, id, |endpoint, now| {
        let sample = make(endpoint, &url, kind, body.clone(), now)?;
        let marks = [("user-agent", &b"hookshelf"[..]), (SAMPLE_HEADER, b"1")];
        Ok(Payload {
            method: "POST".into(),
            target: Target(format!("/in/{id}{}", sample.query)),
            remote_address: None,
            headers: origin.iter().chain(marks).chain(sample.headers.iter()).collect(),
            body: sample.body.into(),
        })
    });
    let dropped = || {
        ApiError::conflict("dropped", "The sample was refused, and the endpoint has no more room for those.")
    };
    let id = stored.await?.id.ok_or_else(dropped)?;
    let summary = call.db.read(move |reader| reader.summary(id)?.ok_or_else(DeliveryId::unknown));
    Ok(HttpResponse::Created().json(summary.await?))
}

/// A body that starts like JSON is meant as JSON, in one value or in several lines.
fn check_json(body: &str) -> Result<(), Invalid> {
    let mut values = serde_json::Deserializer::from_str(body).into_iter::<IgnoredAny>();
    match values.find_map(Result::err).filter(|_| body.trim_start().starts_with(['{', '['])) {
        Some(error) => Err(Invalid::new("body", format!("is not valid JSON: {error}"))),
        None => Ok(()),
    }
}

fn make(
    endpoint: &Endpoint,
    url: &str,
    kind: Option<&str>,
    body: Option<String>,
    now: Time,
) -> Result<Sample, Invalid> {
    let Some(verifier) = endpoint.settings.verifier() else { return Ok(Sample::unsigned(kind, body)) };
    // Small enough that JavaScript reads it exactly where it is a number.
    let serial = rand::random_range(1..1 << 53);
    let can_sign = || verifier.sample(url, None, None, serial, now).is_some();
    verifier.sample(url, kind, body, serial, now).ok_or_else(|| {
        if can_sign() {
            Invalid::new("body", "cannot be signed in this provider's scheme; give a JSON object, or none")
        } else {
            Invalid::new(
                "secret",
                "is one that hookshelf cannot sign with, such as a public key; have the provider send a test",
            )
        }
    })
}
