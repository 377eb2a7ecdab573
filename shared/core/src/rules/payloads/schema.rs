//! A JSON Schema that a sample of payloads satisfies. It has names and types, and never a value.

use serde_json::{Map, Value, json};
use strum::VariantArray;

use super::shapes::{JsonType, Path, Shapes};

#[derive(Default)]
pub struct SchemaFinder {
    shapes: Shapes,
    count: usize,
}

impl SchemaFinder {
    pub const MOST_SAMPLES: usize = 1000;

    pub fn add(&mut self, document: &str) {
        self.shapes.add(document, 0);
        self.count += 1;
    }

    /// `None` if nothing was added.
    pub fn schema(&self, event_type: Option<&str>) -> Option<Value> {
        let mut schema = Map::new();
        schema.insert("$schema".into(), "https://json-schema.org/draft/2020-12/schema".into());
        schema.extend(event_type.map(|title| ("title".into(), title.into())));
        schema.insert("$comment".into(), format!("Stored payloads sampled: {}", self.count).into());
        schema.extend(self.of(&self.shapes.paths[0]));
        (self.count > 0).then_some(Value::Object(schema))
    }

    fn of(&self, path: &Path) -> Map<String, Value> {
        let has = |json_type: JsonType| path.of_type(json_type).count() > 0;
        let types =
            JsonType::VARIANTS.iter().filter(|it| has(**it)).filter_map(|json_type| match json_type {
                JsonType::Integer if has(JsonType::Decimal) => None,
                JsonType::Decimal => Some("number"),
                other => Some(other.into()),
            });
        let types = match &types.collect::<Vec<&str>>()[..] {
            [only] => json!(only),
            several => json!(several),
        };
        let mut schema = Map::from_iter([("type".into(), types)]);
        let members = || path.members.iter().map(|(name, at)| (name, &self.shapes.paths[*at]));
        if !path.members.is_empty() {
            let properties = members().map(|(name, member)| (name.clone(), Value::Object(self.of(member))));
            schema.insert("properties".into(), Value::Object(properties.collect()));
            let required = members().filter(|(_, member)| member.holders == path.objects);
            schema.insert("required".into(), required.map(|(name, _)| name.as_str()).collect());
        }
        schema.extend(path.items.map(|at| ("items".into(), Value::Object(self.of(&self.shapes.paths[at])))));
        schema
    }
}
