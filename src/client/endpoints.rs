//! `hookshelf endpoints`.

use std::io::{IsTerminal, stdin};

use anyhow::{bail, ensure};
use heck::ToLowerCamelCase;
use hookshelf_core::api::{EndpointList, EndpointView, RevealedSecret};
use hookshelf_signature::Provider;
use serde_json::{Value, json};

use super::api::Api;
use super::args::EndpointsCommand;
use super::json::merged;
use super::output::{confirm, escaped, remark, shown, table};
use super::{manifest_export, views};

pub(super) async fn run(api: &Api, command: EndpointsCommand) -> anyhow::Result<()> {
    match command {
        EndpointsCommand::Add { name, id, mut options } => {
            let needs_secret = options
                .provider
                .as_deref()
                .is_some_and(|id| Provider::find(id).is_none_or(Provider::needs_secret));
            if needs_secret
                && !options.awaiting_secret
                && options.secret_env.is_none()
                && options.secret_file.is_none()
            {
                if !stdin().is_terminal() {
                    bail!(
                        "a provider needs its secret; give --secret-env VAR, --secret-file FILE (- for \
                         standard input), or --awaiting-secret to set it later"
                    );
                }
                options.secret_file = Some("-".into());
            }
            let fields = merged(options.fields()?, json!({ "name": name, "id": id }));
            let is_taken = api.endpoints().await?.iter().any(|other| other.settings.name == name.trim());
            let created = api.post("endpoints", &fields).await?;
            if is_taken {
                remark(
                    "Another endpoint has this name, so commands need an id; `endpoints set --name` renames \
                     one.",
                );
            }
            api.print(&created, views::endpoint)
        }
        EndpointsCommand::List => api.print(&api.get("endpoints").await?, endpoint_table),
        EndpointsCommand::Show { endpoint } => api.print(&api.endpoint(&endpoint).await?, views::endpoint),
        EndpointsCommand::Set { endpoint, name, mut unset, options } => {
            let path = format!("endpoints/{}", api.endpoint(&endpoint).await?.id);
            unset.extend(unset.iter().any(|option| option == "provider").then(|| "secret".into()));
            let fields = with_cleared(merged(options.fields()?, json!({ "name": name })), &unset)?;
            api.print(&api.patch(&path, &fields).await?, views::endpoint)
        }
        EndpointsCommand::RevealSecret { endpoint } => {
            let path = format!("endpoints/{}/reveal-secret", api.endpoint(&endpoint).await?.id);
            api.print(&api.post(&path, &json!({})).await?, |shown: &RevealedSecret| escaped(&shown.secret))
        }
        EndpointsCommand::Export => manifest_export::run(api).await,
        EndpointsCommand::Remove { endpoint, yes } => {
            let EndpointView { id, settings, .. } = api.endpoint(&endpoint).await?;
            if !yes {
                confirm(&format!("Delete {} and all its deliveries?", settings.name))?;
            }
            api.delete(&format!("endpoints/{id}")).await?;
            api.print(&json!({ "id": id }), |_| format!("Deleted {}.", escaped(&settings.name)))
        }
    }
}

/// Adds a `null` for each option of `--unset`.
pub(super) fn with_cleared(mut fields: Value, unset: &[String]) -> anyhow::Result<Value> {
    for option in unset {
        ensure!(
            fields[option.to_lower_camel_case()].take().is_null(),
            "{option} is both set and unset; keep one of the two"
        );
    }
    Ok(fields)
}

fn endpoint_table(list: &EndpointList) -> String {
    let mut rows = vec![
        ["ID", "NAME", "PROVIDER", "DELIVERED", "PENDING", "DEAD LETTERS", "REFUSED", "URL"]
            .map(String::from),
    ];
    for EndpointView { id, settings, counts, url, .. } in &list.endpoints {
        let [delivered, pending, missed, refused] =
            [counts.delivered, counts.pending, counts.unresolved, counts.refused]
                .map(|count| count.to_string());
        rows.push([
            id.to_string(),
            escaped(&settings.name),
            shown(settings.provider.map(|provider| provider.id)),
            delivered,
            pending,
            missed,
            refused,
            escaped(url),
        ]);
    }
    if rows.len() > 1 {
        table(&rows)
    } else {
        "No endpoints yet. Create one with `hookshelf endpoints add NAME`.".into()
    }
}
