//! Reads endpoints and destinations. One whose settings cannot be read is set aside, and stops nothing else.

use std::collections::{BTreeSet, HashMap};

use hookshelf_base::json;
use hookshelf_core::config::from_object;
use hookshelf_core::model::{
    Destination, DestinationId, DestinationKind, DestinationSettings, Endpoint, EndpointId, EndpointKey,
    EndpointSettings, Route,
};
use parking_lot::Mutex;

use crate::keys::{Keyring, SettingsRow, Unreadable};
use crate::parsed_settings::ParsedSettings;
use crate::stored_settings::StoredSettings;
use crate::tables::{EndpointSet, StoredDestination, StoredEndpoint};
use crate::{Reader, Result, StoreError};

/// Why stored settings cannot be used.
enum Fault {
    UnknownKey,
    /// It quotes no value, which could be a secret.
    Malformed(String),
}

fn parse_settings<T: StoredSettings>(
    keys: &Keyring,
    row: SettingsRow<'_>,
    stored: &[u8],
) -> Result<T, Fault> {
    let damaged = || Fault::Malformed("they are damaged".into());
    let json = keys.decrypt(row, stored).map_err(|unreadable| match unreadable {
        Unreadable::UnknownKey => Fault::UnknownKey,
        Unreadable::Damaged => damaged(),
    })?;
    let mut fields = serde_json::from_slice(&json).map_err(|_| damaged())?;
    T::upgrade(&mut fields);
    from_object(fields).map_err(|invalid| {
        Fault::Malformed(format!("it does not know or cannot use the field {:?}", invalid.field))
    })
}

/// Gives the reason to show, and logs it the first time.
fn set_aside(what: &str, fault: Fault) -> String {
    static LOGGED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    let (cause, advice) = match &fault {
        Fault::UnknownKey => (
            "they are encrypted with a key that it lacks",
            "Restart it with the present HOOKSHELF_ENCRYPTION_KEY",
        ),
        Fault::Malformed(cause) => {
            (cause.as_str(), "Run the release that saved the settings, or delete it and create it again")
        }
    };
    let reason = format!(
        "{what} is set aside, because this hookshelf cannot read its stored settings: {cause}. Senders get 503, \
         and its deliveries wait. {advice}."
    );
    if LOGGED.lock().insert(reason.clone()) {
        log::error!("{reason}");
    }
    reason
}

pub(crate) fn parsed_endpoint(
    keys: &Keyring,
    parsed: Option<&ParsedSettings>,
    StoredEndpoint { key, id, revision, created_at, settings: stored }: StoredEndpoint,
) -> Endpoint {
    let parse = || parse_settings(keys, SettingsRow::Endpoint(id), &stored);
    let parsed = parsed.map_or_else(parse, |parsed| parsed.endpoints.get_or_parse(key, &stored, parse));
    let (settings, set_aside) = match parsed {
        Ok(settings) => (settings, None),
        Err(fault) => {
            // Its id is the secret part of its URL, so that stays out of the log.
            let name =
                json::member(&keys.decrypt(SettingsRow::Endpoint(id), &stored).unwrap_or_default(), "name")
                    .and_then(json::scalar)
                    .unwrap_or_else(|| format!("unreadable-{}", key.0));
            let reason = set_aside(&format!("The endpoint {name:?}"), fault);
            (EndpointSettings { name, ..Default::default() }, Some(reason))
        }
    };
    Endpoint { key, id, revision, created_at, settings, set_aside }
}

pub(crate) fn destination_from(
    Reader { keys, parsed, .. }: &Reader<'_>,
    stored: StoredDestination,
) -> Destination {
    let StoredDestination {
        id,
        endpoint,
        name,
        kind,
        is_deleted: deleted,
        pending,
        activity,
        last_error,
        settings,
    } = stored;
    let parse = || parse_settings(keys, SettingsRow::Destination(endpoint, name.as_deref()), &settings);
    let parsed = parsed
        .map_or_else(parse, |parsed| parsed.destinations.get_or_parse(id, &settings, parse))
        .and_then(|settings: DestinationSettings| {
            let lacks_url = kind == DestinationKind::Push && settings.url.is_none() && !deleted;
            if lacks_url { Err(Fault::Malformed("they have no URL".into())) } else { Ok(settings) }
        });
    let (settings, set_aside) = match parsed {
        Ok(settings) => (settings, None),
        Err(fault) => {
            (DestinationSettings::default(), Some(set_aside(&format!("The destination {id}"), fault)))
        }
    };
    Destination { id, endpoint, name, kind, deleted, pending, activity, last_error, settings, set_aside }
}

