//! Creating and changing endpoints, and the fields that stand for those of the `default` destination.

use std::sync::LazyLock;

use hookshelf_base::{Invalid, MASK, Time, check_range, keep_masked};
use hookshelf_signature::Provider;
use serde::Deserialize;
use utoipa::ToSchema;

use super::destination::{self, DESTINATION_FIELDS, check_readable, index_of, put_destination};
use super::fields::{Object, check_names, from_object, patched, schemas_of, take_fields};
use super::{ConfigError, UNSAVED_ENDPOINT};
use crate::model::{
    DEFAULT_DESTINATION, DestinationSettings, Endpoint, EndpointId, EndpointSettings, RespondFrom, Route,
    normalized_origins,
};

/// An absent field keeps its value, and `null` clears it. A new endpoint needs a `name`.
#[derive(Deserialize, ToSchema)]
#[schema(value_type = Object)]
pub struct EndpointFields(pub Object);

/// The fields of a request that are stored in neither the endpoint's settings nor those of its `default` destination.
#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct OwnFields {
    /// Lets a rebuilt server keep its URLs. Read only when an endpoint is created.
    id: Option<EndpointId>,
    /// Pass this destination's response back to the sender.
    respond_from: Option<RespondFrom>,
}

/// An endpoint's fields that stand for these of its `default` destination.
pub(super) const SHORTHAND: [(&str, &str); 4] = [
    ("forwardUrl", "url"),
    ("signing", "signing"),
    ("signingSecret", "signingSecret"),
    ("holdWhenDown", "holdWhenDown"),
];

/// The fields that a request may have, each with its JSON Schema.
pub static ENDPOINT_FIELDS: LazyLock<Object> = LazyLock::new(|| {
    let of_default = SHORTHAND.map(|(outer, inner)| {
        let mut schema = DESTINATION_FIELDS[inner].clone();
        let more = if inner == "url" { " `null` deletes that destination." } else { "" };
        schema["description"] = format!("The `{inner}` of the destination named `default`.{more}").into();
        (outer.to_owned(), schema)
    });
    schemas_of::<OwnFields>().into_iter().chain(schemas_of::<EndpointSettings>()).chain(of_default).collect()
});

/// `spare_id` is used unless the fields name an id.
pub fn new_endpoint(fields: EndpointFields, spare_id: EndpointId) -> Result<Route, ConfigError> {
    let mut route = blank_route(fields.id()?.unwrap_or(spare_id));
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
    /// `None` keeps the present choice.
    respond_from: Option<Option<RespondFrom>>,
    /// Under the destination's own names.
    of_default: Object,
}

impl EndpointFields {
    pub(super) fn id(&self) -> Result<Option<EndpointId>, Invalid> {
        let own: OwnFields =
            from_object(self.0.get("id").map(|id| ("id".into(), id.clone())).into_iter().collect())?;
        if own.id.is_some_and(EndpointId::is_alias) {
            return Err(Invalid::new("id", "is an alias; give the 16 characters of the endpoint's URL"));
        }
        Ok(own.id)
    }

    /// Changes and checks `settings`, and returns what is left to apply.
    pub(super) fn apply(mut self, settings: &mut EndpointSettings) -> Result<ForDestinations, Invalid> {
        check_names(&self.0, &ENDPOINT_FIELDS)?;
        self.id()?;
        let is_responder_given = self.0.contains_key("respondFrom");
        let own: OwnFields = from_object(take_fields(&mut self.0, &schemas_of::<OwnFields>()))?;
        let of_default = SHORTHAND
            .iter()
            .filter_map(|(outer, inner)| Some((inner.to_string(), self.0.shift_remove(*outer)?)));
        let rest = ForDestinations {
            of_default: of_default.collect(),
            respond_from: is_responder_given.then_some(own.respond_from),
        };
        *settings = changed_settings(settings.clone(), &self.0)?;
        settings.check().map(|()| rest)
    }
}

