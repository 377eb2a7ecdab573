//! `hookshelf endpoints export`: writes the file that `apply` reads.

use hookshelf_shared::model::is_same_number;
use std::collections::HashSet;

use anyhow::{Context, bail};
use heck::ToShoutySnakeCase;
use hookshelf_shared::api::{DestinationView, EndpointView};
use hookshelf_shared::model::{Dedupe, DestinationKind, MASK, RetryPolicy, Signing};
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::api::Api;
use super::json::{merged, without_nulls};
use super::output::remark;

/// The names that stand for secrets, each used once.
#[derive(Default)]
struct Variables(Vec<String>);

pub async fn run(api: &Api) -> anyhow::Result<()> {
    let (endpoints, mut variables) = (api.endpoints().await?, Variables::default());
    if let Some(reason) = endpoints.iter().find_map(|endpoint| endpoint.set_aside.as_ref()) {
        bail!("the file would lack settings. {reason}");
    }
    let described: Vec<Value> = endpoints.iter().map(|endpoint| variables.endpoint(endpoint)).collect();
    let manifest = json!({ "endpoints": described });
    let table =
        to_toml(&manifest).context("TOML cannot hold a filter's null or its long number; --json can")?;
    let text = toml::to_string(&table)?;
    if endpoints.iter().map(|endpoint| &endpoint.name).collect::<HashSet<_>>().len() < endpoints.len() {
        remark("Some endpoints share a name, and `apply` goes by name. Rename them first.");
    }
    if !variables.0.is_empty() {
        remark(&format!("Set these variables before you apply it: {}", variables.0.join(", ")));
    }
    api.print(&manifest, |_| text.trim_end().into())
}

/// `None` if a value would not be read back the same.
fn to_toml(value: &Value) -> Option<toml::Value> {
    Some(match value {
        Value::Null => return None,
        Value::Bool(truth) => (*truth).into(),
        Value::String(text) => text.as_str().into(),
        Value::Number(number) => match number.as_i64() {
            Some(whole) => whole.into(),
            None => {
                let near = number.as_f64().filter(|_| number.is_f64())?;
                is_same_number(number.as_str(), &near.to_string()).then_some(near)?.into()
            }
        },
        Value::Array(items) => items.iter().map(to_toml).collect::<Option<Vec<_>>>()?.into(),
        Value::Object(fields) => {
            let field = |(name, value): (&String, &Value)| Some((name.clone(), to_toml(value)?));
            fields.iter().map(field).collect::<Option<toml::Table>>()?.into()
        }
    })
}

/// `None` for the default, which the file can leave out.
fn unless<T: PartialEq>(value: T, default: T) -> Option<T> {
    (value != default).then_some(value)
}

/// As `apply` must be given it: with `$${` for a plain `${`.
fn literal(value: impl Serialize) -> Value {
    match json!(value) {
        Value::String(text) => text.replace("${", "$${").into(),
        Value::Array(items) => items.into_iter().map(literal).collect(),
        Value::Object(fields) => fields.into_iter().map(|(name, value)| (name, literal(value))).collect(),
        other => other,
    }
}

impl Variables {
    /// Makes up an unused variable name for this field, and returns it as `${NAME}`.
    fn add(&mut self, owner: &str, field: &str) -> String {
        let words = format!("{owner} {field}").replace(|c: char| !c.is_ascii(), " ").to_shouty_snake_case();
        let base = if words.starts_with(char::is_numeric) { format!("_{words}") } else { words };
        let numbered = (2..).map(|number| format!("{base}_{number}"));
        let name = [base.clone()]
            .into_iter()
            .chain(numbered)
            .find(|name| !self.0.contains(name))
            .unwrap_or_default();
        format!("${{{}}}", self.0.push_mut(name))
    }

    fn secret(&mut self, is_set: bool, owner: &str, field: &str) -> Option<String> {
        is_set.then(|| self.add(owner, field))
    }

