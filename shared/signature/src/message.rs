//! Which bytes of a request a signature covers.

use std::borrow::Cow;

use super::Request;
use super::source::Source;

#[derive(Clone, Copy, Debug)]
pub(super) enum Message<'a> {
    /// Text with placeholders, as a user writes it in `scheme.signed`.
    Template(&'a str),
    /// These, joined.
    Parts(&'a [Part<'a>]),
    /// The body is a batch, and each of its items has a proof of its own.
    EachItem(ItemRule),
}

/// Gives each item's proof and signed bytes to a check. True if there is an item, and all pass.
pub(super) type ItemRule = fn(&Request<'_>, &dyn Fn(&[u8], &[u8]) -> bool) -> bool;

/// The bytes that a rule stands for; `None` if nothing could sign this request.
pub(super) type PartRule = for<'r> fn(&Request<'r>) -> Option<Cow<'r, [u8]>>;

#[derive(Clone, Copy, Debug)]
pub(super) enum Part<'a> {
    Text(&'a str),
    Timestamp,
    Body,
    /// A value that must be present.
    Value(Source<'a>),
    Method,
    /// The URL as it was called, or in the other form that this gives.
    Url(fn(&str) -> Option<String>),
    /// The scheme's `setting`.
    Setting,
    /// The body's content, in a form of the provider's.
    FromBody(PartRule),
    /// The URL, in a form of the provider's.
    FromUrl(PartRule),
    /// Anything else of the request's.
    Rule(PartRule),
}

pub(super) const PLACEHOLDERS: &str = "{body}, {timestamp}, {url}, {method} and {header:Name}";

impl<'a> Message<'a> {
    pub(crate) fn parts(self) -> impl Iterator<Item = Part<'a>> {
        let (mut template, parts) = match self {
            Self::Template(template) => (template, &[][..]),
            Self::Parts(parts) => ("", parts),
            Self::EachItem(_) => ("", &[][..]),
        };
        std::iter::from_fn(move || next_part(&mut template)).chain(parts.iter().copied())
    }
}

/// Takes a placeholder, or the text before the next one, off the front. An unknown placeholder is text.
fn next_part<'a>(template: &mut &'a str) -> Option<Part<'a>> {
    if let Some((name, rest)) = template.strip_prefix('{').and_then(|rest| rest.split_once('}'))
        && let Some(part) = placeholder(name)
    {
        *template = rest;
        return Some(part);
    }
    let first = template.chars().next()?.len_utf8();
    let (text, rest) = template.split_at(template[first..].find('{').map_or(template.len(), |at| first + at));
    *template = rest;
    Some(Part::Text(text))
}

fn placeholder(name: &str) -> Option<Part<'_>> {
    match name {
        "body" => Some(Part::Body),
        "timestamp" => Some(Part::Timestamp),
        "url" => Some(Part::Url(|_| None)),
        "method" => Some(Part::Method),
        _ => name.strip_prefix("header:").map(|header| Part::Value(Source::Header(header.trim()))),
    }
}

/// A URL's scheme, host, port and the rest, as written.
pub(super) fn split_url(url: &str) -> Option<(&str, &str, Option<&str>, &str)> {
    let (scheme, rest) = url.split_once("://")?;
    let (authority, rest) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    Some(match authority.rsplit_once(':').filter(|(_, port)| !port.contains(']')) {
        Some((host, port)) => (scheme, host, Some(port), rest),
        None => (scheme, authority, None, rest),
    })
}

/// The URL without its port if it has one, else with its scheme's.
pub(super) fn toggle_port(url: &str) -> Option<String> {
    let (scheme, host, port, rest) = split_url(url)?;
    let port = match port {
        Some(_) => "",
        None if scheme == "https" => ":443",
        None => ":80",
    };
    Some(format!("{scheme}://{host}{port}{rest}"))
}
