//! What changed on an endpoint, worked out from its views, which hold no secret.

use hookshelf_base::MASK;
use hookshelf_core::api::{Action, Difference, FieldChange};
use hookshelf_core::config::RouteChange;
use hookshelf_core::model::{DestinationId, DestinationSettings, Route};
use serde_json::{Value, json};

use super::views::ViewMaker;

/// Fields of the views that a difference omits, because they are not settings or are reported under a destination.
const LEFT_OUT: [&str; 20] = [
    "concurrency",
    "health",
    "catchUp",
    "canResign",
    "id",
    "endpointId",
    "createdAt",
    "counts",
    "warnings",
    "destinations",
    "forwardUrl",
    "state",
    "nextProbeAt",
    "pending",
    "recent",
    "lastError",
    "lastSeenAt",
    "online",
    "replaysByItself",
    "alias",
];
const OF_DEFAULT_DESTINATION: [&str; 3] = ["signing", "hasSigningSecret", "holdWhenDown"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ChangeTarget {
    Endpoint,
    Destination(DestinationId),
    NewDestination,
}

pub(crate) struct Changed {
    pub subject: ChangeTarget,
    pub difference: Difference,
}

pub(crate) fn of(views: &ViewMaker, change: &RouteChange) -> Vec<Changed> {
    let view = |route: &Route| views.view(route.clone());
    let (before, after) = (change.before.as_ref().map(view), view(&change.after));
    let secrets = change.changed_secrets();
    let mut all = Vec::new();
    let mut add =
        |subject: ChangeTarget, destination: Option<&str>, old: Value, new: Value, skipped: &[&str]| {
            // The views cannot show that a secret has another value.
            let own = secrets
                .iter()
                .filter(|(id, _)| id.map_or(ChangeTarget::Endpoint, ChangeTarget::Destination) == subject);
            let secrets =
                own.map(|(_, name)| FieldChange { name: name.clone(), from: MASK.into(), to: MASK.into() });
            let fields: Vec<FieldChange> =
                changed_fields(&old, &new, skipped).into_iter().chain(secrets).collect();
            let action = match (&old, &new) {
                (Value::Null, _) => Action::Create,
                (_, Value::Null) => Action::Delete,
                _ if fields.is_empty() => return,
                _ => Action::Update,
            };
            let (endpoint, destination) = (after.settings.name.clone(), destination.map(Into::into));
            all.push(Changed { subject, difference: Difference { action, endpoint, destination, fields } });
        };
    let told_elsewhere: &[&str] = if after.forward_url.is_none() { &[] } else { &OF_DEFAULT_DESTINATION };
    add(ChangeTarget::Endpoint, None, json!(before), json!(after), told_elsewhere);
    let earlier = before.as_ref().map_or(&[][..], |before| &before.destinations);
    for new in &after.destinations {
        let old = earlier.iter().find(|old| old.id == new.id);
        let subject = old.map_or(ChangeTarget::NewDestination, |old| ChangeTarget::Destination(old.id));
        add(subject, Some(&new.name), json!(old), json!(new), &[]);
    }
    for old in earlier.iter().filter(|old| after.destinations.iter().all(|new| new.id != old.id)) {
        add(ChangeTarget::Destination(old.id), Some(&old.name), json!(old), Value::Null, &[]);
    }
    all
}

fn changed_fields(old: &Value, new: &Value, skipped: &[&str]) -> Vec<FieldChange> {
    let usual = json!(DestinationSettings::default());
    let is_unset = |name: &str, value: &Value| {
        // A switch that is `null` by default may be on then, so `false` is a choice.
        [json!(null), json!({}), json!([])].contains(value)
            || (*value == false && usual.get(name) != Some(&Value::Null))
    };
    let fields = new.as_object().into_iter().flatten();
    fields
        .filter(|(name, _)| !LEFT_OUT.contains(&name.as_str()) && !skipped.contains(&name.as_str()))
        .filter(
            |(name, to)| {
                if old.is_null() { !is_unset(name, to) && *name != "name" } else { old[name] != **to }
            },
        )
        .map(|(name, to)| FieldChange { name: name.clone(), from: old[name].clone(), to: to.clone() })
        .collect()
}
