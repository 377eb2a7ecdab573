//! Bodies for property tests: JSON of any shape, some of it cut short or with a stray character.

use hookshelf_base::Headers;
use proptest::prelude::*;

use crate::model::{Payload, Target};

pub(crate) const POINTER: &str = r"(/(a|b|\*|0|é|~0|~1|payload|)){0,3}";

pub(crate) fn json() -> impl Strategy<Value = String> {
    let leaf = r#"null|true|-?(0|[1-9][0-9]{0,25})(\.5)?(e999)?|"(a|é|\\"|\\u0000|\\ud800|,|\]|2026-01-01T00:00:00Z){0,3}""#;
    leaf.prop_recursive(4, 24, 4, |inner| {
        let member = (r"a|b|\*|0|é|~|/|payload|\\u0061|", inner.clone())
            .prop_map(|(name, value)| format!("\"{name}\" : {value}"));
        prop_oneof![
            prop::collection::vec(inner, 0..4).prop_map(|items| format!("[ {}]", items.join(",\n"))),
            prop::collection::vec(member, 0..4).prop_map(|members| format!("{{{}}}", members.join(" ,"))),
        ]
    })
}

pub(crate) fn payload() -> impl Strategy<Value = Payload> {
    (json(), 0..6, any::<(prop::sample::Index, u8)>()).prop_map(|(json, kind, (at, stray))| {
        let (mut content_type, mut body) = ("application/json", json.clone().into_bytes());
        match kind {
            0 => body.truncate(at.index(body.len())),
            1 => body.insert(at.index(body.len()), stray),
            2 => {
                content_type = "application/x-www-form-urlencoded";
                body = form_urlencoded::Serializer::new(String::new())
                    .extend_pairs([("a", &json), ("payload", &json)])
                    .finish()
                    .into();
            }
            _ => {}
        }
        let (headers, target) =
            (Headers::from_iter([("content-type", content_type)]), Target("/in/ID".into()));
        Payload { method: "POST".into(), target, remote_address: None, headers, body: body.into() }
    })
}
