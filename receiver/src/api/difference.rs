//! What changed on an endpoint, worked out from its views, which hold no secret.

use hookshelf_shared::api::{Action, Difference, EndpointView, FieldChange};
use hookshelf_shared::config::RouteChange;
use hookshelf_shared::model::MASK;
use serde_json::{Value, json};

/// What is no setting, or is told elsewhere.
const LEFT_OUT: [&str; 16] = [
    "canResign",
    "id",
    "endpointId",
    "name",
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
];
const OF_DEFAULT_DESTINATION: [&str; 3] = ["signing", "hasSigningSecret", "holdWhenDown"];

pub fn differences(before: Option<&EndpointView>, after: &EndpointView, is_dry_run: bool) -> Vec<Difference> {
    let (old, mut new) = (json!(before), json!(after));
    if is_dry_run && before.is_none() {
        // The real run draws another id.
        new["url"].take();
    }
    let told_elsewhere: &[&str] = if new["forwardUrl"].is_null() { &[] } else { &OF_DEFAULT_DESTINATION };
    let mut all = Vec::from_iter(compare(&after.name, None, &old, &new, told_elsewhere));
    let deleted = destinations(&old).filter(|it| named(&new, &it["name"]).is_null());
    for name in destinations(&new).chain(deleted).map(|destination| &destination["name"]) {
        all.extend(compare(&after.name, name.as_str(), named(&old, name), named(&new, name), &[]));
    }
    all
}

/// Adds the secrets that have another value, which the views cannot show.
pub fn add_changed_secrets(change: &RouteChange, differences: &mut Vec<Difference>) {
    for (destination, name) in change.changed_secrets() {
        let place =
            differences.iter().position(|known| known.destination == destination).unwrap_or_else(|| {
                let endpoint = change.after.endpoint.settings.name.clone();
                differences.push(Difference {
                    action: Action::Update,
                    endpoint,
                    destination,
                    fields: Vec::new(),
                });
                differences.len() - 1
            });
        differences[place].fields.push(FieldChange { name, from: MASK.into(), to: MASK.into() });
    }
}

fn destinations(view: &Value) -> impl Iterator<Item = &Value> {
    view["destinations"].as_array().into_iter().flatten()
}

/// `null` if there is none.
fn named<'v>(view: &'v Value, name: &Value) -> &'v Value {
    destinations(view).find(|it| it["name"] == *name).unwrap_or(&Value::Null)
}

fn compare(
    endpoint: &str,
    destination: Option<&str>,
    old: &Value,
    new: &Value,
    skipped: &[&str],
) -> Option<Difference> {
    let is_unset = |value: &Value| [json!(null), json!(false), json!({})].contains(value);
    let fields: Vec<FieldChange> = new
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(name, _)| !LEFT_OUT.contains(&name.as_str()) && !skipped.contains(&name.as_str()))
        .filter(|(name, to)| if old.is_null() { !is_unset(to) } else { old[name] != **to })
        .map(|(name, to)| FieldChange { name: name.clone(), from: old[name].clone(), to: to.clone() })
        .collect();
    let action = match (old.is_null(), new.is_null()) {
        (true, _) => Action::Create,
        (_, true) => Action::Delete,
        _ if fields.is_empty() => return None,
        _ => Action::Update,
    };
    Some(Difference { action, endpoint: endpoint.into(), destination: destination.map(Into::into), fields })
}
