//! Adding and changing destinations.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;
use utoipa::ToSchema;

use super::fields::Patch;
use super::{ConfigError, UNSAVED_DESTINATION};
use crate::model::{
    DEFAULT_DESTINATION, DeliveryFilter, Destination, DestinationId, DestinationKind, DestinationSettings,
    DestinationUrl, EndpointSettings, Invalid, Owner, RetryPolicy, Route, Secret, Signing, SigningAndHold,
    Tls,
};

const MOST_DESTINATIONS: usize = 32;

/// An absent field keeps its value, and `null` clears it. A new destination needs a `name` and, unless it is of
/// the kind `pull`, a `url`.
#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct DestinationFields {
    #[serde(default)]
    #[schema(value_type = String, min_length = 1, max_length = 200)]
    name: Patch<String>,
    /// It cannot be changed.
    pub(super) kind: Option<DestinationKind>,
    #[serde(default)]
    #[schema(value_type = Option<DestinationUrl>)]
    url: Patch<DestinationUrl>,
    #[serde(default)]
    #[schema(value_type = Option<DeliveryFilter>)]
    filter: Patch<DeliveryFilter>,
    /// Set on each attempt, in place of any of the same name that arrived. It replaces the whole set.
    #[serde(default)]
    #[schema(value_type = Option<BTreeMap<String, Secret>>)]
    headers: Patch<BTreeMap<String, Secret>>,
    /// `null` follows the endpoint.
    #[serde(default)]
    #[schema(value_type = Option<RetryPolicy>)]
    retry: Patch<RetryPolicy>,
    #[serde(default)]
    #[schema(value_type = Option<Signing>)]
    signing: Patch<Signing>,
    #[serde(default)]
    #[schema(value_type = Option<Secret>)]
    signing_secret: Patch<Secret>,
    #[serde(default)]
    #[schema(value_type = Option<bool>)]
    paused: Patch<bool>,
    #[serde(default)]
    #[schema(value_type = Option<usize>, minimum = 1, maximum = 10_000)]
    max_concurrency: Patch<usize>,
    #[serde(default)]
    #[schema(value_type = Option<f64>, minimum = 0.001, maximum = 100_000)]
    max_per_second: Patch<f64>,
    #[serde(default)]
    #[schema(value_type = Option<bool>)]
    ordered: Patch<bool>,
    #[serde(default)]
    #[schema(value_type = Option<bool>)]
    hold_when_down: Patch<bool>,
    /// Probe dead letters, and replay them once the app accepts one. `null` is on, unless the destination is `ordered`
    /// or has a `retry` policy other than the default.
    #[serde(default)]
    #[schema(value_type = Option<bool>)]
    auto_replay: Patch<bool>,
    /// It replaces the whole set. A `clientKey` of `***` keeps the present one.
    #[serde(default)]
    #[schema(value_type = Option<Tls>)]
    tls: Patch<Tls>,
    /// The `Host` header, in place of the URL's. The connection and its certificate still go by the URL.
    #[serde(default)]
    #[schema(value_type = Option<String>)]
    host: Patch<String>,
    /// `null` follows `HOOKSHELF_FORWARD_TIMEOUT_MS`.
    #[serde(default)]
    #[schema(value_type = Option<u32>, minimum = 1, maximum = 3_600_000)]
    timeout_ms: Patch<u32>,
    /// Further 4xx statuses to retry.
    #[serde(default)]
    #[schema(value_type = Option<Vec<u16>>)]
    retry_on: Patch<Vec<u16>>,
    /// Sends `X-Event-Signature` in place of `x-event-signature`.
    #[serde(default)]
    #[schema(value_type = Option<bool>)]
    title_case_headers: Patch<bool>,
    /// JavaScript of up to 100 KB that defines `function handler(webhook)`.
    #[serde(default)]
    #[schema(value_type = Option<String>)]
    transform: Patch<Arc<str>>,
}

/// Adds a destination to the end of the route's list.
pub fn add_destination(
    route: &mut Route,
    fields: DestinationFields,
    owner: Option<Owner>,
) -> Result<(), ConfigError> {
    check_readable(route.endpoint.set_aside.as_deref())?;
    let (mut name, mut settings) = (String::new(), DestinationSettings { owner, ..Default::default() });
    if fields.name() == Some(DEFAULT_DESTINATION) {
        settings.shorthand = std::mem::take(&mut route.endpoint.settings.for_default);
    }
    let kind = fields.kind.unwrap_or_default();
    fields.apply(kind, &route.endpoint.settings, &mut name, &mut settings)?;
    settings.check(&name, &route.endpoint.settings)?;
    put_destination(route, None, name, settings)
}

/// Does nothing if the route has no such destination.
pub fn change_destination(
    route: &mut Route,
    id: DestinationId,
    fields: DestinationFields,
) -> Result<(), ConfigError> {
    let Some(place) = route.destinations.iter().position(|destination| destination.id == id) else {
        return Ok(());
    };
    let Destination { name, kind, mut settings, set_aside, .. } = route.destinations[place].clone();
    check_readable(route.endpoint.set_aside.as_deref().or(set_aside.as_deref()))?;
    let mut name = name.unwrap_or_default();
    fields.apply(kind, &route.endpoint.settings, &mut name, &mut settings)?;
    settings.check(&name, &route.endpoint.settings)?;
    put_destination(route, Some(place), name, settings)
}

