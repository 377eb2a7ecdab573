//! Shortens a result to what an agent can take in, and says where it did.

use serde_json::{Map, Value};

const LARGEST_RESULT: usize = 48 << 10;
/// Texts may be this many times as long, in bytes, as lists are in items.
const TEXT_PER_ITEM: usize = 200;

pub(super) fn bounded(mut result: Value) -> Value {
    let (whole, mut most_items) = (result.clone(), 200);
    while result.to_string().len() > LARGEST_RESULT {
        result = shortened(&whole, most_items);
        most_items = most_items * 2 / 3;
    }
    result
}

fn shortened(value: &Value, most_items: usize) -> Value {
    let left_out = |all: usize, kept: usize, unit: &str| {
        (all > kept).then(|| format!("[{} more {unit} left out]", all - kept))
    };
    match value {
        Value::String(text) => {
            let end = text.floor_char_boundary(most_items * TEXT_PER_ITEM);
            format!("{}{}", &text[..end], left_out(text.len(), end, "bytes").unwrap_or_default()).into()
        }
        Value::Array(items) => {
            let kept = items.iter().take(most_items).map(|item| shortened(item, most_items));
            kept.chain(left_out(items.len(), most_items, "items").map(Value::from)).collect()
        }
        Value::Object(members) => {
            // An object is a record, whose last members matter as much as its first.
            let most = most_items * 8;
            let mut kept = Map::from_iter(
                members.iter().take(most).map(|(name, it)| (name.clone(), shortened(it, most_items))),
            );
            kept.extend(left_out(members.len(), most, "members").map(|note| ("…".into(), note.into())));
            kept.into()
        }
        other => other.clone(),
    }
}
