//! Keeps the numbers that a script leaves alone as their sender wrote them. JavaScript would write `1.10` as `1.1`, and
//! round a long decimal.

use std::collections::HashMap;

use serde_json::{Number, Value};

/// No integer with fewer digits is too large for a double.
const LONG_NUMBER_DIGITS: usize = 16;

pub(super) fn has_long_number(json: &str) -> bool {
    json.as_bytes().split(|byte| !byte.is_ascii_digit()).any(|digits| digits.len() >= LONG_NUMBER_DIGITS)
}

/// `sent` is the body, `seen` is how JavaScript writes it, and `changed` is the script's version of that.
pub(super) fn with_numbers_as_sent(changed: String, sent: &str, seen: &str) -> String {
    // JavaScript writes an integer as it was sent, and nearly all bodies have nothing else.
    if number_texts(sent).all(|number| !number.contains(['.', 'e', 'E']) && number != "-0") {
        return changed;
    }
    let [Ok(mut result), Ok(sent), Ok(seen)] = [&changed, sent, seen].map(serde_json::from_str::<Value>)
    else {
        return changed;
    };
    let mut rounded = HashMap::new();
    find_rounded(&sent, &seen, &mut rounded);
    restore(&mut result, &sent, &seen, &rounded);
    result.to_string()
}

/// The numbers in valid JSON.
fn number_texts(json: &str) -> impl Iterator<Item = &str> {
    let (mut is_quoted, mut is_escaped) = (false, false);
    let is_between_values = move |c: char| {
        let was_escaped = is_escaped;
        is_escaped = c == '\\' && !was_escaped;
        is_quoted ^= c == '"' && !was_escaped;
        is_quoted || !(c.is_ascii_alphanumeric() || "+-.".contains(c))
    };
    json.split(is_between_values).filter(|word| word.starts_with(|c: char| c == '-' || c.is_ascii_digit()))
}

/// For each number that JavaScript rounds, the one that was sent. `None` if two are rounded alike.
fn find_rounded<'v>(sent: &'v Value, seen: &'v Value, rounded: &mut HashMap<&'v str, Option<&'v Number>>) {
    match (sent, seen) {
        (Value::Number(sent), Value::Number(seen)) if has_long_number(&sent.as_str().replace('.', "")) => {
            rounded.entry(seen.as_str()).or_insert(Some(sent)).take_if(|other| *other != sent);
        }
        (Value::Array(sent), _) => {
            (0..).zip(sent).for_each(|(at, item)| find_rounded(item, &seen[at], rounded))
        }
        (Value::Object(sent), _) => {
            sent.iter().for_each(|(name, item)| find_rounded(item, &seen[name], rounded))
        }
        _ => {}
    }
}

/// A number that is where it was gets its old text. A long one gets it wherever the script has moved it.
fn restore(result: &mut Value, sent: &Value, seen: &Value, rounded: &HashMap<&str, Option<&Number>>) {
    match result {
        Value::Array(items) => {
            (0..).zip(items).for_each(|(at, item)| restore(item, &sent[at], &seen[at], rounded))
        }
        Value::Object(fields) => {
            fields.iter_mut().for_each(|(name, item)| restore(item, &sent[name], &seen[name], rounded))
        }
        _ if sent.is_number() && result == seen => *result = sent.clone(),
        Value::Number(number) => {
            if let Some(Some(exact)) = rounded.get(number.as_str()) {
                *number = (*exact).clone();
            }
        }
        _ => {}
    }
}