pub(super) fn check_readable(set_aside: Option<&str>) -> Result<(), ConfigError> {
    set_aside.map_or(Ok(()), |reason| Err(ConfigError::set_aside(reason)))
}

/// Gives the destination at `place` this name and these settings, or adds one, if there is room for it.
pub(super) fn put_destination(
    route: &mut Route,
    place: Option<usize>,
    name: String,
    settings: DestinationSettings,
) -> Result<(), ConfigError> {
    if place_of(route, &name).is_some_and(|taken_by| Some(taken_by) != place) {
        let message = "name: another of this endpoint's destinations has it";
        return Err(ConfigError::conflict("name_taken", Some("name"), message.into()));
    }
    match place {
        Some(place) => {
            (route.destinations[place].name, route.destinations[place].settings) = (Some(name), settings)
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

pub(super) fn place_of(route: &Route, name: &str) -> Option<usize> {
    route.destinations.iter().position(|destination| destination.name.as_deref() == Some(name))
}

/// The fields that an endpoint has too.
pub(super) struct SigningAndHoldFields {
    pub signing: Patch<Signing>,
    pub signing_secret: Patch<Secret>,
    pub hold_when_down: Patch<bool>,
}

impl SigningAndHoldFields {
    pub fn apply(self, shorthand: &mut SigningAndHold) -> Result<(), Invalid> {
        self.signing.apply_or_default(&mut shorthand.signing);
        self.hold_when_down.apply_or_default(&mut shorthand.hold_when_down);
        self.signing_secret.apply_secret("signingSecret", &mut shorthand.signing_secret)
    }
}

impl DestinationFields {
    fn name(&self) -> Option<&str> {
        if let Patch::Set(name) = &self.name { Some(name.trim()) } else { None }
    }

    /// The script that it sets. Whether that compiles is for the caller to check, since it takes a process.
    pub fn transform(&self) -> Option<Arc<str>> {
        if let Patch::Set(script) = &self.transform { Some(script.clone()) } else { None }
    }

    pub(super) fn apply(
        self,
        kind: DestinationKind,
        endpoint: &EndpointSettings,
        name: &mut String,
        settings: &mut DestinationSettings,
    ) -> Result<(), Invalid> {
        if self.kind.is_some_and(|asked| asked != kind) {
            return Err(Invalid::new("kind", "cannot be changed; create another destination"));
        }
        self.name.apply_or_default(name);
        *name = name.trim().to_owned();
        self.url.apply_url("url", &mut settings.url)?;
        match (kind, &settings.url) {
            (DestinationKind::Push, None) => return Err(Invalid::new("url", "is needed")),
            (DestinationKind::Pull, Some(_)) => {
                return Err(Invalid::new(
                    "url",
                    "a pull destination has none; give it to `hookshelf listen`",
                ));
            }
            _ => {}
        }
        let old_headers = settings.headers.clone();
        self.headers.apply_or_default(&mut settings.headers);
        for (name, value) in settings.headers.iter_mut().filter(|(_, value)| value.is_mask()) {
            let kept = old_headers.iter().find(|(old, _)| old.eq_ignore_ascii_case(name));
            *value = kept.ok_or_else(|| Invalid::nothing_to_keep("headers"))?.1.clone();
        }
        // Only a new filter is refused, so that a stored one cannot keep anyone from pausing its destination.
        if let Patch::Set(filter) = &self.filter {
            filter.check_can_match(endpoint)?;
        }
        self.filter.apply(&mut settings.filter);
        self.retry.apply(&mut settings.retry);
        self.paused.apply_or_default(&mut settings.paused);
        self.max_concurrency.apply(&mut settings.max_concurrency);
        self.max_per_second.apply(&mut settings.max_per_second);
        self.ordered.apply_or_default(&mut settings.ordered);
        self.auto_replay.apply(&mut settings.auto_replay);
        apply_tls(self.tls, &mut settings.tls)?;
        self.host.apply(&mut settings.host);
        settings.host = settings.host.as_ref().map(|host| host.trim().into());
        self.timeout_ms.apply(&mut settings.timeout_ms);
        self.retry_on.apply_or_default(&mut settings.retry_on);
        settings.retry_on.sort();
        settings.retry_on.dedup();
        self.title_case_headers.apply_or_default(&mut settings.title_case_headers);
        self.transform.apply(&mut settings.transform);
        let Self { signing, signing_secret, hold_when_down, .. } = self;
        SigningAndHoldFields { signing, signing_secret, hold_when_down }.apply(&mut settings.shorthand)
    }
}

fn apply_tls(patch: Patch<Tls>, present: &mut Option<Tls>) -> Result<(), Invalid> {
    let Patch::Set(mut tls) = patch else {
        patch.apply(present);
        return Ok(());
    };
    if tls.client_key.as_ref().is_some_and(Secret::is_mask) {
        let kept = present.as_ref().and_then(|present| present.client_key.clone());
        tls.client_key = Some(kept.ok_or_else(|| Invalid::nothing_to_keep("tls.clientKey"))?);
    }
    crate::http::check_tls(&tls)?;
    *present = (tls != Tls::default()).then_some(tls);
    Ok(())
}
