//! Reads values out of JSON without building a tree, which would take many times the text's size.
//!
//! A value is handed out as its own text, so a number of any length stays exact. Where an object
//! repeats a name, the last value counts, as it does in most apps' parsers.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

use super::body::{Body, without_bom};

/// A longer value is treated as absent, so that a stranger cannot have a huge one copied or parsed.
pub const LONGEST_VALUE: usize = 64 << 10;

pub const MOST_POINTER_STEPS: usize = 32;
/// The step of a pointer that stands for each item of an array.
pub const ANY_ITEM: &str = "*";

pub fn is_pointer(text: &str) -> bool {
    text.starts_with('/')
        && text.matches('/').count() <= MOST_POINTER_STEPS
        && text.split('~').skip(1).all(|rest| rest.starts_with(['0', '1']))
}

/// How a value is named within its parent.
pub enum Key<'a> {
    Name(Cow<'a, str>),
    Index(usize),
}

/// Calls `visit` with each member of an object, or each item of an array. Gives `None` if the text
/// is anything else or is not valid JSON; what was visited until then must be disregarded.
pub fn each_child<'a>(json: &'a [u8], visit: impl FnMut(Key<'a>, &'a str)) -> Option<()> {
    if !matches!(json.trim_ascii_start().first()?, b'{' | b'[') {
        return None;
    }
    let mut deserializer = serde_json::Deserializer::from_slice(json);
    deserializer.deserialize_any(Children(visit)).ok()?;
    deserializer.end().ok()
}

/// The value of an object's member.
pub fn member<'a>(json: &'a [u8], wanted: &str) -> Option<&'a str> {
    let mut found = None;
    each_child(json, |key, value| {
        if matches!(key, Key::Name(name) if name == wanted) {
            found = Some(value);
        }
    })?;
    found
}

/// The value of an object's member, or of the item of an array that has this number.
pub fn child<'a>(json: &'a [u8], step: &str) -> Option<&'a str> {
    let (mut found, index) = (None, step.parse().ok());
    each_child(json, |key, value| match key {
        Key::Name(name) if name == step => found = Some(value),
        Key::Index(at) if Some(at) == index => found = Some(value),
        _ => {}
    })?;
    found
}

/// The text of a string, or the digits of a number.
pub fn scalar(value: &str) -> Option<String> {
    match value.as_bytes().first().filter(|_| value.len() <= LONGEST_VALUE)? {
        b'-' | b'0'..=b'9' => Some(value.to_owned()),
        _ => serde_json::from_str(value).ok(),
    }
}

struct Children<F>(F);

impl<'a, F: FnMut(Key<'a>, &'a str)> Visitor<'a> for Children<F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object or an array")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut members: A) -> Result<(), A::Error> {
        #[derive(Deserialize)]
        struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

        while let Some((Name(name), value)) = members.next_entry::<Name<'a>, &RawValue>()? {
            self.0(Key::Name(name), value.get());
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'a>>(mut self, mut items: A) -> Result<(), A::Error> {
        let mut index = 0;
        while let Some(value) = items.next_element::<&RawValue>()? {
            self.0(Key::Index(index), value.get());
            index += 1;
        }
        Ok(())
    }
}

/// JSON pointers that are looked up together, each with a label of the caller's.
///
/// However many there are, a text is read once, and a part of it once more for each level that the
/// pointers go down into it.
#[derive(Debug)]
pub struct Pointers<T> {
    /// The labels of the pointers that end at this node.
    labels: Vec<T>,
    steps: BTreeMap<String, Pointers<T>>,
}

impl<T> Default for Pointers<T> {
    fn default() -> Self {
        Self { labels: Vec::new(), steps: BTreeMap::new() }
    }
}

/// A member's name as a step of a pointer.
pub fn pointer_step(name: &str) -> String {
    name.replace('~', "~0").replace('/', "~1")
}

/// The keys or indexes that a JSON Pointer names, unescaped.
pub fn pointer_steps(pointer: &str) -> impl Iterator<Item = String> {
    pointer.split('/').skip(1).map(|step| step.replace("~1", "/").replace("~0", "~"))
}

impl<T> Pointers<T> {
    pub fn is_empty(&self) -> bool {
        self.steps.is_empty()
    }

    pub fn add(&mut self, pointer: &str, label: T) {
        pointer_steps(pointer)
            .fold(self, |node, step| node.steps.entry(step).or_default())
            .labels
            .push(label);
    }

