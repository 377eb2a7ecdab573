//! Which deliveries a destination takes.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};

use hookshelf_base::body::Unreadable;
use hookshelf_base::json::{LONGEST_VALUE, MOST_POINTER_STEPS, Pointers, is_pointer, scalar};
use hookshelf_base::{Headers, Invalid, check_header_name};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::{DestinationId, EndpointSettings, Payload};

const MOST_CONDITIONS: usize = 100;
/// A filter, its `not`, and an exception to that.
const MOST_LEVELS: usize = 3;
/// Of the different event types in one batch.
const MOST_TYPES: usize = 1000;

/// All the parts that are given must hold.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct DeliveryFilter {
    /// Any one must match the event's type, or that of any event in a batch. `*` stands for any text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub event_types: Option<Vec<String>>,
    /// Each header must have this value.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub headers: Option<BTreeMap<String, String>>,
    /// Each JSON pointer must lead to this value, or to any item of a list. The step `*` is any item of an
    /// array. A form's fields, and the JSON in them, count too.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    pub body: Option<BTreeMap<String, Value>>,
    /// A filter that must not match.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(no_recursion)]
    pub not: Option<Box<DeliveryFilter>>,
}

impl DeliveryFilter {
    /// Itself, its `not`, and so on.
    fn levels(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |level| level.not.as_deref())
    }

    fn conditions(&self) -> usize {
        self.levels().map(Self::own_conditions).sum()
    }

    fn own_conditions(&self) -> usize {
        self.event_types.as_ref().map_or(0, Vec::len)
            + self.headers.as_ref().map_or(0, BTreeMap::len)
            + self.body.as_ref().map_or(0, BTreeMap::len)
    }

    pub(super) fn check(&self) -> Result<(), Invalid> {
        if self.conditions() > MOST_CONDITIONS {
            return Err(Invalid::new("filter", format!("must have at most {MOST_CONDITIONS} conditions")));
        }
        if self.levels().count() > MOST_LEVELS {
            return Err(Invalid::new("filter.not", "may have a `not` of its own, but no deeper one"));
        }
        for (depth, level) in self.levels().enumerate() {
            let field = format!("filter{}", ".not".repeat(depth));
            level.check_own(&field)?;
            if depth > 0 && level.own_conditions() == 0 {
                return Err(Invalid::new(
                    field,
                    "needs eventTypes, headers or body; without any it would exclude all",
                ));
            }
        }
        Ok(())
    }

    fn check_own(&self, field: &str) -> Result<(), Invalid> {
        if self
            .event_types
            .as_ref()
            .is_some_and(|kinds| kinds.is_empty() || kinds.iter().any(|kind| kind.trim().is_empty()))
        {
            return Err(Invalid::new(
                format!("{field}.eventTypes"),
                "give one or more types, such as invoice.*, or leave it out",
            ));
        }
        self.headers
            .iter()
            .flatten()
            .try_for_each(|(name, _)| check_header_name(&format!("{field}.headers"), name))?;
        if !self.body.iter().flatten().all(|(pointer, _)| is_pointer(pointer)) {
            let problem = format!(
                "each key must be a JSON pointer of at most {MOST_POINTER_STEPS} steps, such as /data/status"
            );
            return Err(Invalid::new(format!("{field}.body"), problem));
        }
        Ok(())
    }

    /// Refuses a filter that could match no delivery of this endpoint's.
    pub(crate) fn check_can_match(&self, endpoint: &EndpointSettings) -> Result<(), Invalid> {
        if let Some(depth) = self.levels().position(|level| level.event_types.is_some())
            && !endpoint.has_event_types()
        {
            let problem = "can never match, since this endpoint's deliveries have no event type. Give the endpoint a \
                           provider that names one or a scheme.eventTypePointer, or filter on body or headers";
            return Err(Invalid::new(format!("filter{}.eventTypes", ".not".repeat(depth)), problem));
        }
        Ok(())
    }

    /// Why it cannot tell whether it takes this request, if it cannot.
    pub(crate) fn cannot_judge(&self, payload: &Payload) -> Option<Unreadable> {
        self.levels().find(|level| level.body.iter().flatten().next().is_some())?;
        payload.read_body().unparsable()
    }

    /// `met` has a bit for each body condition that holds, level after level. The result is `None` if it depends on a
    /// body that cannot be read.
    fn matches(
        &self,
        types: &BTreeSet<String>,
        headers: &Headers,
        met: u128,
        is_unreadable: &dyn Fn() -> bool,
    ) -> Option<bool> {
        let own = self.body.as_ref().map_or(0, BTreeMap::len) as u32;
        let body = if met.trailing_ones() >= own { Some(true) } else { (!is_unreadable()).then_some(false) };
        if body == Some(false) || !self.matches_all_but_body(types, headers) {
            return Some(false);
        }
        let Some(not) = &self.not else { return body };
        if not.matches(types, headers, met.unbounded_shr(own), is_unreadable)? { Some(false) } else { body }
    }

    fn matches_all_but_body(&self, event_types: &BTreeSet<String>, headers: &Headers) -> bool {
        let has_type = |patterns: &Vec<String>| {
            event_types.iter().any(|kind| patterns.iter().any(|pattern| glob(pattern.trim(), kind)))
        };
        let has_header =
            |(name, value): (&String, &String)| headers.all(name).any(|sent| sent == value.trim().as_bytes());
        self.event_types.as_ref().is_none_or(has_type) && self.headers.iter().flatten().all(has_header)
    }
}

