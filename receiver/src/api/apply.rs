//! Makes endpoints and destinations match a description, in one transaction.

use actix_web::web::Data;
use actix_web::{HttpRequest, HttpResponse};
use hookshelf_shared::model::{
    DEFAULT_DESTINATION, Destination, DestinationKind, DestinationSettings, Endpoint, EndpointId,
    EndpointSettings, Invalid,
};
use hookshelf_shared::store::Txn;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use super::Reply;
use super::destination_fields::DestinationFields;
use super::destinations::check_room;
use super::difference::{Difference, differences};
use super::endpoint_fields::EndpointFields;
use super::input::{Fields, Json, from_object};
use super::views::Viewer;
use crate::error::ApiError;
use crate::state::State;

type Object = Map<String, Value>;

/// An endpoint's fields that stand for these of its `default` destination.
const SHORTHAND: [(&str, &str); 4] = [
    ("forwardUrl", "url"),
    ("signing", "signing"),
    ("signingSecret", "signingSecret"),
    ("holdWhenDown", "holdWhenDown"),
];

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ApplyFields {
    /// Each has the fields of a new endpoint, and `destinations`, each with the fields of a new destination.
    #[schema(value_type = Vec<Object>, max_items = 1000)]
    endpoints: Vec<Object>,
    /// Show the difference, and change nothing.
    dry_run: Option<bool>,
}

impl Fields for ApplyFields {}

#[derive(Default, Serialize, ToSchema)]
struct Applied {
    changes: Vec<Difference>,
    warnings: Vec<String>,
}

/// Make endpoints and their destinations match a description, by name: all of it, or nothing.
///
/// What it leaves out goes back to its default, except `secret` and `paused`. Push destinations that it leaves out are
/// deleted; endpoints and pull destinations never are. Secrets are set, and never compared.
#[utoipa::path(post, path = "/api/apply", request_body = ApplyFields,
    responses((status = 200, description = "The difference", body = Applied)))]
pub async fn apply(state: Data<State>, request: HttpRequest, Json(fields): Json<ApplyFields>) -> Reply {
    if fields.endpoints.len() > 1000 {
        return Err(Invalid::new("endpoints", "give at most 1,000 at a time").into());
    }
    let viewer = Viewer::new(&state, &request);
    let applied = state.db.write(move |txn| {
        txn.is_trial = fields.dry_run == Some(true);
        let (existing, mut applied, mut names) = (txn.endpoints()?, Applied::default(), Vec::new());
        for (place, described) in fields.endpoints.into_iter().enumerate() {
            let at = |error: ApiError| error.within(&format!("endpoints[{place}]"));
            let present =
                find_by_name(&existing, &described, &mut names).map_err(|error| at(error.into()))?;
            let before = present.map(|present| viewer.endpoint(**txn, present.clone())).transpose()?;
            let endpoint = match_endpoint(txn, present, described).map_err(at)?;
            let after = viewer.endpoint(**txn, endpoint)?;
            applied
                .warnings
                .extend(after.warnings.iter().map(|warning| format!("{}: {warning}", after.name)));
            applied.changes.extend(differences(before.as_ref(), &after, txn.is_trial));
        }

        Ok(applied)
    });
    let applied = applied.await?;
    state.chores.notify_one();
    Ok(HttpResponse::Ok().json(applied))
}

/// Its name, unless an earlier one in `taken` has it too.
fn unique_name(described: &Object, taken: &mut Vec<String>) -> Result<String, Invalid> {
    let name = described
        .get("name")
        .and_then(Value::as_str)
        .ok_or_else(|| Invalid::new("name", "is needed, as text"))?
        .trim();
    if taken.iter().any(|other| other == name) {
        return Err(Invalid::new("name", "is used twice"));
    }
    taken.push(name.into());
    Ok(name.into())
}

fn find_by_name<'e>(
    existing: &'e [Endpoint],
    described: &Object,
    taken: &mut Vec<String>,
) -> Result<Option<&'e Endpoint>, Invalid> {
    let name = unique_name(described, taken)?;
    let namesakes: Vec<&Endpoint> =
        existing.iter().filter(|endpoint| endpoint.settings.name == name).collect();
    if namesakes.len() > 1 {
        let ids: Vec<String> = namesakes.iter().map(|endpoint| endpoint.id.to_string()).collect();
        return Err(Invalid::new(
            "name",
            format!("several endpoints have it ({}); rename all but one", ids.join(", ")),
        ));
    }
    Ok(namesakes.first().copied())
}

