//! Explains a signature, on request and never during ingest.

use std::time::{Duration, Instant};

use actix_web::HttpResponse;
use data_encoding::BASE64;
use hookshelf_shared::model::{
    DeliveryId, Endpoint, EndpointSettings, Headers, Invalid, Reason, Secret, Time, Verification,
    check_header_name,
};
use hookshelf_shared::signature::{
    Cause, CustomScheme, Diagnosis, Finding, Neighbour, Provider, Request, Verifier,
};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::input::{Fields, Id, Identifies, Json, LARGEST_WITH_BODY, base64_body_bytes};
use super::{Reply, endpoints};
use crate::access::Call;
use crate::db::blocking;
use crate::error::ApiError;
use crate::origin::called_url;

const SEARCH_TIME: Duration = Duration::from_secs(2);

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct VerifyFields {
    #[schema(value_type = String)]
    provider: &'static Provider,
    secret: Secret,
    scheme: Option<CustomScheme>,
    tolerance_seconds: Option<u32>,
    /// POST if absent.
    method: Option<String>,
    /// The whole URL as the sender called it. Needed where it is signed.
    url: Option<String>,
    /// `[name, value]` pairs.
    #[schema(value_type = Vec<Vec<String>>)]
    headers: Vec<(String, String)>,
    #[serde(default)]
    body_base64: String,
    /// Unix seconds to verify at, in place of the present.
    now: Option<i64>,
}

impl Fields for VerifyFields {
    /// The rest of a test vector's fields, so that one can be posted whole.
    const READ_ONLY: &'static [&'static str] = &["name", "expect", "eventId", "eventType", "oracle"];
    const LARGEST: usize = LARGEST_WITH_BODY;

    fn long_text_bytes(body: &[u8]) -> usize {
        base64_body_bytes(body)
    }
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Verified {
    result: Verification,
    event_id: Option<String>,
    event_type: Option<String>,
    findings: Vec<Finding>,
}

/// Each is tried in place of the endpoint's own, and is not saved.
#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TrialFields {
    #[schema(value_type = Option<String>)]
    provider: Option<&'static Provider>,
    secret: Option<Secret>,
    scheme: Option<CustomScheme>,
}

impl Fields for TrialFields {}

/// Check a request that is given here, and store nothing.
#[utoipa::path(post, path = "/api/verify", request_body = VerifyFields,
    responses((status = 200, description = "The result", body = Verified)))]
pub async fn verify(call: Call, Json(fields): Json<VerifyFields>) -> Reply {
    let VerifyFields { provider, secret, scheme, tolerance_seconds, method, url, headers, body_base64, now } =
        fields;
    let settings = EndpointSettings {
        provider: Some(provider),
        secret: Some(secret),
        scheme,
        tolerance_seconds,
        ..Default::default()
    };
    settings.check_verification()?;
    if provider.signs_url() && url.is_none() {
        return Err(Invalid::new("url", "is needed, since this provider signs it").into());
    }
    for (name, value) in &headers {
        check_header_name("headers", name)?;
        if value.contains(['\r', '\n']) {
            return Err(Invalid::new("headers", "each value must be one line").into());
        }
    }
    let others = call.db.scan(|reader| Ok(reader.endpoints()?)).await?;
    let verified = blocking(move || -> Result<Verified, ApiError> {
        let body = BASE64
            .decode(body_base64.trim().as_bytes())
            .map_err(|_| Invalid::new("bodyBase64", "must be base64, with its padding"))?;
        let (headers, now) = (Headers::from_iter(headers), now.map_or_else(Time::now, Time::from_seconds));
        let (method, url) = (method.unwrap_or_else(|| "POST".into()), url.unwrap_or_default());
        let verifier = settings.verifier().ok_or_else(|| Invalid::new("secret", "is needed"))?;
        let event = verifier.verify(&Request::new(&method, &url, &headers, &body), now).unwrap_or_default();
        let Diagnosis { result, findings } =
            search(verifier, &Request::new(&method, &url, &headers, &body), now, &others);
        Ok(Verified { result, event_id: event.id, event_type: event.kind, findings })
    });
    Ok(HttpResponse::Ok().json(verified.await??))
}

