//! What many payloads have in common: a schema for one event type, and clues to why some failed.

mod clues;
mod identifiers;
mod schema;
mod shapes;

pub use clues::{ClueFinder, Sample};
use hookshelf_base::body::{Body, looks_like_json, without_bom};
pub use schema::SchemaFinder;
use serde::de::IgnoredAny;
use serde_json::{Map, Value};

/// A body as valid JSON, in which pointers lead where a filter's would. `None` if it is neither JSON nor a form.
pub fn document(body: &Body<'_>) -> Option<String> {
    let text = if body.is_json() {
        String::from_utf8(without_bom(body.bytes()).to_vec()).ok()?
    } else if !body.is_form() {
        return None;
    } else if let Some((_, event)) =
        body.fields().find(|(name, value)| name == "payload" && looks_like_json(value.as_bytes()))
    {
        event.into_owned()
    } else {
        let fields = body.fields().take(shapes::MOST_PATHS);
        Value::Object(Map::from_iter(fields.map(|(name, value)| (name.into_owned(), value.into()))))
            .to_string()
    };
    serde_json::from_str::<IgnoredAny>(&text).is_ok().then_some(text)
}

#[cfg(test)]
mod tests;
