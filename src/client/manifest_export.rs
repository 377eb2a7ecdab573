//! `hookshelf endpoints export`: writes the file that `apply` reads.

use std::collections::HashSet;

use anyhow::{Context, bail};
use heck::{ToShoutySnakeCase, ToUpperCamelCase};
use hookshelf_base::{MASK, Secret, exposed_json};
use hookshelf_core::api::{DestinationView, EndpointView};
use hookshelf_core::model::{DestinationKind, DestinationSettings, EndpointSettings, is_same_number};
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::api::Api;
use super::json::{merged, without_nulls};
use super::output::remark;

/// The names that stand for secrets, each used once.
#[derive(Default)]
struct Variables(Vec<String>);

pub(super) async fn run(api: &Api) -> anyhow::Result<()> {
    let (endpoints, mut variables) = (api.endpoints().await?, Variables::default());
    if let Some(reason) = endpoints.iter().find_map(|endpoint| endpoint.set_aside.as_ref()) {
        bail!("the file would lack settings. {reason}");
    }
    let described: Vec<Value> = endpoints.iter().map(|endpoint| variables.endpoint(endpoint)).collect();
    let manifest = json!({ "endpoints": described });
    let table =
        to_toml(&manifest).context("TOML cannot hold a filter's null or its long number; --json can")?;
    let text = toml::to_string(&table)?;
    if endpoints.iter().map(|endpoint| &endpoint.settings.name).collect::<HashSet<_>>().len()
        < endpoints.len()
    {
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

    /// The options that are not at their defaults, with a variable for each secret. `secrets` names those inside an option.
    fn options<T: Default + Serialize>(
        &mut self,
        owner: &str,
        view: &Value,
        secrets: Vec<(String, &mut Secret)>,
    ) -> Map<String, Value> {
        let mut fields = Map::new();
        for (name, usual) in exposed_json(&T::default()).as_object().into_iter().flatten() {
            // The API says only whether a secret is set.
            if view[format!("has{}", name.to_upper_camel_case())] == true {
                fields.insert(name.clone(), self.add(owner, name).into());
            } else if json!(T::default()).get(name).is_some() && view[name] != *usual {
                // In a script, `${` belongs to JavaScript.
                fields.insert(
                    name.clone(),
                    if name == "transform" { view[name].clone() } else { literal(&view[name]) },
                );
            }
        }
        for (option, part) in secrets.iter().filter_map(|(field, _)| field.split_once('.')) {
            fields[option][part] = self.add(owner, part).into();
        }
        fields
    }

    fn endpoint(&mut self, endpoint: &EndpointView) -> Value {
        let (name, view) = (&endpoint.settings.name, json!(endpoint));
        let mut fields = Map::from_iter([("id".into(), json!(endpoint.id))]);
        fields.extend(self.options::<EndpointSettings>(name, &view, endpoint.settings.clone().secrets_mut()));
        fields.insert("respondFrom".into(), literal(&endpoint.respond_from));
        // With a default destination, these are exported with that.
        if endpoint.forward_url.is_none() {
            let EndpointView { signing, hold_when_down, .. } = *endpoint;
            let mut for_default =
                json!(DestinationSettings { signing, hold_when_down, ..Default::default() });
            for_default["hasSigningSecret"] = endpoint.has_signing_secret.into();
            fields.extend(self.options::<DestinationSettings>(name, &for_default, Vec::new()));
        }
        let destinations: Vec<Value> =
            endpoint.destinations.iter().map(|it| self.destination(name, it)).collect();
        fields.extend((!destinations.is_empty()).then(|| ("destinations".into(), destinations.into())));
        without_nulls(fields.into())
    }

    fn destination(&mut self, endpoint_name: &str, destination: &DestinationView) -> Value {
        let owner = &format!("{endpoint_name} {}", destination.name);
        let mut options = self.options::<DestinationSettings>(
            owner,
            &json!(destination),
            destination.settings.clone().secrets_mut(),
        );
        // A routine `apply` must not undo a pause, or make one.
        options.shift_remove("paused");
        let has_password =
            destination.settings.url.as_ref().is_some_and(|url| url.basic_authorization().is_some());
        if let Some(Value::String(url)) = options.get_mut("url").filter(|_| has_password) {
            *url = url.replacen(MASK, &self.add(owner, "password"), 1);
        }
        let kind = Some(destination.kind).filter(|kind| *kind != DestinationKind::default());
        merged(
            json!({ "id": destination.id, "name": literal(&destination.name), "kind": kind }),
            options.into(),
        )
    }
}
