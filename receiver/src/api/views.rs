//! Endpoints and destinations as the API shows them: with no secret.

use std::collections::BTreeMap;

use actix_web::HttpRequest;
use hookshelf_shared::model::{
    Counts, CustomResponse, Dedupe, DeliveryFilter, Destination, DestinationId, DestinationKind,
    DestinationState, Endpoint, EndpointId, EndpointKey, MASK, RetryPolicy, Route, Signing, Time,
};
use hookshelf_shared::signature::CustomScheme;
use hookshelf_shared::store::Reader;
use serde::Serialize;
use utoipa::ToSchema;

use super::input::Identifies;
use crate::error::ApiError;
use crate::origin::{base_url, headers_of};
use crate::state::State;

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Endpoint)]
pub struct EndpointView {
    id: EndpointId,
    pub name: String,
    /// The URL to give the provider.
    url: String,
    provider: Option<&'static str>,
    has_secret: bool,
    /// Whether `signing: refresh` is possible under its provider and its secret.
    can_resign: bool,
    has_previous_secret: bool,
    has_verify_token: bool,
    scheme: Option<CustomScheme>,
    response: Option<CustomResponse>,
    signing: Signing,
    has_signing_secret: bool,
    hold_when_down: bool,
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
    pub warnings: Vec<String>,
    /// Set if this release cannot read its stored settings, or a destination's; it says why. Its senders then get
    /// 503, and what could not be read shows as unset.
    set_aside: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Destination)]
pub struct DestinationView {
    id: DestinationId,
    endpoint_id: EndpointId,
    name: String,
    kind: DestinationKind,
    url: Option<String>,
    filter: Option<DeliveryFilter>,
    /// Each value shows as `***`.
    headers: BTreeMap<String, &'static str>,
    /// `null` follows the endpoint.
    retry: Option<RetryPolicy>,
    signing: Signing,
    has_signing_secret: bool,
    paused: bool,
    max_concurrency: Option<usize>,
    #[schema(value_type = Option<f64>)]
    max_per_second: Option<serde_json::Number>,
    ordered: bool,
    hold_when_down: bool,
    state: DestinationState,
    /// Set while it is down.
    next_probe_at: Option<Time>,
    /// How many forwards wait or are in an attempt.
    pending: i64,
    recent: RecentAttempts,
    /// Set if this release cannot read its stored settings; it says why.
    set_aside: Option<String>,
}

/// The last 50 attempts, or all if there were fewer.
#[derive(Serialize, ToSchema)]
struct RecentAttempts {
    attempts: u32,
    delivered: u32,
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

    pub fn read(&self, reader: Reader<'_>, id: EndpointId) -> Result<EndpointView, ApiError> {
        let route = reader.route_of(reader.endpoint(id)?.ok_or_else(EndpointId::unknown)?)?;
        let counts = reader.counts(route.endpoint.key)?;
        Ok(self.view(route, counts))
    }

    pub fn read_all(
        &self,
        reader: Reader<'_>,
        endpoints: Vec<Endpoint>,
    ) -> Result<Vec<EndpointView>, ApiError> {
        let keys: Vec<EndpointKey> = endpoints.iter().map(|endpoint| endpoint.key).collect();
        let routes = reader.routes_of(endpoints)?.into_iter().zip(reader.counts_of(&keys)?);
        Ok(routes.map(|(route, counts)| self.view(route, counts)).collect())
    }

    pub fn view(&self, route: Route, counts: Counts) -> EndpointView {
        let set_aside = route.set_aside().map(str::to_owned);
        let Route { endpoint: Endpoint { id, created_at, settings, .. }, destinations } = route;
        let default = destinations.iter().find(|destination| destination.is_default()).map(|it| &it.settings);
        let shorthand = default.map_or(&settings.for_default, |default| &default.shorthand);
        EndpointView {
            id,
            url: format!("{}/in/{id}", self.base_url),
            provider: settings.provider.map(|provider| provider.id),
            has_secret: settings.secret.is_some(),
            can_resign: settings.verifier().is_some_and(|verifier| verifier.can_resign()),
            has_previous_secret: settings.previous_secret.is_some(),
            has_verify_token: settings.verify_token.is_some(),
            signing: shorthand.signing,
            hold_when_down: shorthand.hold_when_down,
            has_signing_secret: shorthand.signing_secret.is_some(),
            forward_url: default.and_then(|default| Some(default.url.as_ref()?.to_string())),
            counts,
            created_at,
            retry: settings.retry,
            max_body_bytes: settings.max_body_bytes,
            tolerance_seconds: settings.tolerance_seconds,
            dedupe: settings.dedupe,
            warnings: set_aside.iter().cloned().chain(settings.warnings(self.body_limit)).collect(),
            set_aside,
            destinations: destinations
                .into_iter()
                .map(|destination| DestinationView::new(destination, id))
                .collect(),
            name: settings.name,
            scheme: settings.scheme,
            response: settings.response,
        }
    }
}

impl DestinationView {
    pub fn new(destination: Destination, endpoint_id: EndpointId) -> Self {
        let state = destination.state();
        let Destination { id, name, kind, pending, progress, settings, set_aside, .. } = destination;
        let (delivered, attempts) = progress.recent_success();
        Self {
            id,
            endpoint_id,
            name: name.unwrap_or_default(),
            kind,
            url: settings.url.map(|url| url.to_string()),
            filter: settings.filter,
            headers: settings.headers.into_keys().map(|name| (name, MASK)).collect(),
            retry: settings.retry,
            signing: settings.shorthand.signing,
            has_signing_secret: settings.shorthand.signing_secret.is_some(),
            paused: settings.paused,
            max_concurrency: settings.max_concurrency,
            // Written as 2 rather than 2.0, as it was sent.
            max_per_second: settings.max_per_second.and_then(|rate| rate.to_string().parse().ok()),
            ordered: settings.ordered,
            hold_when_down: settings.shorthand.hold_when_down,
            state,
            next_probe_at: (state == DestinationState::Down).then_some(progress.next_probe_at),
            pending,
            recent: RecentAttempts { attempts, delivered },
            set_aside,
        }
    }
}
