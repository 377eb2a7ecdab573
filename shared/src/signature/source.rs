//! Where in a request a value is found.

use std::borrow::Cow;

use super::Request;
use crate::base::{Headers, header_text};

#[derive(Clone, Copy, Debug)]
pub(super) enum Source<'a> {
    Nowhere,
    Header(&'a str),
    /// This header, which ends in 1, and those with other numbers: their values joined by commas.
    Numbered(&'a str),
    /// A dotted path into the JSON body.
    Body(&'a str),
    /// The first of these that has a value. The last is the usual one.
    FirstOf(&'a [Source<'a>]),
    /// The first source if the header is present, else the second.
    IfHeader(&'a str, &'a [Source<'a>; 2]),
    Rule(fn(&Request<'_>) -> Option<String>),
}

impl<'a> Source<'a> {
    /// An empty value counts as none.
    pub fn read<'r>(&self, request: &Request<'r>) -> Option<Cow<'r, [u8]>> {
        let value = match self {
            Self::Nowhere => None,
            Self::Header(name) => request.headers.get(name).map(Cow::Borrowed),
            Self::Numbered(first) => {
                let series = request.headers.iter().filter(|(name, _)| is_in_series(first, name));
                Some(series.map(|(_, value)| value).collect::<Vec<_>>().join(&b',').into())
            }
            Self::Body(path) => request.field(path).map(|text| text.into_bytes().into()),
            Self::FirstOf(sources) => sources.iter().find_map(|source| source.read(request)),
            Self::IfHeader(name, [with, _]) if request.headers.get(name).is_some() => with.read(request),
            Self::IfHeader(_, [_, without]) => without.read(request),
            Self::Rule(rule) => rule(request).map(|text| text.into_bytes().into()),
        };
        value.filter(|value| !value.is_empty())
    }

    pub fn text(&self, request: &Request<'_>) -> Option<String> {
        self.read(request).map(|value| header_text(&value))
    }

    /// The headers that may hold the value, the usual one last.
    pub fn header_names(&self) -> Vec<&'a str> {
        match *self {
            Self::Header(name) | Self::Numbered(name) => vec![name],
            Self::FirstOf(sources) => sources.iter().flat_map(Self::header_names).collect(),
            Self::IfHeader(_, sources) => sources.iter().flat_map(Self::header_names).collect(),
            Self::Nowhere | Self::Body(_) | Self::Rule(_) => Vec::new(),
        }
    }

    /// Overwrites each of its headers that is present, or else adds the usual one.
    pub fn write(&self, headers: &mut Headers, value: &[u8]) {
        if let Self::Numbered(first) = self {
            headers.retain(|name| !is_in_series(first, name));
        }
        let names = self.header_names();
        let mut present: Vec<&str> =
            names.iter().copied().filter(|name| headers.get(name).is_some()).collect();
        if present.is_empty() {
            present.extend(names.last());
        }
        for name in present {
            headers.set(name, value);
        }
    }
}

fn is_in_series(first: &str, name: &str) -> bool {
    name.trim_end_matches(|c: char| c.is_ascii_digit()).eq_ignore_ascii_case(first.trim_end_matches('1'))
}
