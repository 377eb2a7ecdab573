//! Makes endpoints and destinations match a description, by name.

use std::collections::{BTreeMap, HashMap, HashSet};

use hookshelf_base::{Invalid, Secret};
use serde_json::Value;

use super::destination::{check_readable, index_of};
use super::endpoint::{SHORTHAND, blank_route};
use super::{ConfigError, DestinationFields, EndpointFields, Object};
use crate::model::{
    DEFAULT_DESTINATION, Destination, DestinationId, DestinationKind, DestinationSettings, DestinationUrl,
    EndpointId, EndpointSettings, Route,
};

#[derive(Clone, Debug)]
pub struct RouteChange {
    /// `None` for a new endpoint.
    pub before: Option<Route>,
    pub after: Route,
}

impl RouteChange {
    /// What it would give up, each with the field that causes that. A file can do so by a mere omission.
    pub fn losses(&self) -> Vec<Invalid> {
        let Some(before) = &self.before else { return Vec::new() };
        let mut losses = Vec::new();
        if before.endpoint.settings.provider.is_some() && self.after.endpoint.settings.provider.is_none() {
            losses.push(Invalid::new("provider", "is left out, which turns verification off"));
        }
        let is_removed = |old: &&Destination| self.after.destinations.iter().all(|new| new.id != old.id);
        for Destination { id, name, pending, .. } in
            before.destinations.iter().filter(is_removed).filter(|it| it.pending > 0)
        {
            let name = name.as_deref().unwrap_or_default();
            let problem = format!(
                "{name} is left out, which fails the {pending} waiting for it (to rename it, give it id = \"{id}\")"
            );
            losses.push(Invalid::new("destinations", problem));
        }
        losses
    }

    /// The secrets that were set and get another value: each with its destination, if it has one, and its field.
    pub fn changed_secrets(&self) -> Vec<(Option<DestinationId>, String)> {
        let before = self.before.as_ref().map(secrets_of).unwrap_or_default();
        let is_changed =
            |(field, new): &(SecretField, Secret)| before.get(field).is_some_and(|old| old != new);
        secrets_of(&self.after).into_iter().filter(is_changed).map(|(field, _)| field).collect()
    }
}

type SecretField = (Option<DestinationId>, String);

fn secrets_of(Route { endpoint, destinations }: &Route) -> BTreeMap<SecretField, Secret> {
    let mut secrets = BTreeMap::from_iter(
        endpoint.settings.secrets().into_iter().map(|(field, secret)| ((None, field), secret)),
    );
    for Destination { id, settings, .. } in destinations {
        let password = settings.url.as_ref().and_then(DestinationUrl::basic_authorization);
        let own =
            settings.secrets().into_iter().chain(password.map(|it| ("url.password".into(), Secret::new(it))));
        secrets.extend(own.map(|(field, secret)| ((Some(*id), field), secret)));
    }
    secrets
}

/// Plans one change for each described endpoint. Each description comes with a spare id, which is used if the
/// endpoint is new and the description names no id.
pub fn plan_apply(
    existing: &[Route],
    described: Vec<(Object, EndpointId)>,
) -> Result<Vec<RouteChange>, ConfigError> {
    let mut by_name: HashMap<&str, Vec<&Route>> = HashMap::new();
    for route in existing {
        by_name.entry(&route.endpoint.settings.name).or_default().push(route);
    }
    let mut ids: HashSet<EndpointId> = existing.iter().map(|route| route.endpoint.id).collect();
    let mut names = HashSet::new();
    let mut plan = |fields: Object, spare_id: EndpointId| -> Result<RouteChange, ConfigError> {
        let name = unique_name(&fields, &mut names)?;
        let before = only_one(by_name.get(name.as_str()).map_or(&[], Vec::as_slice))?;
        let after = match_endpoint(before, fields, spare_id)?;
        if before.is_none() && !ids.insert(after.endpoint.id) {
            return Err(Invalid::new("id", "an endpoint of another name has it. To rename that one, run `hookshelf endpoints set ID --name NAME` first").into());
        }
        Ok(RouteChange { before: before.cloned(), after })
    };
    let described = described.into_iter().enumerate();
    described
        .map(|(index, (fields, id))| {
            plan(fields, id).map_err(|error| error.within(&format!("endpoints[{index}]")))
        })
        .collect()
}

/// Its name, unless an earlier one in `taken` has it too.
fn unique_name(described: &Object, taken: &mut HashSet<String>) -> Result<String, Invalid> {
    let name = described.get("name").and_then(Value::as_str);
    let name = name.ok_or_else(|| Invalid::new("name", "is needed, as text"))?.trim();
    if !taken.insert(name.into()) {
        return Err(Invalid::new("name", "is used twice"));
    }
    Ok(name.into())
}

fn only_one<'r>(namesakes: &[&'r Route]) -> Result<Option<&'r Route>, Invalid> {
    if namesakes.len() > 1 {
        let ids: Vec<String> = namesakes.iter().map(|route| route.endpoint.id.to_string()).collect();
        let problem = format!("several endpoints have it ({}); rename all but one", ids.join(", "));
        return Err(Invalid::new("name", problem));
    }
    Ok(namesakes.first().copied())
}

