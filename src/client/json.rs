//! Builds the JSON objects that are sent to the API.

use serde_json::Value;

pub(super) fn without_nulls(mut fields: Value) -> Value {
    if let Value::Object(fields) = &mut fields {
        fields.retain(|_, value| !value.is_null());
    }
    fields
}

/// Merges two JSON objects and drops null fields. Where both have a value, the second wins.
pub(super) fn merged(mut fields: Value, more: Value) -> Value {
    if let (Value::Object(fields), Value::Object(more)) = (&mut fields, without_nulls(more)) {
        fields.extend(more);
    }
    without_nulls(fields)
}