impl Reader<'_> {
    pub fn endpoint(&self, id: EndpointId) -> Result<Option<Endpoint>> {
        Ok(self.endpoints_in(EndpointSet::Id(self.resolve_alias(id)?))?.pop())
    }

    /// The id that an alias stands for. Any other id is given back as it is.
    pub fn resolve_alias(&self, id: EndpointId) -> Result<EndpointId> {
        let all = if id.is_alias() { self.rows.endpoints(EndpointSet::ALL)? } else { Vec::new() };
        Ok(all.into_iter().map(|endpoint| endpoint.id).find(|own| id.names(*own)).unwrap_or(id))
    }

    /// See [`Endpoint::label`]. One that is gone may come back under its id, so it gets its alias.
    pub fn label_of(&self, id: EndpointId) -> Result<EndpointId> {
        Ok(self.endpoint(id)?.map_or(id.alias(), |endpoint| endpoint.label()))
    }

    pub fn endpoint_key(&self, id: EndpointId) -> Result<Option<EndpointKey>> {
        Ok(self.rows.endpoint_key(self.resolve_alias(id)?)?.filter(|key| self.can_see(*key)))
    }

    pub fn endpoint_by_key(&self, key: EndpointKey) -> Result<Option<Endpoint>> {
        Ok(self.endpoints_in(EndpointSet::Keys(&[key]))?.pop())
    }

    /// Oldest first.
    pub fn endpoints(&self) -> Result<Vec<Endpoint>> {
        self.endpoints_after(None, usize::MAX).map(Option::unwrap_or_default)
    }

    /// Up to `limit`, oldest first. `after` may have been deleted since; the result is `None` if it never existed.
    pub fn endpoints_after(&self, after: Option<EndpointId>, limit: usize) -> Result<Option<Vec<Endpoint>>> {
        let after =
            match after.map(|id| self.rows.former_endpoint_key(self.resolve_alias(id)?)).transpose()? {
                Some(found) if found.is_none_or(|key| !self.can_see(key)) => return Ok(None),
                found => found.flatten(),
            };
        let Some(scope) = self.scope else {
            return self.endpoints_in(EndpointSet::Page { after, limit }).map(Some);
        };
        let mut endpoints = self.endpoints_in(EndpointSet::Keys(scope))?;
        endpoints.sort_by_key(|endpoint| endpoint.key);
        Ok(Some(endpoints.into_iter().filter(|endpoint| Some(endpoint.key) > after).take(limit).collect()))
    }

    pub(crate) fn endpoints_in(&self, set: EndpointSet<'_>) -> Result<Vec<Endpoint>> {
        let visible = self.rows.endpoints(set)?.into_iter().filter(|stored| self.can_see(stored.key));
        Ok(visible.map(|stored| parsed_endpoint(self.keys, self.parsed, stored)).collect())
    }

    /// Those that are live.
    pub(crate) fn endpoints_by_key(&self, keys: &[EndpointKey]) -> Result<HashMap<EndpointKey, Endpoint>> {
        Ok(self.endpoints_in(EndpointSet::Keys(keys))?.into_iter().map(|it| (it.key, it)).collect())
    }

    /// The endpoint's named destinations, oldest first.
    pub fn destinations(&self, endpoint: EndpointKey) -> Result<Vec<Destination>> {
        self.any_destinations(&self.rows.destination_ids(&[endpoint])?.concat())
    }

    pub fn destination(&self, id: DestinationId) -> Result<Option<Destination>> {
        Ok(self.any_destinations(&[id])?.pop().filter(|found| !found.deleted && found.name.is_some()))
    }

    /// Also finds those that are deleted or one-off.
    pub(crate) fn any_destinations(&self, ids: &[DestinationId]) -> Result<Vec<Destination>> {
        let visible = self.rows.destinations(ids)?.into_iter().filter(|stored| self.can_see(stored.endpoint));
        Ok(visible.map(|stored| destination_from(self, stored)).collect())
    }

    pub fn route_of(&self, endpoint: Endpoint) -> Result<Route> {
        Ok(Route { destinations: self.destinations(endpoint.key)?, endpoint })
    }

    pub fn routes_of(&self, endpoints: Vec<Endpoint>) -> Result<Vec<Route>> {
        let keys: Vec<EndpointKey> = endpoints.iter().map(|endpoint| endpoint.key).collect();
        let mut by_endpoint: HashMap<EndpointKey, Vec<Destination>> = HashMap::new();
        for destination in self.any_destinations(&self.rows.destination_ids(&keys)?.concat())? {
            by_endpoint.entry(destination.endpoint).or_default().push(destination);
        }
        let route = |endpoint: Endpoint| Route {
            destinations: by_endpoint.remove(&endpoint.key).unwrap_or_default(),
            endpoint,
        };
        Ok(endpoints.into_iter().map(route).collect())
    }

    /// For deciding where deliveries go: `None` if the endpoint is deleted, and an error if it is set aside.
    pub(crate) fn usable_route(&self, key: EndpointKey) -> Result<Option<Route>> {
        let route = self.endpoint_by_key(key)?.map(|endpoint| self.route_of(endpoint)).transpose()?;
        match route.as_ref().and_then(Route::set_aside) {
            Some(reason) => Err(StoreError::SetAside(reason.into())),
            None => Ok(route),
        }
    }

    /// Whether the endpoint still has the settings of this revision.
    pub(crate) fn is_current(&self, endpoint: &Endpoint) -> Result<bool> {
        let present = self.rows.endpoints(EndpointSet::Keys(&[endpoint.key]))?;
        Ok(present.iter().any(|present| present.revision == endpoint.revision))
    }

    /// Goes up with each change to any endpoint or destination.
    pub fn configuration_revision(&self) -> Result<i64> {
        self.rows.configuration_revision()
    }
}
