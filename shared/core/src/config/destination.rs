//! Adding and changing destinations.

use std::sync::LazyLock;

use hookshelf_base::{Invalid, keep_masked};
use serde::Deserialize;
use serde_json::Value;
use utoipa::ToSchema;

use super::fields::{Object, check_names, from_object, patched, schemas_of, take_fields};
use super::{ConfigError, UNSAVED_DESTINATION};
use crate::model::{
    Auth, DEFAULT_DESTINATION, Destination, DestinationId, DestinationKind, DestinationSettings,
    EndpointSettings, Owner, Route, Tls,
};

const MOST_DESTINATIONS: usize = 32;

/// An absent field keeps its value, and `null` clears it. A new destination needs a `name` and, unless it is of
/// the kind `pull`, a `url`.
#[derive(Deserialize, ToSchema)]
#[schema(value_type = Object)]
pub struct DestinationFields(pub Object);

/// The fields of a request that are not among the [`DestinationSettings`].
#[derive(Deserialize, ToSchema)]
struct OwnFields {
    #[schema(value_type = String, min_length = 1, max_length = 200)]
    name: Option<String>,
    /// It cannot be changed.
    kind: Option<DestinationKind>,
}

/// The fields that a request may have, each with its JSON Schema.
pub static DESTINATION_FIELDS: LazyLock<Object> = LazyLock::new(|| {
    schemas_of::<OwnFields>().into_iter().chain(schemas_of::<DestinationSettings>()).collect()
});

/// Adds a destination to the end of the route's list.
pub fn add_destination(
    route: &mut Route,
    fields: DestinationFields,
    owner: Option<Owner>,
) -> Result<(), ConfigError> {
    check_readable(route.endpoint.set_aside.as_deref())?;
    let is_default =
        fields.0.get("name").and_then(Value::as_str).is_some_and(|name| name.trim() == DEFAULT_DESTINATION);
    let usual = if is_default {
        std::mem::take(&mut route.endpoint.settings.for_default)
    } else {
        Default::default()
    };
    fields.apply(route, None, DestinationSettings { owner, ..usual })
}

/// Does nothing if the route has no such destination.
pub fn change_destination(
    route: &mut Route,
    id: DestinationId,
    fields: DestinationFields,
) -> Result<(), ConfigError> {
    let Some(index) = route.destinations.iter().position(|destination| destination.id == id) else {
        return Ok(());
    };
    let Destination { settings, set_aside, .. } = route.destinations[index].clone();
    check_readable(route.endpoint.set_aside.as_deref().or(set_aside.as_deref()))?;
    fields.apply(route, Some(index), settings)
}

pub(super) fn check_readable(set_aside: Option<&str>) -> Result<(), ConfigError> {
    set_aside.map_or(Ok(()), |reason| Err(ConfigError::set_aside(reason)))
}

/// Gives the destination at `index` this name and these settings, or adds one, if there is room for it.
pub(super) fn put_destination(
    route: &mut Route,
    index: Option<usize>,
    name: String,
    settings: DestinationSettings,
) -> Result<(), ConfigError> {
    if index_of(route, &name).is_some_and(|taken_by| Some(taken_by) != index) {
        let message = "name: another of this endpoint's destinations has it";
        return Err(ConfigError::conflict("name_taken", Some("name"), message.into()));
    }
    match index {
        Some(index) => {
            (route.destinations[index].name, route.destinations[index].settings) = (Some(name), settings)
        }
        None if route.destinations.len() >= MOST_DESTINATIONS => {
            let message =
                format!("An endpoint has at most {MOST_DESTINATIONS} destinations; delete one first.");
            return Err(ConfigError::conflict("too_many_destinations", None, message));
        }
        None => route.destinations.push(Destination::new(
            UNSAVED_DESTINATION,
            route.endpoint.key,
            Some(name),
            settings,
        )),
    }
    Ok(())
}

pub(super) fn index_of(route: &Route, name: &str) -> Option<usize> {
    route.destinations.iter().position(|destination| destination.name.as_deref() == Some(name))
}

impl DestinationFields {
    /// The script that it sets. Whether that compiles is for the caller to check, since it takes a process.
    pub fn transform(&self) -> Option<&str> {
        self.0.get("transform")?.as_str()
    }

    /// Changes the destination at `index`, or adds one. What the fields leave out is as in `base`.
    pub(super) fn apply(
        mut self,
        route: &mut Route,
        index: Option<usize>,
        base: DestinationSettings,
    ) -> Result<(), ConfigError> {
        check_names(&self.0, &DESTINATION_FIELDS)?;
        let present = index.map(|index| &route.destinations[index]);
        let kept_name = present.and_then(|it| it.name.clone()).filter(|_| !self.0.contains_key("name"));
        let own: OwnFields = from_object(take_fields(&mut self.0, &schemas_of::<OwnFields>()))?;
        let name = own.name.or(kept_name).unwrap_or_default().trim().to_owned();
        let kind = present.map(|it| it.kind).or(own.kind).unwrap_or_default();
        if own.kind.is_some_and(|asked| asked != kind) {
            return Err(Invalid::new("kind", "cannot be changed; create another destination").into());
        }
        let settings = changed_settings(&base, &self.0, &route.endpoint.settings)?;
        match (kind, &settings.url) {
            (DestinationKind::Push, None) => Err(Invalid::new("url", "is needed")),
            (DestinationKind::Pull, Some(_)) => {
                Err(Invalid::new("url", "a pull destination has none; give it to `hookshelf listen`"))
            }
            _ => settings.check(&name, &route.endpoint.settings),
        }?;
        put_destination(route, index, name, settings)
    }
}

pub(super) fn changed_settings(
    base: &DestinationSettings,
    changes: &Object,
    endpoint: &EndpointSettings,
) -> Result<DestinationSettings, Invalid> {
    let mut settings = patched(base, changes, &DESTINATION_FIELDS)?;
    settings.auth.iter_mut().for_each(Auth::tidy);
    let as_whole_set = |invalid: Invalid| {
        if invalid.field.starts_with("headers.") { Invalid::nothing_to_keep("headers") } else { invalid }
    };
    keep_masked(settings.secrets_mut(), &base.secrets()).map_err(as_whole_set)?;
    // Only a new URL or filter is refused, so that a stored one cannot keep anyone from pausing its destination.
    if changes.contains_key("url") {
        settings.url = settings.url.map(|url| url.entered("url", base.url.as_ref())).transpose()?;
    }
    if let Some(filter) = settings.filter.as_ref().filter(|_| changes.contains_key("filter")) {
        filter.check_can_match(endpoint)?;
    }
    settings.tls.take_if(|tls| *tls == Tls::default());
    settings.host = settings.host.map(|host| host.trim().into());
    settings.retry_on.sort();
    settings.retry_on.dedup();
    Ok(settings)
}
