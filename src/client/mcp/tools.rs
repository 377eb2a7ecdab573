//! The tools. Their arguments are declared as a command's flags are, so a selection means the same in both.

use std::any::TypeId;

use anyhow::{Context, anyhow, bail, ensure};
use clap::{Arg, ArgAction, Command, CommandFactory, Parser, value_parser};
use hookshelf_base::MASK;
use hookshelf_base::credentials::names_credential;
use hookshelf_core::api::{AlertList, EventTypeList, FailureList};
use hookshelf_core::model::{DeliveryId, DestinationUrl, EndpointHealth, FailureKey, Page, Summary};
use hookshelf_store::Replayed;
use serde_json::{Map, Value, json};

use crate::client::api::{Api, deliveries_path, with_query};
use crate::client::args::{Selection, WaitForApp};
use crate::client::json::{merged, without_nulls};
use crate::client::{incidents, inspect, results};

const CHANGING_TOOLS: [&str; 2] = ["replay", "send_sample"];
const MOST_LISTED: usize = 50;
/// Clients commonly give up on a tool after a minute.
const WAIT_FOR_APP: WaitForApp = WaitForApp { wait: true, timeout: 20 };
/// A search that has found too few ends after so many pages.
const MOST_PAGES: usize = 200;

#[derive(Parser)]
#[command(rename_all = "snake_case")]
enum Tool {
    /// What is wrong now: the alerts, the backlog, and the endpoints with their health
    Status,
    /// Failed deliveries by cause, each with the app's error and with clues: what those payloads have in common, and
    /// accepted ones do not
    ListFailures {
        /// An id or a name; without it, all endpoints
        #[arg(long)]
        endpoint: Option<String>,
    },
    /// Find deliveries, newest first
    SearchDeliveries {
        /// An id or a name; without it, all endpoints
        #[arg(long)]
        endpoint: Option<String>,
        /// The most to list, up to 50
        #[arg(long, default_value_t = 10, value_parser = value_parser!(u32).range(1..=MOST_LISTED as i64))]
        limit: u32,
        #[command(flatten)]
        selection: Selection,
    },
    /// One delivery: its headers, its body, and each attempt with the app's response
    GetDelivery {
        /// The delivery's id
        #[arg(long)]
        id: DeliveryId,
    },
    /// Why a delivery's signature did not verify
    ExplainSignature {
        /// The delivery's id
        #[arg(long)]
        id: DeliveryId,
    },
    /// A JSON Schema of the payloads that really arrive
    GetSchema {
        /// An id or a name
        #[arg(long)]
        endpoint: String,
        /// Without it, the result lists the endpoint's event types
        #[arg(long)]
        event_type: Option<String>,
    },
    /// The newest matching delivery, waiting for one if none is stored. Give `since` to get only a new one
    WaitForDelivery {
        /// An id or a name
        #[arg(long)]
        endpoint: String,
        /// Seconds to wait, up to 300
        #[arg(long, default_value_t = 30, value_parser = value_parser!(u32).range(..=300))]
        timeout: u32,
        #[command(flatten)]
        selection: Selection,
    },
    /// Send one delivery, or a whole failure group, to the app again, and wait for the app's result
    Replay {
        /// The delivery's id
        #[arg(long, required_unless_present = "failure", conflicts_with = "failure")]
        id: Option<DeliveryId>,
        /// The failure group's key
        #[arg(long)]
        failure: Option<FailureKey>,
    },
    /// Send a sample event to the app, signed as the provider would sign it, and wait for the app's result
    SendSample {
        /// An id or a name
        #[arg(long)]
        endpoint: String,
        /// If the provider puts the type in the body, the one in your own body wins
        #[arg(long)]
        event_type: Option<String>,
        /// The body's text, in place of a made-up one
        #[arg(long)]
        body: Option<String>,
    },
}

pub(super) struct Tools<'a> {
    api: &'a Api,
    declared: Command,
    allows_changes: bool,
}

fn schema_of(argument: &Arg) -> Value {
    let json_type = match argument.get_action() {
        ArgAction::SetTrue => "boolean",
        _ if argument.get_value_parser().type_id() == TypeId::of::<u32>() => "integer",
        _ => "string",
    };
    let choices = Vec::from_iter(argument.get_possible_values().iter().map(|it| it.get_name().to_owned()));
    let choices = Some(choices).filter(|choices| json_type == "string" && !choices.is_empty());
    without_nulls(
        json!({ "type": json_type, "description": argument.get_help().map(ToString::to_string), "enum": choices }),
    )
}