fn match_endpoint(
    txn: &mut Txn<'_>,
    present: Option<&Endpoint>,
    mut described: Object,
) -> Result<Endpoint, ApiError> {
    let destinations = take_destinations(&mut described)?;
    let secret = present
        .filter(|_| described.contains_key("provider"))
        .and_then(|present| present.settings.secret.clone());
    let fields: EndpointFields = from_object(described)?;
    let (id, mut settings) = (fields.id, EndpointSettings { secret, ..Default::default() });
    let default = fields.apply(&mut settings)?;
    let mut endpoint = match present {
        Some(present) if id.is_some_and(|id| id != present.id) => {
            return Err(Invalid::new(
                "id",
                format!("the endpoint of this name has the id {}, which cannot change", present.id),
            )
            .into());
        }
        Some(present) => Endpoint { settings, ..present.clone() },
        None => {
            let id = id.map_or_else(EndpointId::random, Ok).map_err(ApiError::internal)?;
            txn.create_endpoint(id, &settings)?
                .ok_or_else(|| Invalid::new("id", "an endpoint of another name has it"))?
        }
    };
    let mut existing = txn.destinations(endpoint.key)?;
    let is_described =
        |destination: &Destination| destinations.iter().any(|it| destination.name.as_ref() == Some(&it.name));
    for unwanted in
        existing.extract_if(.., |it| !is_described(it) && it.settings.kind() == DestinationKind::Push)
    {
        txn.delete_destination(&unwanted)?;
    }
    for Described { name, place, fields } in destinations {
        let present = existing.iter().find(|destination| destination.name.as_ref() == Some(&name));
        match_destination(txn, &endpoint, present, fields).map_err(|error| match place {
            Some(place) => error.within(&format!("destinations[{place}]")),
            None => error.renaming("url", "forwardUrl"),
        })?;
    }
    default.save(txn, &mut endpoint)?;
    Ok(endpoint)
}

struct Described {
    name: String,
    /// `None` for the one that `forwardUrl` stands for.
    place: Option<usize>,
    fields: Object,
}

fn take_destinations(endpoint: &mut Object) -> Result<Vec<Described>, ApiError> {
    // The list of fields in the usual error would lack this one, which is taken out before it.
    if endpoint.contains_key("destination") {
        return Err(Invalid::new("destination", "the field is named destinations").into());
    }
    let listed =
        endpoint.remove("destinations").map_or(Ok(Vec::new()), serde_json::from_value::<Vec<Object>>);
    let (mut all, mut names) = (Vec::new(), Vec::new());
    for (place, fields) in
        listed.map_err(|_| Invalid::new("destinations", "must be a list of tables"))?.into_iter().enumerate()
    {
        let name = unique_name(&fields, &mut names)
            .map_err(|error| ApiError::from(error).within(&format!("destinations[{place}]")))?;
        all.push(Described { name, place: Some(place), fields });
    }
    if endpoint.contains_key("forwardUrl") && !names.iter().any(|name| name == DEFAULT_DESTINATION) {
        let fields = Map::from_iter([("name".into(), DEFAULT_DESTINATION.into())]);
        all.insert(0, Described { name: DEFAULT_DESTINATION.into(), place: None, fields });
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

fn match_destination(
    txn: &mut Txn<'_>,
    endpoint: &Endpoint,
    present: Option<&Destination>,
    described: Object,
) -> Result<(), ApiError> {
    let fields: DestinationFields = from_object(described)?;
    let kind = present.map_or(fields.kind.unwrap_or_default(), |present| present.settings.kind());
    // An operator's pause must outlast a routine run.
    let paused = present.is_some_and(|present| present.settings.paused);
    let (mut name, mut settings) = (String::new(), DestinationSettings { paused, ..Default::default() });
    fields.apply(kind, &mut name, &mut settings)?;
    settings.check(&name, &endpoint.settings)?;
    check_room(**txn, endpoint, &name, present.map(|present| present.id))?;
    match present {
        Some(present) => Ok(txn.update_destination(&Destination { settings, ..present.clone() })?),
        None => Ok(txn.create_destination(endpoint.key, &name, &settings).map(drop)?),
    }
}
