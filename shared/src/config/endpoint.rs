//! Creating and changing endpoints, and the fields that stand for those of the `default` destination.

use serde::Deserialize;
use utoipa::ToSchema;

use super::destination::{SigningAndHoldFields, check_readable, place_of, put_destination};
use super::fields::Patch;
use super::{ConfigError, UNSAVED_ENDPOINT};
use crate::model::{
    AllowedAddresses, DEFAULT_DESTINATION, Dedupe, DestinationSettings, DestinationUrl, Endpoint, EndpointId,
    EndpointSettings, FixedResponse, Invalid, RespondFrom, RetryPolicy, Route, Secret, Signing, Time,
    check_range, normalized_origins,
};
use crate::signature::{Provider, SchemeSettings};

/// An absent field keeps its value, and `null` clears it. A new endpoint needs a `name`.
#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct EndpointFields {
    /// Lets a rebuilt server keep its URLs. Read only when an endpoint is created.
    pub(super) id: Option<EndpointId>,
    #[serde(default)]
    #[schema(value_type = String, min_length = 1, max_length = 200)]
    name: Patch<String>,
    /// One of the ids that `/healthz` lists.
    #[serde(default)]
    #[schema(value_type = Option<String>)]
    provider: Patch<&'static Provider>,
    #[serde(default)]
    #[schema(value_type = Option<Secret>)]
    secret: Patch<Secret>,
    /// Also accepted, while a secret is being rotated.
    #[serde(default)]
    #[schema(value_type = Option<Secret>)]
    previous_secret: Patch<Secret>,
    /// What Meta's handshake must bring.
    #[serde(default)]
    #[schema(value_type = Option<Secret>)]
    verify_token: Patch<Secret>,
    #[serde(default)]
    #[schema(value_type = Option<SchemeSettings>)]
    scheme: Patch<SchemeSettings>,
    /// Allows a provider with no secret yet. Requests are refused and kept until it is set, which ends this.
    #[serde(default)]
    #[schema(value_type = Option<bool>)]
    pub(super) awaiting_secret: Patch<bool>,
    /// CIDRs. Any other sender gets 403, and its request is kept. An empty list lets anyone in.
    #[serde(default)]
    #[schema(value_type = Option<Vec<String>>, max_items = 1000)]
    allowed_addresses: Patch<AllowedAddresses>,
    /// Origins, or `*`, whose pages a browser lets post here.
    #[serde(default)]
    #[schema(value_type = Option<Vec<String>>, max_items = 100)]
    allowed_origins: Patch<Vec<String>>,
    #[serde(default)]
    #[schema(value_type = Option<FixedResponse>)]
    response: Patch<FixedResponse>,
    /// Of the destination named `default`.
    #[serde(default)]
    #[schema(value_type = Option<Signing>)]
    signing: Patch<Signing>,
    /// Of the destination named `default`: the key for `refresh`, in place of the endpoint's secret.
    #[serde(default)]
    #[schema(value_type = Option<Secret>)]
    signing_secret: Patch<Secret>,
    /// Of the destination named `default`.
    #[serde(default)]
    #[schema(value_type = Option<bool>)]
    hold_when_down: Patch<bool>,
    /// The URL of the destination named `default`; `null` deletes that destination.
    #[serde(default)]
    #[schema(value_type = Option<DestinationUrl>)]
    forward_url: Patch<DestinationUrl>,
    #[serde(default)]
    #[schema(value_type = Option<RetryPolicy>)]
    retry: Patch<RetryPolicy>,
    #[serde(default)]
    #[schema(value_type = Option<usize>, minimum = 1, maximum = 67_108_864)]
    max_body_bytes: Patch<usize>,
    #[serde(default)]
    #[schema(value_type = Option<u32>)]
    tolerance_seconds: Patch<u32>,
    #[serde(default)]
    #[schema(value_type = Option<Dedupe>)]
    dedupe: Patch<Dedupe>,
    /// The alert `silent` fires when no verified request has come for this long.
    #[serde(default)]
    #[schema(value_type = Option<u32>, minimum = 1, maximum = 31_622_400)]
    expect_every_seconds: Patch<u32>,
    /// How long finished deliveries are kept. `null` follows `HOOKSHELF_RETENTION_SECONDS`.
    #[serde(default)]
    #[schema(value_type = Option<u32>, minimum = 1, maximum = 3_162_240_000_u32)]
    retention_seconds: Patch<u32>,
    /// Pass this destination's response back to the sender.
    #[serde(default)]
    #[schema(value_type = Option<RespondFrom>)]
    respond_from: Patch<RespondFrom>,
}

/// `spare_id` is used unless the fields name an id.
pub fn new_endpoint(fields: EndpointFields, spare_id: EndpointId) -> Result<Route, ConfigError> {
    let mut route = blank_route(fields.id.unwrap_or(spare_id));
    change_endpoint(&mut route, fields)?;
    Ok(route)
}

pub fn change_endpoint(route: &mut Route, fields: EndpointFields) -> Result<(), ConfigError> {
    check_readable(route.set_aside())?;
    fields.apply(&mut route.endpoint.settings)?.apply(route)
}

pub(super) fn blank_route(id: EndpointId) -> Route {
    let (revision, created_at, settings) = (0, Time(0), EndpointSettings::default());
    let endpoint = Endpoint { key: UNSAVED_ENDPOINT, id, revision, created_at, settings, set_aside: None };
    Route { endpoint, destinations: Vec::new() }
}

/// An endpoint's fields that are stored on its destinations.
pub(super) struct ForDestinations {
    respond_from: Patch<RespondFrom>,
    url: Patch<DestinationUrl>,
    shorthand: SigningAndHoldFields,
}

