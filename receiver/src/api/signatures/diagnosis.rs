//! Explains a signature, on request and never during ingest.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use actix_web::HttpResponse;
use data_encoding::BASE64;
use hookshelf_base::{Headers, Invalid, Reason, Secret, Time, Verification, check_header_name};
use hookshelf_core::model::{DeliveryId, Endpoint, EndpointId, EndpointSettings, Payload, Target};
use hookshelf_process::clock;
use hookshelf_signature::{
    Cause, Diagnosis, Finding, KeySource, Neighbour, Provider, Request, SchemeSettings, Verifier,
};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::access::Call;
use crate::api::ApiResult;
use crate::api::configuration::endpoints;
use crate::api::input::{Fields, Id, Json, LARGEST_WITH_BODY, ResourceId, base64_body_bytes};
use crate::db::blocking;
use crate::error::ApiError;
use crate::origin::called_url;

const SEARCH_TIME: Duration = Duration::from_secs(2);

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct VerifyFields {
    #[schema(value_type = String)]
    provider: &'static Provider,
    /// Empty if the provider has none, or has not given it yet.
    #[schema(value_type = Secret, required = true)]
    secret: Option<Secret>,
    scheme: Option<SchemeSettings>,
    /// For a provider whose key is fetched: the text that each key URL would serve. If this field is given, even empty,
    /// hookshelf fetches nothing.
    fetched: Option<HashMap<String, String>>,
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
    const READ_ONLY: &'static [&'static str] =
        &["name", "expect", "eventId", "eventType", "oracle", "forbidden", "visit", "learned", "reply"];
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
    /// Set if it is the provider's handshake: the status that it would get.
    handshake_status: Option<u16>,
}

/// Settings to try in place of the endpoint's own. They are not saved.
#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct TrialFields {
    #[schema(value_type = Option<String>)]
    provider: Option<&'static Provider>,
    secret: Option<Secret>,
    scheme: Option<SchemeSettings>,
}

impl Fields for TrialFields {}

/// Check a request that is given here, and store nothing.
#[utoipa::path(post, path = "/api/verify", request_body = VerifyFields,
    responses((status = 200, description = "The result", body = Verified)))]
pub(crate) async fn verify(call: Call, Json(fields): Json<VerifyFields>) -> ApiResult {
    let VerifyFields {
        provider,
        secret,
        scheme,
        fetched,
        tolerance_seconds,
        method,
        url,
        headers,
        body_base64,
        now,
    } = fields;
    let may_lack_secret = provider.secret_comes_later || !provider.needs_secret();
    let secret = secret.filter(|secret| !(may_lack_secret && secret.expose().is_empty()));
    let awaiting_secret = provider.secret_comes_later && secret.is_none();
    let mut settings = EndpointSettings {
        provider: Some(provider),
        secret,
        awaiting_secret,
        tolerance_seconds,
        ..Default::default()
    };
    settings.set_scheme(scheme)?;
    settings.check_verification()?;
    if url.is_none() && settings.verifier().is_some_and(|verifier| verifier.signs_url()) {
        return Err(Invalid::new("url", "is needed, since this provider signs it").into());
    }
    for (name, value) in &headers {
        check_header_name("headers", name)?;
        if value.contains(['\r', '\n']) {
            return Err(Invalid::new("headers", "each value must be one line").into());
        }
    }
    let others = call.db.scan(|reader| Ok(reader.endpoints()?)).await?;
    let body = blocking(move || BASE64.decode(body_base64.trim().as_bytes())).await?;
    let payload = Payload {
        method: method.unwrap_or_else(|| "POST".into()),
        target: Target(String::new()),
        remote_address: None,
        headers: Headers::from_iter(headers),
        body: body.map_err(|_| Invalid::new("bodyBase64", "must be base64, with its padding"))?.into(),
    };
    let now = now.map_or_else(clock::now, Time::from_seconds);
    let subject = Arc::new(SignatureCheck { settings, payload, url: url.unwrap_or_default(), now });
    let key = match (subject.key_source().await?, fetched) {
        (Some(source), Some(mut fetched)) => fetched.remove(&source.url).map(Arc::from),
        (Some(source), None) => Some(call.provider_calls.key(None, &source).await.map_err(|cause| {
            ApiError::unavailable(
                "key_unavailable",
                &format!("The provider's key is needed, but {cause}. It can be given in fetched."),
            )
        })?),
        (None, _) => None,
    };
    let verified = blocking(move || {
        let (verifier, request) = (subject.verifier(key.as_deref())?, subject.request());
        let event = verifier.verify(&request, now);
        let handshake_status = verifier.handshake(&request, event.is_ok()).map(|reply| reply.status);
        let (Diagnosis { result, findings }, event) =
            (subject.search(verifier, &others), event.unwrap_or_default());
        Some(Verified { result, event_id: event.id, event_type: event.kind, findings, handshake_status })
    });
    Ok(HttpResponse::Ok().json(verified.await?))
}

/// Explain a delivery's signature under the endpoint's present settings, as of its arrival.
#[utoipa::path(get, path = "/api/deliveries/{id}/diagnosis", params(("id" = DeliveryId, Path)),
    responses((status = 200, description = "The result", body = Diagnosis)))]
pub(crate) async fn get_diagnosis(call: Call, id: Id<DeliveryId>) -> ApiResult {
    try_diagnosis(call, id, Json(TrialFields::default())).await
}

/// Explain a delivery's signature under another secret or provider.
#[utoipa::path(post, path = "/api/deliveries/{id}/diagnosis", params(("id" = DeliveryId, Path)),
    request_body = Option<TrialFields>, responses((status = 200, description = "The result", body = Diagnosis)))]