/// The filters of an endpoint's destinations, joined so that a body is read once for all of them.
#[derive(Debug, Default)]
pub struct Filters {
    filters: Vec<(DestinationId, DeliveryFilter)>,
    body_conditions: Pointers<BodyCondition>,
    /// Where the provider's batches name their events' types, if any filter asks for a type.
    item_types: Pointers<()>,
}

#[derive(Debug)]
struct BodyCondition {
    /// The index of this condition's filter in `Filters::filters`.
    filter: usize,
    /// The index of this condition among that filter's body conditions.
    index: usize,
    wanted: Value,
}

impl Filters {
    pub(super) fn new<'f>(
        endpoint: &EndpointSettings,
        filters: impl IntoIterator<Item = (DestinationId, &'f DeliveryFilter)>,
    ) -> Self {
        let mut joined = Self::default();
        for (index, (id, filter)) in filters.into_iter().enumerate() {
            for (own, (pointer, wanted)) in
                filter.levels().flat_map(|level| level.body.iter().flatten()).enumerate()
            {
                // Where batches are split, a pointer may start at the item.
                for prefix in [String::new()].into_iter().chain(endpoint.item_prefix()) {
                    let condition = BodyCondition { filter: index, index: own, wanted: wanted.clone() };
                    joined.body_conditions.add(&(prefix + pointer), condition);
                }
            }
            joined.filters.push((id, filter.clone()));
        }
        if joined
            .filters
            .iter()
            .flat_map(|(_, filter)| filter.levels())
            .any(|level| level.event_types.is_some())
        {
            let pointers = endpoint.provider.iter().flat_map(|provider| provider.item_types);
            pointers.for_each(|pointer| joined.item_types.add(pointer, ()));
        }
        joined
    }

    pub fn is_empty(&self) -> bool {
        self.filters.is_empty()
    }

    /// How many conditions there are in all.
    pub fn conditions(&self) -> usize {
        self.filters.iter().map(|(_, filter)| filter.conditions()).sum()
    }

    /// The destinations whose filter does not take this request. One that needs a body that cannot be read takes it,
    /// and its attempt then fails with the cause, so that it is not dropped in silence.
    pub fn filtered_out(&self, event_type: Option<&str>, payload: &Payload) -> Vec<DestinationId> {
        if self.filters.is_empty() {
            return Vec::new();
        }
        let body = LazyCell::new(|| payload.read_body());
        let is_unreadable = LazyCell::new(|| body.unparsable().is_some());
        let mut types = BTreeSet::from_iter(event_type.map(String::from));
        if !self.item_types.is_empty() && (types.is_empty() || payload.is_item()) {
            self.item_types.find_in_body(&body, &mut |text, _| {
                types.extend(scalar(text).filter(|_| types.len() < MOST_TYPES));
            });
        }
        // For each filter, one bit for each body condition that is met.
        let mut met = vec![0u128; self.filters.len()];
        let mut note_met = |text: &str, conditions: &[BodyCondition]| {
            if text.len() <= LONGEST_VALUE
                && let Ok(found) = serde_json::from_str::<Value>(text)
            {
                for condition in conditions.iter().filter(|condition| is_wanted(&found, &condition.wanted)) {
                    met[condition.filter] |= 1u128.unbounded_shl(condition.index as u32);
                }
            }
        };
        if !self.body_conditions.is_empty() {
            self.body_conditions.find_in_body(&body, &mut note_met);
        }
        let takes = |filter: &DeliveryFilter, met: u128| {
            filter.matches(&types, &payload.headers, met, &|| *is_unreadable) != Some(false)
        };
        self.filters
            .iter()
            .zip(met)
            .filter(|((_, filter), met)| !takes(filter, *met))
            .map(|((id, _), _)| *id)
            .collect()
    }
}