impl EndpointFields {
    /// Changes and checks `settings`, and returns what is left to apply.
    pub(super) fn apply(self, settings: &mut EndpointSettings) -> Result<ForDestinations, Invalid> {
        if self.id.is_some_and(EndpointId::is_alias) {
            return Err(Invalid::new("id", "is an alias; give the 16 characters of the endpoint's URL"));
        }
        self.name.apply_or_default(&mut settings.name);
        settings.name = settings.name.trim().to_owned();
        let mut provider = settings.provider;
        self.provider.apply(&mut provider);
        settings.set_provider(provider);
        apply_secret(self.secret, self.awaiting_secret, settings)?;
        self.previous_secret.apply_secret("previousSecret", &mut settings.previous_secret)?;
        self.verify_token.apply_secret("verifyToken", &mut settings.verify_token)?;
        let (mut scheme, mut response) = (settings.whole_scheme(), settings.fixed_response());
        self.scheme.apply(&mut scheme);
        settings.set_scheme(scheme)?;
        self.response.apply(&mut response);
        settings.set_fixed_response(response);
        self.allowed_addresses.apply_or_default(&mut settings.allowed_addresses);
        self.allowed_origins.apply_or_default(&mut settings.allowed_origins);
        settings.allowed_origins = normalized_origins(&settings.allowed_origins)?;
        self.retry.apply_or_default(&mut settings.retry);
        self.max_body_bytes.apply(&mut settings.max_body_bytes);
        self.tolerance_seconds.apply(&mut settings.tolerance_seconds);
        self.dedupe.apply_or_default(&mut settings.dedupe);
        self.expect_every_seconds.apply(&mut settings.expect_every_seconds);
        self.retention_seconds.apply(&mut settings.retention_seconds);
        settings.check()?;
        let Self { forward_url: url, signing, signing_secret, hold_when_down, respond_from, .. } = self;
        Ok(ForDestinations {
            respond_from,
            url,
            shorthand: SigningAndHoldFields { signing, signing_secret, hold_when_down },
        })
    }
}

fn apply_secret(
    secret: Patch<Secret>,
    awaiting: Patch<bool>,
    settings: &mut EndpointSettings,
) -> Result<(), Invalid> {
    let (before, has_use) = (settings.secret.clone(), settings.provider.is_none_or(Provider::needs_secret));
    if matches!((&secret, &awaiting), (Patch::Keep, Patch::Set(true))) && before.is_some() {
        return Err(Invalid::new(
            "awaitingSecret",
            "needs an endpoint with no secret; give \"secret\": null with it",
        ));
    }
    // What belonged to the old provider goes with it, unless the request names it.
    settings.secret.take_if(|_| !has_use);
    settings.awaiting_secret &= settings.provider.is_some() && has_use;
    awaiting.apply_or_default(&mut settings.awaiting_secret);
    secret.apply_secret("secret", &mut settings.secret)?;
    settings.secret.take_if(|secret| secret.expose().is_empty() && (settings.awaiting_secret || !has_use));
    settings.previous_secret.take_if(|_| settings.secret.is_none());
    settings.awaiting_secret &= settings.secret.is_none();
    settings.can_reveal_secret &= settings.secret == before;
    Ok(())
}

fn choose_responder(route: &mut Route, choice: Patch<RespondFrom>) -> Result<(), Invalid> {
    if !matches!(choice, Patch::Keep) {
        route.clear_responder();
    }
    let Patch::Set(RespondFrom { destination, within_ms }) = choice else { return Ok(()) };
    check_range("respondFrom.withinMs", within_ms, 1..=30_000)?;
    let problem = "must be the name of one of its destinations. That of forwardUrl is default, and a listener has \
        one once it has run";
    let place = place_of(route, destination.trim())
        .ok_or_else(|| Invalid::new("respondFrom.destination", problem))?;
    route.set_responder(place, within_ms);
    Ok(())
}

impl ForDestinations {
    pub fn apply(mut self, route: &mut Route) -> Result<(), ConfigError> {
        let respond_from = std::mem::take(&mut self.respond_from);
        self.apply_to_default(route)?;
        Ok(choose_responder(route, respond_from)?)
    }

    /// Creates, changes or removes that destination, and checks the others against the endpoint's settings.
    fn apply_to_default(self, route: &mut Route) -> Result<(), ConfigError> {
        for other in route.destinations.iter().filter(|destination| !destination.is_default()) {
            let name = other.name.as_deref().unwrap_or_default();
            let unsuited = |invalid| {
                Invalid::new("provider", format!("does not suit the destination {name} ({invalid})"))
            };
            other.settings.shorthand.check(&route.endpoint.settings).map_err(unsuited)?;
        }
        let place = place_of(route, DEFAULT_DESTINATION);
        let shorthand = std::mem::take(&mut route.endpoint.settings.for_default);
        let mut settings = match place {
            Some(place) => route.destinations[place].settings.clone(),
            None => DestinationSettings { shorthand, ..Default::default() },
        };
        self.shorthand.apply(&mut settings.shorthand)?;
        settings.shorthand.check(&route.endpoint.settings)?;
        self.url.apply_url("forwardUrl", &mut settings.url)?;
        if settings.url.is_some() {
            settings.check(DEFAULT_DESTINATION, &route.endpoint.settings)?;
            return put_destination(route, place, DEFAULT_DESTINATION.into(), settings);
        }
        route.destinations.retain(|destination| !destination.is_default());
        route.endpoint.settings.for_default = settings.shorthand;
        Ok(())
    }
}
