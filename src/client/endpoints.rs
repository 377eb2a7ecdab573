//! `hookshelf endpoints` and `hookshelf send`.

use std::io::{IsTerminal, stdin};

use anyhow::{Context, bail};
use awc::http::Method;
use heck::ToLowerCamelCase;
use serde_json::{Value, json};

use super::api::{Api, PATIENCE};
use super::args::SendSample;
use super::endpoint_args::EndpointsCommand;
use super::output::{list, remark, shown, table, text};
use super::views;

pub async fn run(api: &Api, command: EndpointsCommand) -> anyhow::Result<()> {
    match command {
        EndpointsCommand::Add { name, id, mut options } => {
            if options.provider.is_some() && options.secret_env.is_none() && options.secret_file.is_none() {
                if !stdin().is_terminal() {
                    bail!(
                        "a provider needs its secret; give --secret-env VAR, or --secret-file FILE (- for standard input)"
                    );
                }
                options.secret_file = Some("-".into());
            }
            let mut fields = options.fields()?;
            let others = api.get("endpoints").await?;
            let is_taken = list(&others["endpoints"]).iter().any(|other| other["name"] == name.trim());
            (fields["name"], fields["id"]) = (name.into(), id.into());
            let created = api.post("endpoints", &fields).await?;
            if is_taken {
                remark(
                    "Another endpoint has this name, so commands need an id; `endpoints set --name` renames one.",
                );
            }
            api.print(&created, views::endpoint)
        }
        EndpointsCommand::List => api.print(&api.get("endpoints").await?, endpoint_table),
        EndpointsCommand::Show { endpoint } => api.print(&api.endpoint(&endpoint).await?, views::endpoint),
        EndpointsCommand::Set { endpoint, name, unset, options } => {
            let path = api.endpoint_path(&endpoint).await?;
            let mut fields = options.fields()?;
            for option in unset
                .iter()
                .map(String::as_str)
                .chain(unset.iter().any(|option| option == "provider").then_some("secret"))
            {
                fields[option.to_lower_camel_case()] = Value::Null;
            }
            if let Some(name) = name {
                fields["name"] = name.into();
            }
            api.print(&api.call(Method::PATCH, &path, Some(&fields), PATIENCE).await?, views::endpoint)
        }
        EndpointsCommand::Remove { endpoint, yes } => {
            let endpoint = api.endpoint(&endpoint).await?;
            if !yes && stdin().is_terminal() {
                remark(&format!("Delete {} and all its deliveries? [y/N]", text(&endpoint["name"])));
                if !stdin()
                    .lines()
                    .next()
                    .transpose()?
                    .is_some_and(|answer| answer.trim().starts_with(['y', 'Y']))
                {
                    bail!("nothing was deleted");
                }
            }
            api.call(Method::DELETE, &format!("endpoints/{}", text(&endpoint["id"])), None, PATIENCE).await?;
            api.print(&json!({ "id": endpoint["id"] }), |_| format!("Deleted {}.", shown(&endpoint["name"])))
        }
    }
}

fn endpoint_table(answer: &Value) -> String {
    let mut rows = vec![
        ["ID", "NAME", "PROVIDER", "DELIVERED", "PENDING", "MISSED", "REFUSED", "URL"].map(String::from),
    ];
    let columns = [
        "/id",
        "/name",
        "/provider",
        "/counts/delivered",
        "/counts/pending",
        "/counts/unresolved",
        "/counts/refused",
        "/url",
    ];
    rows.extend(
        list(&answer["endpoints"])
            .iter()
            .map(|endpoint| columns.map(|column| endpoint.pointer(column).map(shown).unwrap_or_default())),
    );
    if rows.len() > 1 {
        table(&rows)
    } else {
        "No endpoints yet. Create one with `hookshelf endpoints add NAME`.".into()
    }
}

pub async fn send(
    api: &Api,
    SendSample { endpoint, event_type, body, body_file }: SendSample,
) -> anyhow::Result<()> {
    let from_file = body_file.map(|file| {
        std::fs::read_to_string(&file).with_context(|| format!("cannot read {}", file.display()))
    });
    let fields = json!({ "eventType": event_type, "body": from_file.transpose()?.or(body) });
    api.print(
        &api.post(&format!("{}/send", api.endpoint_path(&endpoint).await?), &fields).await?,
        views::summary,
    )
}
