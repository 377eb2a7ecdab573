//! Searching deliveries' content: the terms that people type, and whether a request has them all.

mod parse;
mod text;

use hookshelf_base::body::{Body, Field, without_bom};
use hookshelf_base::json::{self, Pointers};
use hookshelf_base::{Headers, MASK, header_text};
use memchr::memmem::Finder;
use percent_encoding::percent_decode;
use text::{decode_form, fold_ascii_case, fold_case, unescape_json};

use crate::model::{DeliveryId, Target, drives_terminal};

/// How many bytes a snippet shows on each side of its match, and of the match itself.
const CONTEXT: usize = 40;
const LONGEST_MATCH: usize = 120;

/// Terms that must all hold.
#[derive(Debug)]
pub struct Search {
    terms: Vec<Term>,
    /// Each is labelled with its term's place.
    pointers: Pointers<usize>,
    /// Whether a term has letters beyond ASCII, which take longer to compare in any case.
    folds_unicode: bool,
}

#[derive(Debug)]
enum Term {
    /// In lower case.
    Text(Box<Finder<'static>>),
    Value {
        pointer: String,
        value: String,
    },
    /// A whole value, anywhere in the body.
    AnyValue(String),
    Header {
        name: String,
        value: String,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Snippet {
    pub text: String,
    pub matched: String,
}

/// What is searched of one delivery.
pub struct Content<'a> {
    pub id: DeliveryId,
    pub event_id: Option<&'a str>,
    pub target: &'a Target,
    pub headers: &'a Headers,
    pub body: &'a Body<'a>,
    /// Further texts that are stored with it. Only an erasure gives any.
    pub others: &'a [Vec<u8>],
}

/// One search's progress through one delivery.
struct TermMatches<'s> {
    search: &'s Search,
    /// For each term.
    found: Vec<Option<Snippet>>,
    folded: &'s mut Vec<u8>,
}

impl Search {
    /// Gives the first term's match, if all the terms hold. `scratch` is a buffer that the caller reuses from one body
    /// to the next.
    pub fn find(&self, content: &Content<'_>, scratch: &mut Vec<u8>) -> Option<Snippet> {
        let mut matches = TermMatches { search: self, found: vec![None; self.terms.len()], folded: scratch };
        if !matches.look_in_headers(content.headers) {
            return None;
        }
        matches.look_in_body(content.body);
        matches.look_in_labels(content);
        for text in content.others {
            matches.look_in_json(text);
            matches.look_in(&decode_form(text));
        }
        let holds = matches.found.iter().all(Option::is_some)
            || (matches.has_all_text() && matches.look_at_pointers(content.body));
        matches.found.swap_remove(0).filter(|_| holds)
    }
}

impl TermMatches<'_> {
    fn has_all_text(&self) -> bool {
        self.search
            .terms
            .iter()
            .zip(&self.found)
            .all(|(term, found)| !matches!(term, Term::Text(_)) || found.is_some())
    }

    /// False if one of the headers is missing.
    fn look_in_headers(&mut self, headers: &Headers) -> bool {
        self.search.terms.iter().zip(&mut self.found).all(|(term, found)| {
            let Term::Header { name, value } = term else { return true };
            *found = Some(Snippet::whole(&format!("{name}: "), value));
            headers
                .masked()
                .any(|(sent, text)| sent == name && text != MASK.as_bytes() && header_text(text) == *value)
        })
    }

    fn look_in_body(&mut self, body: &Body<'_>) {
        self.look_in_json(body.bytes());
        if !self.has_all_text()
            && !body.is_json()
            && (body.is_form() || memchr::memchr2(b'%', b'+', body.bytes()).is_some())
        {
            let mut decoded = String::new();
            body.fields().for_each(|(name, value)| decoded.extend([&*name, "=", &value, "&"]));
            self.look_in_json(decoded.trim_end_matches('&').as_bytes());
        }
    }

    fn look_in_json(&mut self, text: &[u8]) {
        self.look_in(text);
        if !self.has_all_text() && memchr::memchr(b'\\', text).is_some() {
            self.look_in(&unescape_json(text));
        }
    }