/// What an agent reads goes to its maker, so credentials are masked whatever the token's role. A destination's path
/// may be one.
fn hide_credentials(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(hide_credentials),
        Value::Object(members) => {
            for (name, member) in members {
                match (name.as_str(), member) {
                    ("headers" | "responseHeaders", Value::Array(headers)) => {
                        let secret =
                            headers.iter_mut().filter(|it| it[0].as_str().is_some_and(names_credential));
                        secret.for_each(|header| header[1] = MASK.into());
                    }
                    ("url", Value::String(url)) => {
                        *url = DestinationUrl::parse(url)
                            .map_or(MASK.into(), |it| format!("{}/{MASK}", it.origin()));
                    }
                    (_, member) => hide_credentials(member),
                }
            }
        }
        _ => {}
    }
}

impl<'a> Tools<'a> {
    pub(super) fn new(api: &'a Api, allows_changes: bool) -> Self {
        Self { api, declared: Tool::command(), allows_changes }
    }

    pub(super) fn check_offered(&self, name: &str) -> Result<(), String> {
        match self.declared.find_subcommand(name) {
            None => Err(format!("There is no tool {name:?}.")),
            Some(_) if CHANGING_TOOLS.contains(&name) && !self.allows_changes => {
                Err(format!("{name} needs a server that was started as `hookshelf mcp --allow-changes`."))
            }
            Some(_) => Ok(()),
        }
    }

    pub(super) fn list(&self) -> Vec<Value> {
        let offered =
            self.declared.get_subcommands().filter(|tool| self.check_offered(tool.get_name()).is_ok());
        let described = offered.map(|tool| {
            let shown = tool.get_arguments().filter(|it| !it.is_hide_set());
            let properties = Map::from_iter(shown.map(|it| (it.get_id().to_string(), schema_of(it))));
            let required = Vec::from_iter(tool.get_arguments().filter(|it| it.is_required_set()).map(|it| it.get_id().as_str()));
            json!({
                "name": tool.get_name(),
                "description": tool.get_about().map(ToString::to_string),
                "inputSchema": { "type": "object", "properties": properties, "required": required, "additionalProperties": false },
                "annotations": { "readOnlyHint": !CHANGING_TOOLS.contains(&tool.get_name()) },
            })
        });
        described.collect()
    }

    fn parse(&self, name: &str, arguments: &Value) -> anyhow::Result<Tool> {
        ensure!(arguments.is_object() || arguments.is_null(), "the arguments must be an object");
        let mut words = vec![String::new(), name.to_owned()];
        for (key, value) in arguments.as_object().into_iter().flatten() {
            let mut known = self.declared.find_subcommand(name).into_iter().flat_map(Command::get_arguments);
            let flag = known.find(|it| it.get_id() == key).and_then(Arg::get_long);
            let flag = flag.with_context(|| format!("{name} has no argument {key:?}"))?;
            words.extend(match value {
                Value::Null | Value::Bool(false) => None,
                Value::Bool(true) => Some(format!("--{flag}")),
                Value::String(text) => Some(format!("--{flag}={text}")),
                other => Some(format!("--{flag}={other}")),
            });
        }
        Tool::try_parse_from(words)
            .map_err(|error| anyhow!("{}", error.to_string().split("\n\n").next().unwrap_or_default()))
    }

    pub(super) async fn call(&self, name: &str, arguments: &Value) -> anyhow::Result<Value> {
        let mut result = self.run(self.parse(name, arguments)?).await?;
        hide_credentials(&mut result);
        Ok(result)
    }

