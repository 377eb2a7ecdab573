//! A request as a scheme sees it, with its body parsed only if a rule asks.

use std::borrow::Cow;
use std::cell::OnceCell;

use hookshelf_base::Headers;
use hookshelf_base::body::Body;
use hookshelf_base::json::{self, Key};

/// A name and its value.
type Field<'a> = (Cow<'a, str>, &'a str);

/// The most top-level fields to cache. Real bodies have few, and a hostile one with many must not use up memory.
const MOST_REMEMBERED_FIELDS: usize = 64;

pub struct Request<'a> {
    pub method: &'a str,
    /// The whole URL as the sender called it.
    pub url: &'a str,
    pub headers: &'a Headers,
    pub body: &'a [u8],
    /// The body's top-level fields with their JSON text, or `None` if there are too many to remember.
    fields: OnceCell<Option<Vec<Field<'a>>>>,
}

impl<'a> Request<'a> {
    pub fn new(method: &'a str, url: &'a str, headers: &'a Headers, body: &'a [u8]) -> Self {
        Self { method, url, headers, body, fields: OnceCell::new() }
    }

    pub(super) fn with_body<'b>(&'b self, body: &'b [u8]) -> Request<'b> {
        Request::new(self.method, self.url, self.headers, body)
    }

    /// The JSON text of a top-level field; none unless the body is a JSON object.
    pub(super) fn json_field(&self, wanted: &str) -> Option<&'a str> {
        match self.fields.get_or_init(|| few_fields(self.body)) {
            Some(fields) => fields.iter().rfind(|(name, _)| name == wanted).map(|(_, value)| *value),
            None => json::member(self.body, wanted),
        }
    }

    /// The string or number at a dotted path in the body.
    pub(super) fn field(&self, path: &str) -> Option<String> {
        let mut names = path.split('.');
        let outer = self.json_field(names.next()?)?;
        json::scalar(names.try_fold(outer, |value, name| json::child(value.as_bytes(), name))?)
    }

    /// The string or number at a JSON pointer, which may lead into a form as a filter's does.
    pub(super) fn pointed_at(&self, pointer: &str) -> Option<String> {
        let (mut pointers, mut found) = (json::Pointers::default(), None);
        pointers.add(pointer, ());
        pointers.find_in_body(&Body::unpacked(self.headers, self.body), &mut |value, _| {
            found = found.take().or_else(|| json::scalar(value))
        });
        found
    }

    /// Of the body's top-level names other than this one, the first in alphabetical order.
    pub(super) fn first_name_besides(&self, other: &str) -> Option<String> {
        let mut first: Option<Cow<'a, str>> = None;
        json::each_child(self.body, |key, _| match key {
            Key::Name(name) if name != other && first.as_ref().is_none_or(|first| name < *first) => {
                first = Some(name);
            }
            _ => {}
        })?;
        first.map(Cow::into_owned)
    }

    /// Whether the body has an empty list under this name.
    pub(super) fn has_empty_list(&self, name: &str) -> bool {
        self.json_field(name).is_some_and(|list| serde_json::from_str::<[(); 0]>(list).is_ok())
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

    /// A field of a form, URL-encoded or multipart.
    pub(super) fn any_form_field(&self, wanted: &str) -> Option<String> {
        let body = Some(Body::unpacked(self.headers, self.body)).filter(Body::is_form)?;
        body.fields().find(|(name, _)| name == wanted).map(|(_, value)| value.into_owned())
    }

    pub(super) fn query(&self) -> form_urlencoded::Parse<'a> {
        form_urlencoded::parse(self.url.split_once('?').unwrap_or_default().1.as_bytes())
    }

    pub(super) fn query_field(&self, name: &str) -> Option<Cow<'a, str>> {
        named(self.query(), name)
    }
}

fn named<'a>(mut fields: form_urlencoded::Parse<'a>, wanted: &str) -> Option<Cow<'a, str>> {
    fields.find(|(name, _)| name == wanted).map(|(_, value)| value)
}

fn few_fields(body: &[u8]) -> Option<Vec<(Cow<'_, str>, &str)>> {
    let mut fields = Vec::new();
    let is_valid = json::each_child(body, |key, value| match key {
        Key::Name(name) if fields.len() <= MOST_REMEMBERED_FIELDS => fields.push((name, value)),
        _ => {}
    });
    if is_valid.is_none() {
        fields.clear();
    }
    (fields.len() <= MOST_REMEMBERED_FIELDS).then_some(fields)
}
