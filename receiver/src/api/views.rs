//! Endpoints and destinations as the API shows them: with no secret.

use actix_web::HttpRequest;
use hookshelf_shared::model::{
    Counts, CustomResponse, Dedupe, Destination, DestinationId, Endpoint, EndpointId, RetryPolicy, Signing,
    Time,
};
use hookshelf_shared::signature::CustomScheme;
use hookshelf_shared::store::{Reader, Result};
use serde::Serialize;
use utoipa::ToSchema;

use crate::origin::{base_url, headers_of};
use crate::state::State;

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Endpoint)]
pub struct EndpointView {
    id: EndpointId,
    name: String,
    /// The URL to give the provider.
    url: String,
    provider: Option<&'static str>,
    has_secret: bool,
    has_previous_secret: bool,
    has_verify_token: bool,
    scheme: Option<CustomScheme>,
    response: Option<CustomResponse>,
    signing: Signing,
    has_signing_secret: bool,
    forward_url: Option<String>,
    destinations: Vec<DestinationView>,
    counts: Counts,
    created_at: Time,
    retry: RetryPolicy,
    /// `null` follows `HOOKSHELF_MAX_BODY_BYTES`.
    max_body_bytes: Option<usize>,
    /// `null` follows the provider.
    tolerance_seconds: Option<u32>,
    dedupe: Dedupe,
    /// Likely mistakes in these settings.
    warnings: Vec<String>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Destination)]
pub struct DestinationView {
    id: DestinationId,
    name: String,
    url: String,
    /// How many forwards wait or are in an attempt.
    pending: i64,
}

/// What a view needs besides the database.
#[derive(Clone)]
pub struct Viewer {
    base_url: String,
    body_limit: usize,
}

impl Viewer {
    pub fn new(state: &State, request: &HttpRequest) -> Self {
        Self {
            base_url: base_url(&state.settings, &headers_of(request)),
            body_limit: state.settings.max_body_bytes,
        }
    }

    pub fn endpoint(&self, reader: Reader<'_>, endpoint: Endpoint) -> Result<EndpointView> {
        let Endpoint { key, id, created_at, settings, .. } = endpoint;
        let destinations = reader.destinations(key)?;
        let default = destinations.iter().find(|destination| destination.is_default()).map(|it| &it.settings);
        let shorthand = default.map_or(&settings.for_default, |default| &default.shorthand);
        Ok(EndpointView {
            id,
            url: format!("{}/in/{id}", self.base_url),
            provider: settings.provider.map(|provider| provider.id),
            has_secret: settings.secret.is_some(),
            has_previous_secret: settings.previous_secret.is_some(),
            has_verify_token: settings.verify_token.is_some(),
            signing: shorthand.signing,
            has_signing_secret: shorthand.signing_secret.is_some(),
            forward_url: default.map(|default| default.url.to_string()),
            counts: reader.counts(key)?,
            created_at,
            retry: settings.retry,
            max_body_bytes: settings.max_body_bytes,
            tolerance_seconds: settings.tolerance_seconds,
            dedupe: settings.dedupe,
            warnings: settings.warnings(self.body_limit),
            destinations: destinations.into_iter().map(DestinationView::from).collect(),
            name: settings.name,
            scheme: settings.scheme,
            response: settings.response,
        })
    }
}

impl From<Destination> for DestinationView {
    fn from(Destination { id, name, pending, settings, .. }: Destination) -> Self {
        Self { id, name: name.unwrap_or_default(), url: settings.url.to_string(), pending }
    }
}