    async fn run(&self, tool: Tool) -> anyhow::Result<Value> {
        let api = self.api;
        match tool {
            Tool::Status => self.status().await,
            Tool::ListFailures { endpoint } => {
                Ok(json!(incidents::failures_with_clues(api, endpoint.as_deref()).await?))
            }
            Tool::SearchDeliveries { endpoint, limit, selection } => {
                self.search(endpoint, limit as usize, &selection).await
            }
            Tool::GetDelivery { id } => self.delivery(id).await,
            Tool::ExplainSignature { id } => Ok(api.get(&format!("deliveries/{id}/diagnosis")).await?),
            Tool::GetSchema { endpoint, event_type } => {
                let id = api.endpoint(&endpoint).await?.id;
                if event_type.is_none() {
                    let types: EventTypeList = api.get(&format!("endpoints/{id}/event-types")).await?;
                    if !types.event_types.is_empty() {
                        return Ok(json!(types));
                    }
                }
                crate::client::payloads::schema_of(api, id, event_type.as_deref()).await
            }
            Tool::WaitForDelivery { endpoint, timeout, selection } => {
                self.delivery(
                    inspect::wait_for(api, &api.endpoint(&endpoint).await?, timeout, &selection).await?.id,
                )
                .await
            }
            Tool::Replay { id: Some(id), .. } => {
                let original: Summary = api.get(&format!("deliveries/{id}/details")).await?;
                ensure!(
                    original.is_trusted(),
                    "this request was refused, so it may be forged; only a person can replay it"
                );
                self.result_of(api.post(&format!("deliveries/{id}/replay"), &json!({})).await?).await
            }
            Tool::Replay { failure, .. } => self.replay_group(failure).await,
            Tool::SendSample { endpoint, event_type, body } => {
                let path = format!("endpoints/{}/send", api.endpoint(&endpoint).await?.id);
                self.result_of(api.post(&path, &json!({ "eventType": event_type, "body": body })).await?)
                    .await
            }
        }
    }

    async fn status(&self) -> anyhow::Result<Value> {
        let (AlertList { alerts }, mut endpoints) =
            (self.api.get("alerts").await?, self.api.endpoints().await?);
        endpoints.sort_by_key(|it| matches!(it.health, EndpointHealth::Ok | EndpointHealth::Idle));
        let endpoints = endpoints.iter().map(|it| {
            let provider = it.settings.provider.map(|provider| provider.id);
            json!({ "id": it.id, "name": it.settings.name, "provider": provider, "health": it.health, "counts": it.counts })
        });
        Ok(merged(
            self.api.get("status").await?,
            json!({ "alerts": alerts, "endpoints": Value::from_iter(endpoints) }),
        ))
    }

    async fn search(
        &self,
        endpoint: Option<String>,
        limit: usize,
        selection: &Selection,
    ) -> anyhow::Result<Value> {
        let path = deliveries_path(self.api.endpoint_id(endpoint.as_deref()).await?);
        let (mut found, mut before) = (Vec::new(), None);
        for _ in 0..MOST_PAGES {
            let query = merged(selection.fields(), json!({ "limit": limit - found.len(), "before": before }));
            let page: Page = self.api.get(&with_query(&path, query)).await?;
            found.extend(page.deliveries.iter().map(|it| without_nulls(json!(it))));
            before = page.next_before;
            if before.is_none() || found.len() >= limit {
                break;
            }
        }
        Ok(json!({ "deliveries": found, "notSearchedBefore": before.map(DeliveryId::time) }))
    }

    async fn delivery(&self, id: DeliveryId) -> anyhow::Result<Value> {
        let mut delivery: Value = self.api.get(&format!("deliveries/{id}")).await?;
        if delivery["bodyText"].is_string() {
            delivery["bodyBase64"].take();
        }
        Ok(without_nulls(delivery))
    }

    /// It ends at the first attempt that fails, which is what an agent needs to see.
    async fn result_of(&self, sent: Summary) -> anyhow::Result<Value> {
        let details = results::follow_one(self.api, sent.id, &WAIT_FOR_APP, |_| false).await?;
        Ok(json!({ "id": sent.id, "status": details.summary.status, "attempts": details.attempt_history }))
    }

    async fn replay_group(&self, key: Option<FailureKey>) -> anyhow::Result<Value> {
        let FailureList { failures, .. } = self.api.get("failures").await?;
        let Some(group) = failures.iter().find(|it| Some(it.key) == key) else {
            bail!("there is no such failure group")
        };
        let replayed: Replayed = self
            .api
            .post(&format!("endpoints/{}/replay", group.endpoint_id), &json!({ "failure": key }))
            .await?;
        let result = results::follow_replays(self.api, group.endpoint_id, replayed, &WAIT_FOR_APP).await;
        let result = result.map_or_else(|error| error.to_string(), |()| "none failed again".into());
        Ok(json!({ "matched": replayed.matched, "queued": replayed.queued, "result": result }))
    }
}