    /// [`Self::find`] for a request's body. A form counts as an object of its fields, and a field that holds JSON
    /// is looked into. GitHub and Slack put the whole event in the field `payload`, which can be left out of a
    /// pointer. A label may be found more than once.
    pub fn find_in_body(&self, body: &Body<'_>, found: &mut impl FnMut(&str, &[T])) {
        if body.is_json() {
            return self.find(without_bom(body.bytes()), found);
        }
        for (name, value) in body.fields() {
            if let Some(node) = self.steps.get(&*name) {
                if value.len() <= LONGEST_VALUE {
                    found(&Value::from(&*value).to_string(), &node.labels);
                    // A form has only text, so `5` and `true` may be meant as either.
                    if matches!(serde_json::from_str(&value), Ok(Value::Number(_) | Value::Bool(_))) {
                        found(&value, &node.labels);
                    }
                }
                node.find(value.as_bytes(), found);
            }
            if name == "payload" {
                self.find(value.as_bytes(), found);
            }
        }
    }

    /// Calls `found` with each value that pointers lead to, and with their labels.
    pub fn find(&self, json: &[u8], found: &mut impl FnMut(&str, &[T])) {
        if self.steps.is_empty() {
            return;
        }
        let by_index: BTreeMap<usize, Vec<&str>> =
            self.steps.keys().fold(BTreeMap::new(), |mut all, step| {
                if let Ok(index) = step.parse() {
                    all.entry(index).or_insert_with(Vec::new).push(step.as_str());
                }
                all
            });
        let mut values: BTreeMap<&str, &str> = BTreeMap::new();
        // Items are visited as they come, since a list of them could take many times the text's size.
        let any_item = self.steps.get(ANY_ITEM);
        let is_valid = each_child(json, |key, value| match key {
            Key::Name(name) => {
                values.extend(self.steps.get_key_value(&*name).map(|(step, _)| (step.as_str(), value)));
            }
            Key::Index(index) => {
                any_item.into_iter().for_each(|node| node.visit(value, found));
                values.extend(by_index.get(&index).into_iter().flatten().map(|step| (*step, value)));
            }
        });
        for (step, value) in values.into_iter().filter(|_| is_valid.is_some()) {
            self.steps[step].visit(value, found);
        }
    }

    fn visit(&self, value: &str, found: &mut impl FnMut(&str, &[T])) {
        if !self.labels.is_empty() {
            found(value, &self.labels);
        }
        self.find(value.as_bytes(), found);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_last_of_a_repeated_name_counts_however_it_is_spelled() {
        assert_eq!(member(br#" {"a":1,"b":{"a":2},"\u0061":3} "#, "a"), Some("3"));
    }

    #[test]
    fn nothing_is_read_from_invalid_json() {
        for text in [r#"{"a":1"#, r#"{"a":1} x"#, r#"{"a":1,"b":nope}"#, r#"["a"]"#, "\"a\"", ""] {
            assert_eq!(member(text.as_bytes(), "a"), None, "{text}");
        }
    }

    #[test]
    fn a_scalar_is_exact_and_bounded() {
        assert_eq!(scalar("820982911946154508123").unwrap(), "820982911946154508123");
        assert_eq!(scalar(r#""\u00e9""#).unwrap(), "é");
        assert_eq!(["null", "{}", &"1".repeat(LONGEST_VALUE + 1)].map(scalar), [None, None, None]);
    }

    fn any_json() -> impl Strategy<Value = Value> {
        any::<u8>().prop_map(Value::from).prop_recursive(3, 30, 4, |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
                prop::collection::btree_map("[a0/]", inner, 0..4).prop_map(Value::from_iter),
            ]
        })
    }

    proptest! {
        #[test]
        fn pointers_find_what_a_tree_would(
            json in any_json(), wanted in prop::collection::vec("(/(a|0|1|~1)){1,3}", 0..20),
        ) {
            let mut pointers = Pointers::default();
            wanted.iter().enumerate().for_each(|(place, pointer)| pointers.add(pointer, place));
            let mut found = vec![None; wanted.len()];
            pointers.find(json.to_string().as_bytes(), &mut |value, places| {
                places.iter().for_each(|place| found[*place] = serde_json::from_str::<Value>(value).ok());
            });
            let expected: Vec<_> = wanted.iter().map(|pointer| json.pointer(pointer).cloned()).collect();
            prop_assert_eq!(found, expected);
        }
    }
}
