//! Where in a request a value is found.

use std::borrow::Cow;

use hookshelf_base::{Headers, header_text};

use super::Request;

#[derive(Clone, Copy, Debug)]
pub(super) enum Source<'a> {
    Nowhere,
    Header(&'a str),
    /// This header, which ends in 1, and those with other numbers: their values joined by commas.
    Numbered(&'a str),
    /// Each line of this header, joined by commas.
    Repeated(&'a str),
    /// A dotted path into the JSON body. A number names an item of a list.
    Body(&'a str),
    /// A JSON pointer into the body.
    Pointer(&'a str),
    Query(&'a str),
    /// A field of a form, URL-encoded or multipart.
    Form(&'a str),
    /// All of these, joined by the text. It has no value unless each has one.
    Joined(&'a [Source<'a>], &'a str),
    /// The first of these that has a value. The last is the usual one.
    FirstOf(&'a [Source<'a>]),
    /// The first source if the header is present, else the second.
    IfHeader(&'a str, &'a [Source<'a>; 2]),
    Rule(fn(&Request<'_>) -> Option<String>),
}

impl<'a> Source<'a> {
    /// Where a user's settings say that a value is.
    pub(crate) fn given(header: &'a Option<String>, pointer: &'a Option<String>) -> Option<Self> {
        header.as_deref().map(Self::Header).or(pointer.as_deref().map(Self::Pointer))
    }

    /// An empty value counts as none.
    pub(crate) fn read<'r>(&self, request: &Request<'r>) -> Option<Cow<'r, [u8]>> {
        let value = match self {
            Self::Nowhere => None,
            Self::Header(name) => request.headers.get(name).map(Cow::Borrowed),
            Self::Numbered(first) => {
                let series = request.headers.iter().filter(|(name, _)| is_in_series(first, name));
                Some(series.map(|(_, value)| value).collect::<Vec<_>>().join(&b',').into())
            }
            Self::Repeated(name) => Some(request.headers.all(name).collect::<Vec<_>>().join(&b',').into()),
            Self::Body(path) => request.field(path).map(|text| text.into_bytes().into()),
            Self::Pointer(pointer) => request.pointed_at(pointer).map(|text| text.into_bytes().into()),
            Self::Query(name) => request.query_field(name).map(|text| text.into_owned().into_bytes().into()),
            Self::Form(name) => request.any_form_field(name).map(|text| text.into_bytes().into()),
            Self::Joined(sources, separator) => {
                let values: Option<Vec<_>> = sources.iter().map(|source| source.read(request)).collect();
                values.map(|values| values.join(separator.as_bytes()).into())
            }
            Self::FirstOf(sources) => sources.iter().find_map(|source| source.read(request)),
            Self::IfHeader(name, [with, _]) if request.headers.get(name).is_some() => with.read(request),
            Self::IfHeader(_, [_, without]) => without.read(request),
            Self::Rule(rule) => rule(request).map(|text| text.into_bytes().into()),
        };
        value.filter(|value| !value.is_empty())
    }

    pub(crate) fn text(&self, request: &Request<'_>) -> Option<String> {
        self.read(request).map(|value| header_text(&value))
    }

    pub(crate) fn may_read_body(&self) -> bool {
        match *self {
            Self::Nowhere | Self::Header(_) | Self::Numbered(_) | Self::Repeated(_) | Self::Query(_) => false,
            Self::Joined(sources, _) | Self::FirstOf(sources) => sources.iter().any(Self::may_read_body),
            Self::IfHeader(_, sources) => sources.iter().any(Self::may_read_body),
            Self::Body(_) | Self::Pointer(_) | Self::Form(_) | Self::Rule(_) => true,
        }
    }

    /// The headers that may hold the value, the usual one last.
    pub(crate) fn header_names(&self) -> Vec<&'a str> {
        match *self {
            Self::Header(name) | Self::Numbered(name) | Self::Repeated(name) => vec![name],
            Self::FirstOf(sources) => sources.iter().flat_map(Self::header_names).collect(),
            Self::IfHeader(_, sources) => sources.iter().flat_map(Self::header_names).collect(),
            _ => Vec::new(),
        }
    }

    /// Overwrites each of its headers that is present, or else adds the usual one.
    pub(crate) fn write(&self, headers: &mut Headers, value: &[u8]) {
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