/// Explain a delivery's signature under the endpoint's present settings, as of its arrival.
#[utoipa::path(get, path = "/api/deliveries/{id}/diagnosis", params(("id" = DeliveryId, Path)),
    responses((status = 200, description = "The result", body = Diagnosis)))]
pub async fn get_diagnosis(call: Call, id: Id<DeliveryId>) -> Reply {
    try_diagnosis(call, id, Json(TrialFields::default())).await
}

/// Explain a delivery's signature under another secret or provider.
#[utoipa::path(post, path = "/api/deliveries/{id}/diagnosis", params(("id" = DeliveryId, Path)),
    request_body = Option<TrialFields>, responses((status = 200, description = "The result", body = Diagnosis)))]
pub async fn try_diagnosis(call: Call, Id(id): Id<DeliveryId>, Json(trial): Json<TrialFields>) -> Reply {
    let stored = call.db.scan(move |reader| {
        let (Some(summary), Some(payload), Some(arrived_at)) =
            (reader.summary(id)?, reader.payload(id)?, reader.arrived_at(id)?)
        else {
            return Err(DeliveryId::unknown());
        };
        let mut others = reader.endpoints()?;
        others.retain(|other| other.id != summary.endpoint_id);
        Ok((
            endpoints::find_readable(reader, summary.endpoint_id)?.endpoint.settings,
            others,
            (summary.reason, summary.verification),
            payload,
            arrived_at,
        ))
    });
    let (mut settings, others, (reason, verification), payload, arrived_at) = stored.await?;
    let unchecked = match (reason, verification) {
        (Some(Reason::BodyTooLarge), _) => Some(
            "The body was over the limit and was not kept, so there is nothing to check. Raise maxBodyBytes.",
        ),
        (Some(Reason::Handshake), Verification::Skipped) => {
            Some("This handshake needs no signature, and was answered.")
        }
        (Some(Reason::Handshake), Verification::SignatureMismatch) => Some(
            "The handshake's verify token was not the endpoint's. Give verifyToken and the provider the same one.",
        ),
        _ => None,
    };
    if let Some(message) = unchecked {
        let findings = vec![Finding::unproven(Cause::Unknown, message)];
        return Ok(HttpResponse::Ok().json(Diagnosis { result: verification, findings }));
    }
    trial.apply(&mut settings)?;
    let url = called_url(&call.settings, &payload);
    let diagnosis = blocking(move || match settings.verifier() {
        Some(verifier) => search(
            verifier,
            &Request::new(&payload.method, &url, &payload.headers, &payload.body),
            arrived_at,
            &others,
        ),
        None => Diagnosis { result: Verification::Skipped, findings: Vec::new() },
    });
    Ok(HttpResponse::Ok().json(diagnosis.await?))
}

impl TrialFields {
    fn apply(self, settings: &mut EndpointSettings) -> Result<(), Invalid> {
        let secret = self.secret.filter(|secret| !secret.is_mask());
        if secret.is_some() || self.provider.is_some() {
            settings.previous_secret = None;
        }
        settings.provider = self.provider.or(settings.provider);
        settings.secret = secret.or(settings.secret.take());
        settings.scheme = self
            .scheme
            .or(settings.scheme.take().filter(|_| settings.provider.is_some_and(Provider::is_custom)));
        settings.check_verification()
    }
}

fn search(verifier: Verifier<'_>, request: &Request<'_>, now: Time, others: &[Endpoint]) -> Diagnosis {
    let mut neighbours = Vec::new();
    for Endpoint { id, settings, .. } in others {
        for secret in [&settings.secret, &settings.previous_secret].into_iter().flatten() {
            neighbours
                .push(Neighbour { label: format!("\"{}\" ({id})", settings.name), secret: secret.expose() });
        }
    }
    let started = Instant::now();
    let request = Request::new(request.method, request.url, request.headers, request.body);
    verifier.diagnose(&request, now, &neighbours, &|| started.elapsed() < SEARCH_TIME)
}
