//! Which deliveries a destination takes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::{Invalid, Payload, check_header_name};

const MOST_CONDITIONS: usize = 100;
const MOST_POINTER_STEPS: usize = 32;
/// A longer value in a body equals nothing, so a stranger cannot have a huge one parsed.
const LONGEST_COMPARED: usize = 64 << 10;

/// All the parts that are given must hold.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct DeliveryFilter {
    /// Any one must match. `*` stands for any text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub event_types: Option<Vec<String>>,
    /// Each header must have this value.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub headers: Option<BTreeMap<String, String>>,
    /// Each JSON pointer must lead to this value.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    pub body: Option<BTreeMap<String, Value>>,
}

impl DeliveryFilter {
    pub(super) fn check(&self) -> Result<(), Invalid> {
        let (kinds, headers, body) =
            (self.event_types.iter().flatten(), self.headers.iter().flatten(), self.body.iter().flatten());
        if kinds.clone().count() + headers.clone().count() + body.clone().count() > MOST_CONDITIONS {
            return Err(Invalid::new("filter", format!("must have at most {MOST_CONDITIONS} conditions")));
        }
        if self
            .event_types
            .as_ref()
            .is_some_and(|kinds| kinds.is_empty() || kinds.iter().any(|kind| kind.trim().is_empty()))
        {
            return Err(Invalid::new(
                "filter.eventTypes",
                "give one or more types, such as invoice.*; leave it out to take all",
            ));
        }
        headers.into_iter().try_for_each(|(name, _)| check_header_name("filter.headers", name))?;
        let is_pointer = |pointer: &str| {
            pointer.starts_with('/')
                && pointer.matches('/').count() <= MOST_POINTER_STEPS
                && pointer.split('~').skip(1).all(|rest| rest.starts_with(['0', '1']))
        };
        if !body.into_iter().all(|(pointer, _)| is_pointer(pointer)) {
            let problem = format!(
                "each key must be a JSON pointer of at most {MOST_POINTER_STEPS} steps, such as /data/status"
            );
            return Err(Invalid::new("filter.body", problem));
        }
        Ok(())
    }

    pub fn matches(&self, event_type: Option<&str>, payload: &Payload) -> bool {
        let has_type = |patterns: &Vec<String>| {
            event_type.is_some_and(|kind| patterns.iter().any(|pattern| glob(pattern.trim(), kind)))
        };
        self.event_types.as_ref().is_none_or(has_type)
            && self
                .headers
                .iter()
                .flatten()
                .all(|(name, value)| payload.headers.all(name).any(|sent| sent == value.trim().as_bytes()))
            && self.body.iter().flatten().all(|(pointer, wanted)| {
                value_at(&payload.body, pointer).is_some_and(|found| same(&found, wanted))
            })
    }
}

fn glob(pattern: &str, text: &str) -> bool {
    let Some((first, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = text.strip_prefix(first).and_then(|text| text.strip_suffix(last));
    inner
        .and_then(|inner| middle.split('*').try_fold(inner, |left, piece| Some(left.split_once(piece)?.1)))
        .is_some()
}

/// Parses only what lies on the way, since a whole body as a tree takes many times its size.
fn value_at(body: &[u8], pointer: &str) -> Option<Value> {
    let mut json = str::from_utf8(body).ok()?.trim_start_matches('\u{feff}').trim_start();
    for step in pointer.split('/').skip(1).map(|step| step.replace("~1", "/").replace("~0", "~")) {
        json = if json.starts_with('[') {
            serde_json::from_str::<Vec<&RawValue>>(json).ok()?.get(step.parse::<usize>().ok()?)?.get()
        } else {
            serde_json::from_str::<BTreeMap<String, &RawValue>>(json).ok()?.get(&step)?.get()
        };
    }
    serde_json::from_str(Some(json).filter(|json| json.len() <= LONGEST_COMPARED)?).ok()
}

/// 1 and 1.0 are one number.
fn same(found: &Value, wanted: &Value) -> bool {
    found == wanted || ((found.is_f64() || wanted.is_f64()) && found.as_f64() == wanted.as_f64())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::{Headers, Target};

    #[test]
    fn a_star_stands_for_any_text() {
        for (pattern, expected) in [
            ("invoice.*", true),
            ("*", true),
            ("*.paid", true),
            ("i*c*.p*d", true),
            ("invoice", false),
            ("invoice.paid*d", false),
            ("*x*", false),
        ] {
            assert_eq!(glob(pattern, "invoice.paid"), expected, "{pattern}");
        }
    }

    #[test]
    fn all_given_parts_must_hold() {
        let payload = Payload {
            method: "POST".into(),
            target: Target("/in/ID".into()),
            remote_address: None,
            headers: Headers::from_iter([("a", "1"), ("a", "2")]),
            body: r#" {"a/b":[{"n":1.0,"none":null}],"s":"\u00e9"}"#.into(),
        };
        let matches = |filter: Value| {
            serde_json::from_value::<DeliveryFilter>(filter).unwrap().matches(Some("x"), &payload)
        };
        assert!(matches(
            json!({ "eventTypes": ["y", "x"], "headers": { "A": "2" }, "body": { "/a~1b/0/n": 1, "/a~1b/0/none": null, "/s": "é" } })
        ));
        for filter in [
            json!({ "eventTypes": ["x"], "headers": { "a": "3" } }),
            json!({ "body": { "/absent": null } }),
            json!({ "body": { "/a~1b/0/n": "1" } }),
        ] {
            assert!(!matches(filter.clone()), "{filter}");
        }
    }
}