fn match_endpoint(
    present: Option<&Route>,
    mut described: Object,
    spare_id: EndpointId,
) -> Result<Route, ConfigError> {
    check_readable(present.and_then(Route::set_aside))?;
    let destinations = take_destinations(&mut described)?;
    let keeps_secret = described.contains_key("provider");
    let mut fields = EndpointFields(described);
    let id = fields.id()?;
    let mut route = present.cloned().unwrap_or_else(|| blank_route(id.unwrap_or(spare_id)));
    if id.is_some_and(|id| id != route.endpoint.id) {
        let problem =
            format!("the endpoint of this name has the id {}, which cannot change", route.endpoint.id);
        return Err(Invalid::new("id", problem).into());
    }
    let secret = route.endpoint.settings.secret.take().filter(|_| keeps_secret);
    if secret.is_some() {
        // The endpoint already has its secret. If the file still says `awaitingSecret`, ignore that, or a stranger's
        // handshake could replace the secret.
        fields.0.shift_remove("awaitingSecret");
    }
    let is_connected = route.endpoint.settings.is_connected;
    let can_reveal_secret = route.endpoint.settings.can_reveal_secret && secret.is_some();
    route.endpoint.settings =
        EndpointSettings { secret, can_reveal_secret, is_connected, ..Default::default() };
    let default = fields.apply(&mut route.endpoint.settings)?;
    if present.is_some() {
        rename_destinations(&mut route, &destinations)?;
    }
    route.destinations.retain(|present| {
        present.kind == DestinationKind::Pull
            || destinations.iter().any(|it| present.name.as_ref() == Some(&it.name))
    });
    route.clear_responder();
    for DescribedDestination { name, index, fields, .. } in destinations {
        match_destination(&mut route, &name, fields).map_err(|error| match index {
            Some(index) => error.within(&format!("destinations[{index}]")),
            None => error.renaming("url", "forwardUrl"),
        })?;
    }
    default.apply(&mut route)?;
    Ok(route)
}

/// Gives each destination that is described with its id the name that it has there. On a server that was built from the
/// same file the ids differ, so one that is unknown is no error if the name is known.
fn rename_destinations(route: &mut Route, described: &[DescribedDestination]) -> Result<(), ConfigError> {
    let mut renamed = Vec::new();
    for DescribedDestination { id, name, index, .. } in described {
        let Some(id) = id else { continue };
        let invalid =
            |problem: &str| Invalid::new(format!("destinations[{}].id", index.unwrap_or_default()), problem);
        match route.destinations.iter().position(|present| present.id == *id) {
            Some(found) if renamed.iter().any(|(other, _)| *other == found) => {
                return Err(invalid("is used twice").into());
            }
            Some(found) => renamed.push((found, name)),
            None if index_of(route, name).is_some() => {}
            None => {
                return Err(
                    invalid("is none of this endpoint's destinations; leave it out to add one").into()
                );
            }
        }
    }
    renamed.iter().for_each(|(index, name)| route.destinations[*index].name = Some((*name).clone()));
    let has_namesake = |(index, name): &&(usize, &String)| {
        route
            .destinations
            .iter()
            .enumerate()
            .any(|(other, it)| other != *index && it.name.as_ref() == Some(name))
    };
    match renamed.iter().find(has_namesake) {
        Some((_, name)) => {
            Err(Invalid::new("destinations", format!("another one is named {name}; remove that first"))
                .into())
        }
        None => Ok(()),
    }
}

struct DescribedDestination {
    id: Option<DestinationId>,
    name: String,
    /// `None` for the one that `forwardUrl` stands for.
    index: Option<usize>,
    fields: Object,
}

fn take_destinations(endpoint: &mut Object) -> Result<Vec<DescribedDestination>, ConfigError> {
    // Catch this typo here. serde's error would list the known fields without `destinations`, which is removed before
    // serde sees the object.
    if endpoint.contains_key("destination") {
        return Err(Invalid::new("destination", "the field is named destinations").into());
    }
    let listed =
        endpoint.remove("destinations").map_or(Ok(Vec::new()), serde_json::from_value::<Vec<Object>>);
    let (mut all, mut names) = (Vec::new(), HashSet::new());
    for (index, mut fields) in
        listed.map_err(|_| Invalid::new("destinations", "must be a list of tables"))?.into_iter().enumerate()
    {
        let name = unique_name(&fields, &mut names)
            .map_err(|error| ConfigError::from(error).within(&format!("destinations[{index}]")))?;
        let id = fields.remove("id").map(serde_json::from_value).transpose();
        let id = id.map_err(|error| Invalid::new(format!("destinations[{index}].id"), error.to_string()))?;
        all.push(DescribedDestination { id, name, index: Some(index), fields });
    }
    if endpoint.contains_key("forwardUrl") && !names.contains(DEFAULT_DESTINATION) {
        let fields = Object::from_iter([("name".into(), DEFAULT_DESTINATION.into())]);
        all.insert(
            0,
            DescribedDestination { id: None, name: DEFAULT_DESTINATION.into(), index: None, fields },
        );
    }
    if let Some(default) = all.iter_mut().find(|described| described.name == DEFAULT_DESTINATION) {
        for (outer, inner) in SHORTHAND {
            if endpoint
                .remove(outer)
                .is_some_and(|value| default.fields.insert(inner.into(), value).is_some())
            {
                return Err(Invalid::new(
                    outer,
                    "the destination named default sets it too; keep one of the two",
                )
                .into());
            }
        }
    }
    Ok(all)
}

fn match_destination(route: &mut Route, name: &str, described: Object) -> Result<(), ConfigError> {
    let index = index_of(route, name);
    let present = index.map(|index| &route.destinations[index]);

    // Keep `paused` unless the description sets it, so that a routine `apply` does not undo an operator's pause.
    let paused = present.is_some_and(|present| present.settings.paused);
    let owner = present.and_then(|present| present.settings.owner.clone());
    DestinationFields(described).apply(
        route,
        index,
        DestinationSettings { paused, owner, ..Default::default() },
    )
}
