//! `hookshelf destinations`.

use anyhow::bail;
use hookshelf_core::api::{DestinationView, EndpointView};
use hookshelf_core::model::DestinationId;
use serde_json::{Value, json};

use super::api::{Api, destination_of};
use super::args::{DestinationName, DestinationsCommand};
use super::endpoints::with_cleared;
use super::json::merged;
use super::output::{confirm, escaped, shown, table};
use super::views;

pub(super) async fn run(api: &Api, command: DestinationsCommand) -> anyhow::Result<()> {
    match command {
        DestinationsCommand::Add { endpoint, name, options } => {
            let path = format!("endpoints/{}/destinations", api.endpoint(&endpoint).await?.id);
            api.print(
                &api.post(&path, &merged(options.fields()?, json!({ "name": name }))).await?,
                views::destination,
            )
        }
        DestinationsCommand::List { endpoint } => {
            let endpoints = match endpoint {
                Some(wanted) => vec![api.endpoint(&wanted).await?],
                None => api.endpoints().await?,
            };
            let all: Vec<&DestinationView> =
                endpoints.iter().flat_map(|endpoint| &endpoint.destinations).collect();
            api.print(&json!({ "destinations": all }), |_| destination_table(&endpoints))
        }
        DestinationsCommand::Set { which, name, unset, options } => {
            change(api, which, with_cleared(merged(options.fields()?, json!({ "name": name })), &unset)?)
                .await
        }
        DestinationsCommand::Pause(which) => change(api, which, json!({ "paused": true })).await,
        DestinationsCommand::Resume(which) => change(api, which, json!({ "paused": false })).await,
        DestinationsCommand::Retry(which) => {
            let DestinationView { id, name, pending, .. } = find(api, which).await?;
            api.post::<()>(&format!("destinations/{id}/retry"), &json!({})).await?;
            api.print(&json!({ "id": id }), |_| {
                format!("Retrying {} now; {pending} waiting.", escaped(&name))
            })
        }
        DestinationsCommand::Remove { which, yes } => {
            let DestinationView { id, name, pending, .. } = find(api, which).await?;
            if !yes {
                confirm(&format!("Delete the destination {name}, and fail the {pending} waiting for it?"))?;
            }
            api.delete(&format!("destinations/{id}")).await?;
            api.print(&json!({ "id": id }), |_| format!("Deleted {}.", escaped(&name)))
        }
    }
}

async fn find(
    api: &Api,
    DestinationName { endpoint, destination }: DestinationName,
) -> anyhow::Result<DestinationView> {
    if let (Ok(id), None) = (endpoint.parse::<DestinationId>(), &destination) {
        return Ok(api.get(&format!("destinations/{id}")).await?);
    }
    let endpoint = api.endpoint(&endpoint).await?;
    match (destination, &endpoint.destinations[..]) {
        (Some(wanted), _) => destination_of(&endpoint, &wanted).cloned(),
        (None, [only]) => Ok(only.clone()),
        (None, all) => bail!(
            "the endpoint has {} destinations, so name one; see `hookshelf destinations list`",
            all.len()
        ),
    }
}

async fn change(api: &Api, which: DestinationName, mut fields: Value) -> anyhow::Result<()> {
    let DestinationView { id, settings, .. } = find(api, which).await?;
    if let (Some(present), Some(given @ Value::Object(_))) = (settings.tls, fields.get_mut("tls")) {
        // The API replaces the whole set, and a flag changes only its own part.
        *given = merged(json!(present), given.take());
    }
    let path = format!("destinations/{id}");
    api.print(&api.patch(&path, &fields).await?, views::destination)
}

fn destination_table(endpoints: &[EndpointView]) -> String {
    let mut rows = vec![["ID", "ENDPOINT", "NAME", "STATE", "WAITING", "URL"].map(String::from)];
    for endpoint in endpoints {
        rows.extend(endpoint.destinations.iter().map(|it| {
            let url = it.settings.url.as_ref().map_or("hookshelf listen".into(), |url| shown(Some(url)));
            [
                it.id.to_string(),
                escaped(&endpoint.settings.name),
                escaped(&it.name),
                views::state_name(it),
                it.pending.to_string(),
                url,
            ]
        }));
    }
    if rows.len() > 1 {
        table(&rows)
    } else {
        "No destinations yet. Add one with `hookshelf destinations add`.".into()
    }
}
