//! Reads a request's fields, and says what is wrong with them by name.

use std::fmt::Display;

use hookshelf_base::{Invalid, check_range, exposed_json};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use utoipa::PartialSchema;

pub type Object = Map<String, Value>;

pub fn from_object<T: DeserializeOwned>(object: Object) -> Result<T, Invalid> {
    serde_path_to_error::deserialize(Value::Object(object)).map_err(|error| describe_error(&error, "body"))
}

/// Names the field at fault, or else `whole`, in words for people who do not know Rust's types.
pub fn describe_error(error: &serde_path_to_error::Error<impl Display>, whole: &str) -> Invalid {
    const WHOLE_NUMBER: &str = "a whole number, not negative and not too large";
    let problem = error.inner().to_string();
    let problem = match problem.rsplit_once("expected ") {
        Some((found, "u16" | "u32" | "u64" | "usize" | "i64")) => format!("{found}expected {WHOLE_NUMBER}"),
        Some((found, "f64")) => format!("{found}expected a number"),
        Some((found, kind)) if kind.starts_with("struct ") => format!("{found}expected an object"),
        _ => problem,
    };
    let missing = problem.strip_prefix("missing field `").map(|name| name.trim_end_matches('`').to_owned());
    match (error.path().iter().next(), missing) {
        (None, Some(name)) => Invalid::new(name, "is needed"),
        (None, None) => Invalid::new(whole, problem),
        (Some(_), _) => Invalid::new(error.path().to_string(), problem),
    }
}

/// A type's fields, each with its JSON Schema.
pub(super) fn schemas_of<T: PartialSchema>() -> Object {
    json!(T::schema())["properties"].as_object().cloned().unwrap_or_default()
}

pub(super) fn check_names(given: &Object, known: &Object) -> Result<(), Invalid> {
    let Some(name) = given.keys().find(|name| !known.contains_key(*name)) else { return Ok(()) };
    let names: Vec<String> = known.keys().map(|name| format!("`{name}`")).collect();
    Err(Invalid::new(name, format!("unknown field `{name}`, expected one of {}", names.join(", "))))
}

/// Takes out the fields that `schemas` has.
pub(super) fn take_fields(fields: &mut Object, schemas: &Object) -> Object {
    schemas.keys().filter_map(|name| fields.shift_remove_entry(name)).collect()
}

/// An absent field keeps its value, and `null` brings back the default. A number must be within its schema's range.
pub(super) fn patched<T: Serialize + DeserializeOwned>(
    present: &T,
    changes: &Object,
    schemas: &Object,
) -> Result<T, Invalid> {
    let mut fields = exposed_json(present).as_object_mut().map(std::mem::take).unwrap_or_default();
    fields.extend(changes.clone());
    fields.retain(|_, value| !value.is_null());
    let changed = from_object(fields)?;
    for (name, value) in changes {
        let limit = |which: &str| schemas.get(name)?[which].as_f64();
        if let (Some(least), Some(most)) = (limit("minimum"), limit("maximum")) {
            check_range(
                name,
                value.as_number().map(|it| it.as_f64().unwrap_or(f64::INFINITY)),
                least..=most,
            )?;
        }
    }
    Ok(changed)
}