fn changed_settings(mut base: EndpointSettings, changes: &Object) -> Result<EndpointSettings, Invalid> {
    if changes.get("awaitingSecret").is_some_and(|it| it == true)
        && !changes.contains_key("secret")
        && base.secret.is_some()
    {
        return Err(Invalid::new(
            "awaitingSecret",
            "needs an endpoint with no secret; give \"secret\": null with it",
        ));
    }
    // What belonged to the old provider goes with it, unless the request names it.
    base.set_provider(patched(&base, changes, &ENDPOINT_FIELDS)?.provider);
    let has_use_for_secret = base.provider.is_none_or(Provider::needs_secret);
    base.secret.take_if(|_| !has_use_for_secret);
    base.awaiting_secret &= base.provider.is_some() && has_use_for_secret;

    let mut settings = patched(&base, changes, &ENDPOINT_FIELDS)?;
    settings.provider_api.iter_mut().for_each(|api| api.tidy());
    settings.check_token_stays(&base)?;
    keep_masked(settings.secrets_mut(), &base.secrets())?;
    settings
        .secret
        .take_if(|secret| secret.expose().is_empty() && (settings.awaiting_secret || !has_use_for_secret));
    let is_previous_given = changes.get("previousSecret").is_some_and(|it| it != MASK);
    settings.previous_secret.take_if(|_| settings.secret.is_none() && !is_previous_given);
    settings.awaiting_secret =
        (settings.awaiting_secret || settings.api().is_some()) && settings.secret.is_none();
    settings.can_reveal_secret &= settings.secret.is_some() && settings.secret == base.secret;

    settings.is_connected &= settings.provider_api.is_some() && settings.secret == base.secret;
    settings.name = settings.name.trim().into();
    settings.tidy_scheme();
    settings.allowed_origins = normalized_origins(&settings.allowed_origins)?;
    settings
        .response
        .iter_mut()
        .for_each(|response| _ = response.headers.take_if(|headers| headers.is_empty()));
    Ok(settings)
}

fn choose_responder(route: &mut Route, choice: Option<RespondFrom>) -> Result<(), Invalid> {
    route.clear_responder();
    let Some(RespondFrom { destination, within_ms }) = choice else { return Ok(()) };
    check_range("respondFrom.withinMs", within_ms, 1..=30_000)?;
    let problem = "must be the name of one of its destinations. That of forwardUrl is default, and a listener has \
        one once it has run";
    let index = index_of(route, destination.trim())
        .ok_or_else(|| Invalid::new("respondFrom.destination", problem))?;
    route.set_responder(index, within_ms);
    Ok(())
}

impl ForDestinations {
    pub(super) fn apply(self, route: &mut Route) -> Result<(), ConfigError> {
        self.apply_to_default(route).map_err(|error| error.renaming("url", "forwardUrl"))?;
        Ok(self.respond_from.map_or(Ok(()), |choice| choose_responder(route, choice))?)
    }

    /// Creates, changes or removes that destination, and checks the others against the endpoint's settings.
    fn apply_to_default(&self, route: &mut Route) -> Result<(), ConfigError> {
        for other in route.destinations.iter().filter(|destination| !destination.is_default()) {
            let name = other.name.as_deref().unwrap_or_default();
            let unsuited = |invalid| {
                Invalid::new("provider", format!("does not suit the destination {name} ({invalid})"))
            };
            other.settings.check_signing(&route.endpoint.settings).map_err(unsuited)?;
        }
        let index = index_of(route, DEFAULT_DESTINATION);
        let kept = std::mem::take(&mut route.endpoint.settings.for_default);
        let base = index.map_or(&kept, |index| &route.destinations[index].settings);
        let settings = destination::changed_settings(base, &self.of_default, &route.endpoint.settings)?;
        settings.check_signing(&route.endpoint.settings)?;
        if settings.url.is_some() {
            settings.check(DEFAULT_DESTINATION, &route.endpoint.settings)?;
            return put_destination(route, index, DEFAULT_DESTINATION.into(), settings);
        }
        route.destinations.retain(|destination| !destination.is_default());
        let DestinationSettings { signing, signing_secret, hold_when_down, .. } = settings;
        route.endpoint.settings.for_default =
            DestinationSettings { signing, signing_secret, hold_when_down, ..Default::default() };
        Ok(())
    }
}