    fn endpoint(&mut self, endpoint: &EndpointView) -> Value {
        let name = &endpoint.name;
        let mut scheme = without_nulls(literal(&endpoint.scheme));
        for (field, value) in
            scheme.as_object_mut().into_iter().flatten().filter(|(_, value)| **value == MASK)
        {
            *value = self.add(name, field).into();
        }
        let fields = json!({
            "id": endpoint.id,
            "name": literal(name),
            "provider": endpoint.provider,
            "secret": self.secret(endpoint.has_secret, name, "secret"),
            "previousSecret": self.secret(endpoint.has_previous_secret, name, "previous secret"),
            "verifyToken": self.secret(endpoint.has_verify_token, name, "verify token"),
            "scheme": scheme,
            "awaitingSecret": unless(endpoint.awaiting_secret, false),
            "allowedAddresses": unless(&endpoint.allowed_addresses, &Vec::new()),
            "allowedOrigins": unless(&endpoint.allowed_origins, &Vec::new()),
            "response": without_nulls(literal(&endpoint.response)),
            "retry": unless(endpoint.retry, RetryPolicy::default()),
            "maxBodyBytes": endpoint.max_body_bytes,
            "toleranceSeconds": endpoint.tolerance_seconds,
            "expectEverySeconds": endpoint.expect_every_seconds,
            "retentionSeconds": endpoint.retention_seconds,
            "respondFrom": literal(&endpoint.respond_from),
            "dedupe": unless(endpoint.dedupe, Dedupe::default()),
        });
        // If the endpoint has a default destination, these three settings are exported with that destination instead.
        let shorthand = endpoint.forward_url.is_none().then(|| {
            json!({
                "signing": unless(endpoint.signing, Signing::default()),
                "signingSecret": self.secret(endpoint.has_signing_secret, name, "signing secret"),
                "holdWhenDown": unless(endpoint.hold_when_down, false),
            })
        });
        let destinations: Vec<Value> =
            endpoint.destinations.iter().map(|it| self.destination(name, it)).collect();
        merged(merged(fields, shorthand.into()), json!({ "destinations": unless(destinations, Vec::new()) }))
    }

    fn destination(&mut self, endpoint_name: &str, destination: &DestinationView) -> Value {
        let owner = &format!("{endpoint_name} {}", destination.name);
        let url = destination.url.as_ref().map(|url| {
            let mut pieces = url.split(MASK).map(|piece| piece.replace("${", "$${"));
            let first = pieces.next().unwrap_or_default();
            pieces.fold(first, |url, piece| url + &self.add(owner, "password") + &piece)
        });
        let headers: Map<String, Value> =
            destination.headers.keys().map(|name| (name.clone(), self.add(owner, name).into())).collect();
        let tls = destination.tls.as_ref().map(|tls| {
            merged(
                json!(tls),
                json!({ "clientKey": self.secret(tls.client_key.is_some(), owner, "client key") }),
            )
        });
        without_nulls(json!({
            "id": destination.id, "name": literal(&destination.name),
            "kind": unless(destination.kind, DestinationKind::default()),
            "url": url,
            "filter": literal(&destination.filter),
            "headers": unless(headers, Map::new()),
            "retry": destination.retry,
            "signing": unless(destination.signing, Signing::default()),
            "signingSecret": self.secret(destination.has_signing_secret, owner, "signing secret"),
            "holdWhenDown": unless(destination.hold_when_down, false),
            "autoReplay": destination.auto_replay,
            "ordered": unless(destination.ordered, false),
            "maxConcurrency": destination.max_concurrency,
            "maxPerSecond": destination.max_per_second,
            "host": destination.host,
            "timeoutMs": destination.timeout_ms,
            "retryOn": unless(&destination.retry_on, &Vec::new()),
            "titleCaseHeaders": unless(destination.title_case_headers, false),
            "transform": destination.transform,
            "tls": tls,
        }))
    }
}