    fn look_in_labels(&mut self, Content { id, event_id, target, .. }: &Content<'_>) {
        if self.has_all_text() {
            return;
        }
        let (path, query) = (target.sub_path().as_bytes(), target.query_without_secrets());
        for label in
            [event_id.unwrap_or_default().as_bytes(), id.to_string().as_bytes(), path, query.as_bytes()]
        {
            self.look_in(label);
        }
        self.look_in(&percent_decode(path).collect::<Vec<u8>>());
        self.look_in(&decode_form(query.as_bytes()));
    }

    fn look_in(&mut self, text: &[u8]) {
        if text.is_empty() || self.has_all_text() {
            return;
        }
        let fold = if self.search.folds_unicode { fold_case } else { fold_ascii_case };
        fold(text, self.folded);
        for (term, found) in self.search.terms.iter().zip(&mut self.found) {
            if let (Term::Text(finder), None) = (term, &found) {
                *found = finder.find(self.folded).map(|at| Snippet::around(text, at, finder.needle().len()));
            }
        }
    }

    /// True if all terms now hold.
    fn look_at_pointers(&mut self, body: &Body<'_>) -> bool {
        for (term, found) in self.search.terms.iter().zip(&mut self.found) {
            if let Term::AnyValue(value) = term {
                let pointer = if body.is_json() {
                    pointer_to(without_bom(body.bytes()), value, 0)
                } else {
                    let is_it = |(name, text): Field<'_>| {
                        let rest = if text == **value {
                            String::new()
                        } else {
                            pointer_to(text.as_bytes(), value, 0)?
                        };
                        Some(format!("/{}{rest}", json::pointer_step(&name)))
                    };
                    body.fields().find_map(is_it)
                };
                *found = pointer.map(|pointer| Snippet::whole(&format!("{pointer}="), value));
            }
        }
        self.search.pointers.find_in_body(body, &mut |text, indexes| {
            let text = json::scalar(text)
                .unwrap_or_else(|| text[..text.floor_char_boundary(json::LONGEST_VALUE)].into());
            for &index in indexes {
                if let Term::Value { pointer, value } = &self.search.terms[index]
                    && *value == text
                {
                    self.found[index] = Some(Snippet::whole(&format!("{pointer}="), value));
                }
            }
        });
        self.found.iter().all(Option::is_some)
    }
}

/// Where a string or a number with exactly this text first stands.
fn pointer_to(json: &[u8], wanted: &str, depth: usize) -> Option<String> {
    let may_hold = memchr::memmem::find(json, wanted.as_bytes()).or_else(|| memchr::memchr(b'\\', json));
    may_hold.filter(|_| depth < json::MOST_POINTER_STEPS)?;
    let mut found = None;
    json::each_child(json, |key, value| {
        let rest = match json::scalar(value) {
            _ if found.is_some() => None,
            Some(text) => (text == wanted).then(String::new),
            None => pointer_to(value.as_bytes(), wanted, depth + 1),
        };
        match (key, rest) {
            (json::Key::Name(name), Some(rest)) => {
                found = Some(format!("/{}{rest}", json::pointer_step(&name)))
            }
            (json::Key::Index(index), Some(rest)) => found = Some(format!("/{index}{rest}")),
            (_, None) => {}
        }
    })?;
    found
}

impl Snippet {
    fn whole(label: &str, value: &str) -> Self {
        let matched = readable(&value.as_bytes()[..value.len().min(LONGEST_MATCH)]);
        Self { text: readable(label.as_bytes()) + &matched, matched }
    }

    fn around(text: &[u8], at: usize, length: usize) -> Self {
        let (start, end) = (at.saturating_sub(CONTEXT), at + length.min(LONGEST_MATCH));
        let last = text.len().min(end + CONTEXT);
        let [before, matched, after] = [start..at, at..end, end..last].map(|part| readable(&text[part]));
        let dots = |is_cut: bool| if is_cut { "…" } else { "" };
        Self {
            text: format!("{}{before}{matched}{after}{}", dots(start > 0), dots(last < text.len())),
            matched,
        }
    }
}

/// Without what is not UTF-8, such as a character that was cut in two, and with spaces in place of controls.
fn readable(bytes: &[u8]) -> String {
    bytes
        .utf8_chunks()
        .flat_map(|chunk| chunk.valid().chars())
        .map(|c| if drives_terminal(c) { ' ' } else { c })
        .collect()
}