pub(crate) async fn try_diagnosis(
    call: Call,
    Id(id): Id<DeliveryId>,
    Json(trial): Json<TrialFields>,
) -> ApiResult {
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
            (summary.endpoint_id, summary.reason, summary.verification),
            payload,
            arrived_at,
        ))
    });
    let (mut settings, others, (endpoint, reason, verification), payload, arrived_at) = stored.await?;
    let unchecked = match (reason, verification) {
        (Some(Reason::BodyTooLarge), verification) if verification != Verification::Skipped => Some(
            "It did not verify, and a body over 1 MiB is kept only if it does. Check the secret with a smaller event, \
             and have the provider send this one again.",
        ),
        (Some(Reason::BodyTooLarge), _) => Some(
            "The body was over the limit and was not kept, so there is nothing to check. See that the limit now fits it \
             (maxBodyBytes), and have the provider send it again.",
        ),
        (Some(Reason::Handshake), Verification::Skipped) => {
            Some("This handshake needs no signature, and got the response that it needs.")
        }
        (Some(Reason::Handshake), Verification::SignatureMismatch) => {
            Some(why_handshake_failed(&settings, &payload))
        }
        _ => None,
    };
    if let Some(message) = unchecked {
        let findings = vec![Finding::unproven(Cause::Unknown, message)];
        return Ok(HttpResponse::Ok().json(Diagnosis { result: verification, findings }));
    }
    trial.apply(&mut settings)?;
    let subject =
        SignatureCheck { url: called_url(&call.settings, &payload), settings, payload, now: arrived_at };
    Ok(HttpResponse::Ok().json(Arc::new(subject).diagnose(&call, endpoint, others).await?))
}

fn why_handshake_failed(settings: &EndpointSettings, payload: &Payload) -> &'static str {
    if settings.provider.is_some_and(Provider::learns_secret) {
        "The handshake offered a secret, and the endpoint was not awaiting one. To take a new one, clear the secret \
         and set awaitingSecret."
    } else if settings.provider.is_some_and(|provider| provider.id == "discord") {
        "Discord sends pings with a bad signature on purpose, to see that they are refused. If it cannot verify the \
         URL, copy the Public Key again."
    } else if payload.target.query().contains("mode=subscribe") {
        "The handshake's verify token was not the endpoint's. Give verifyToken and the provider the same one."
    } else {
        "The handshake was not one that the provider sends, or needs a secret that the endpoint did not have yet."
    }
}

impl TrialFields {
    fn apply(self, settings: &mut EndpointSettings) -> Result<(), Invalid> {
        let secret = self.secret.filter(|secret| !secret.is_mask());
        if secret.is_some() || self.provider.is_some() {
            settings.previous_secret = None;
        }
        // With a secret and no provider, assume `hmac`, so that the diagnosis can work out an unknown sender's scheme.
        let any_hmac = secret.as_ref().and_then(|_| Provider::find("hmac"));
        let provider = self.provider.or(settings.provider).or(any_hmac);
        settings.set_provider(provider);
        settings.secret =
            secret.or(settings.secret.take().filter(|_| provider.is_none_or(Provider::needs_secret)));
        settings.awaiting_secret &= settings.secret.is_none();
        let any_header = SchemeSettings { header: Some("X-Signature".into()), ..Default::default() };
        let placeholder = provider.is_some_and(|provider| provider.id == "hmac").then_some(any_header);
        settings.set_scheme(self.scheme.or_else(|| settings.scheme.as_deref().cloned()).or(placeholder))?;
        settings.check_verification()
    }
}

/// A request, with the settings and the time to check it under.
struct SignatureCheck {
    settings: EndpointSettings,
    payload: Payload,
    url: String,
    now: Time,
}

impl SignatureCheck {
    fn request(&self) -> Request<'_> {
        Request::new(&self.payload.method, &self.url, &self.payload.headers, &self.payload.body)
    }

    fn verifier<'a>(&'a self, fetched: Option<&'a str>) -> Option<Verifier<'a>> {
        Some(Verifier { fetched, ..self.settings.verifier()? })
    }

    async fn key_source(self: &Arc<Self>) -> Result<Option<KeySource>, ApiError> {
        let subject = self.clone();
        blocking(move || subject.verifier(None)?.key_source(&subject.request())).await
    }

    async fn diagnose(
        self: Arc<Self>,
        call: &Call,
        endpoint: EndpointId,
        others: Vec<Endpoint>,
    ) -> Result<Diagnosis, ApiError> {
        let key = match self.key_source().await? {
            Some(source) => call.provider_calls.key(Some(endpoint), &source).await.map(Some),
            None => Ok(None),
        };
        let key = match key {
            Ok(key) => key,
            Err(cause) => {
                let message = format!(
                    "The provider's key is needed, but {cause}. Once it can be fetched, recover what was refused."
                );
                return Ok(Diagnosis {
                    result: Verification::Skipped,
                    findings: vec![Finding::unproven(Cause::Unknown, message)],
                });
            }
        };
        blocking(move || match self.verifier(key.as_deref()) {
            Some(verifier) => self.search(verifier, &others),
            None => Diagnosis { result: Verification::Skipped, findings: Vec::new() },
        })
        .await
    }

    fn search(&self, verifier: Verifier<'_>, others: &[Endpoint]) -> Diagnosis {
        let mut neighbours = Vec::new();
        for Endpoint { id, settings, .. } in others {
            for secret in [&settings.secret, &settings.previous_secret].into_iter().flatten() {
                neighbours.push(Neighbour {
                    label: format!("\"{}\" ({id})", settings.name),
                    secret: secret.expose(),
                });
            }
        }
        let started = Instant::now();
        verifier.diagnose(&self.request(), self.now, &neighbours, &|| started.elapsed() < SEARCH_TIME)
    }
}