/// `*` stands for any text.
pub(crate) fn glob(pattern: &str, text: &str) -> bool {
    let Some((first, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = text.strip_prefix(first).and_then(|text| text.strip_suffix(last));
    inner
        .and_then(|inner| middle.split('*').try_fold(inner, |left, piece| Some(left.split_once(piece)?.1)))
        .is_some()
}

fn is_wanted(found: &Value, wanted: &Value) -> bool {
    same(found, wanted) || wanted.as_array().is_some_and(|any| any.iter().any(|item| same(found, item)))
}

/// 1 and 1.0 are one number, and numbers of any length are compared exactly.
fn same(found: &Value, wanted: &Value) -> bool {
    match (found, wanted) {
        (Value::Number(found), Value::Number(wanted)) => is_same_number(found.as_str(), wanted.as_str()),
        (Value::Array(found), Value::Array(wanted)) => {
            found.len() == wanted.len() && found.iter().zip(wanted).all(|(found, wanted)| same(found, wanted))
        }
        (Value::Object(found), Value::Object(wanted)) => {
            found.len() == wanted.len()
                && found
                    .iter()
                    .all(|(name, found)| wanted.get(name).is_some_and(|wanted| same(found, wanted)))
        }
        _ => found == wanted,
    }
}

/// Compares two JSON numbers by every digit, however they are written.
pub fn is_same_number(one: &str, other: &str) -> bool {
    exact(one) == exact(other)
}

/// A JSON number's sign, its digits with no zero at either end, and its power of ten. `None` for zero.
fn exact(number: &str) -> Option<(bool, String, i64)> {
    let (mantissa, power) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
    let (whole, fraction) =
        mantissa.trim_start_matches('-').split_once('.').unwrap_or((mantissa.trim_start_matches('-'), ""));
    let all = format!("{whole}{fraction}");
    let digits = all.trim_start_matches('0');
    let power = power.parse().unwrap_or(i64::MAX).saturating_add(digits.len() as i64 - fraction.len() as i64);
    (!digits.is_empty()).then(|| (number.starts_with('-'), digits.trim_end_matches('0').into(), power))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::Target;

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

    fn takes(filter: Value, event_type: Option<&str>, payload: &Payload) -> bool {
        let filter: DeliveryFilter = serde_json::from_value(filter).unwrap();
        let filters = Filters::new(&EndpointSettings::default(), [(DestinationId(1), &filter)]);
        filters.filtered_out(event_type, payload).is_empty()
    }

    #[test]
    fn a_list_means_any_of_its_items_and_a_form_is_looked_into() {
        let matches = |body: &'static str, wanted: Value| {
            let (method, target, headers) = ("POST".into(), Target("/in/ID".into()), Headers::default());
            let payload = Payload { method, target, remote_address: None, headers, body: body.into() };
            takes(json!({ "body": wanted }), None, &payload)
        };
        let json = r#"{"state":"error","tags":["a"]}"#;
        assert!(matches(json, json!({ "/state": ["failure", "error"], "/tags": ["a"] })));
        assert!(!matches(json, json!({ "/state": ["failure"] })));
        let form = "n=5&n=5&payload=%7B%22action%22%3A%22opened%22%7D";
        assert!(matches(form, json!({ "/action": "opened", "/payload/action": "opened", "/n": 5 })));
        assert!(
            matches(form, json!({ "/n": "5" })) && !matches(form, json!({ "/n": "5", "/action": "closed" }))
        );
    }

    #[test]
    fn not_excludes_what_it_matches_and_may_have_an_exception() {
        let filter = json!({ "body": { "/live": true }, "not": {
            "eventTypes": ["customer.*"], "body": { "/plan": "free" }, "not": { "body": { "/vip": 1 } },
        } });
        for (kind, body, expected) in [
            ("customer.created", r#"{"live":true,"plan":"free"}"#, false),
            ("customer.created", r#"{"live":true,"plan":"free","vip":1}"#, true),
            ("customer.created", r#"{"live":true,"plan":"paid"}"#, true),
            ("invoice.paid", r#"{"live":true,"plan":"free"}"#, true),
            ("invoice.paid", r#"{"live":false,"plan":"free","vip":1}"#, false),
        ] {
            let (method, target, headers) = ("POST".into(), Target("/in/ID".into()), Headers::default());
            let mut payload = Payload { method, target, remote_address: None, headers, body: body.into() };
            assert_eq!(takes(filter.clone(), Some(kind), &payload), expected, "{kind} {body}");
            payload.headers = Headers::from_iter([("content-encoding", "compress")]);
            assert!(takes(filter.clone(), Some(kind), &payload), "one that cannot be read is dropped");
        }
    }

    #[test]
    fn a_bad_not_is_refused_by_name() {
        let types = json!(["a"]);
        for (not, field) in [
            (json!({}), "filter.not"),
            (json!({ "eventTypes": [] }), "filter.not.eventTypes"),
            (json!({ "eventTypes": types, "not": { "body": { "a": 1 } } }), "filter.not.not.body"),
            (
                json!({ "eventTypes": types, "not": { "eventTypes": types, "not": { "eventTypes": types } } }),
                "filter.not",
            ),
        ] {
            let filter: DeliveryFilter = serde_json::from_value(json!({ "not": not })).unwrap();
            assert_eq!(filter.check().unwrap_err().field, field);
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
        let matches = |filter: Value| takes(filter, Some("x"), &payload);
        assert!(matches(json!({
            "eventTypes": ["y", "x"],
            "headers": { "A": "2" },
            "body": { "/a~1b/0/n": 1, "/a~1b/0/none": null, "/s": "é" },
        })));
        for filter in [
            json!({ "eventTypes": ["x"], "headers": { "a": "3" } }),
            json!({ "body": { "/absent": null } }),
            json!({ "body": { "/a~1b/0/n": "1" } }),
        ] {
            assert!(!matches(filter.clone()), "{filter}");
        }
    }
}
