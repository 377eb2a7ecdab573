//! A request as a scheme sees it, with its body parsed only if a rule asks.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::collections::BTreeMap;

use serde_json::value::RawValue;

use crate::model::Headers;

/// A JSON object whose values are left unparsed: quick, and exact for numbers of any length.
pub(super) type Object<'a> = BTreeMap<String, &'a RawValue>;

pub struct Request<'a> {
    pub method: &'a str,
    /// The whole URL as the sender called it.
    pub url: &'a str,
    pub headers: &'a Headers,
    pub body: &'a [u8],
    json: OnceCell<Object<'a>>,
}

impl<'a> Request<'a> {
    pub fn new(method: &'a str, url: &'a str, headers: &'a Headers, body: &'a [u8]) -> Self {
        Self { method, url, headers, body, json: OnceCell::new() }
    }

    /// The body's top-level fields; none unless it is a JSON object.
    pub(super) fn fields(&self) -> &Object<'a> {
        self.json.get_or_init(|| serde_json::from_slice(self.body).unwrap_or_default())
    }

    /// The string or number at a dotted path in the body.
    pub(super) fn field(&self, path: &str) -> Option<String> {
        scalar_at(self.fields(), path)
    }

    /// Whether the body has an empty list under this name.
    pub(super) fn has_empty_list(&self, name: &str) -> bool {
        self.fields().get(name).is_some_and(|list| serde_json::from_str::<[(); 0]>(list.get()).is_ok())
    }

    pub(super) fn is_form(&self) -> bool {
        let content_type = self.headers.text("content-type").unwrap_or_default();
        let media_type = content_type.split(';').next().unwrap_or_default().trim();
        media_type.eq_ignore_ascii_case("application/x-www-form-urlencoded")
    }

    /// The body's decoded fields; none unless it is a form.
    pub(super) fn form(&self) -> form_urlencoded::Parse<'a> {
        form_urlencoded::parse(if self.is_form() { self.body } else { &[] })
    }

    pub(super) fn form_field(&self, name: &str) -> Option<Cow<'a, str>> {
        named(self.form(), name)
    }

    pub(super) fn query_field(&self, name: &str) -> Option<Cow<'a, str>> {
        named(form_urlencoded::parse(self.url.split_once('?')?.1.as_bytes()), name)
    }
}

fn named<'a>(mut fields: form_urlencoded::Parse<'a>, wanted: &str) -> Option<Cow<'a, str>> {
    fields.find(|(name, _)| name == wanted).map(|(_, value)| value)
}

pub(super) fn scalar_at(object: &Object<'_>, path: &str) -> Option<String> {
    if let Some((first, rest)) = path.split_once('.') {
        return scalar_at(&serde_json::from_str(object.get(first)?.get()).ok()?, rest);
    }
    let raw = object.get(path)?.get();
    match raw.as_bytes().first()? {
        b'-' | b'0'..=b'9' => Some(raw.to_owned()),
        _ => serde_json::from_str(raw).ok(),
    }
}
