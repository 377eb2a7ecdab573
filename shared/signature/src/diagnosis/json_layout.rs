//! Writes JSON as common libraries do, keeping its numbers, its order and its repeated keys.

use std::fmt::Write;

use hookshelf_base::json::{Key, each_child};
use serde::de::IgnoredAny;

/// Indenting grows with the square of the depth, so the result is capped.
const MOST_GROWTH: usize = 8;
const ALWAYS_ALLOWED_BYTES: usize = 1 << 20;
const TOKENS_BETWEEN_LOOKS: usize = 4096;
/// Sorting reads a value once for each level above it, and holds a list of its members.
const DEEPEST_SORTED: usize = 32;
const LARGEST_SORTED: usize = 4 << 20;
/// With up to this many empty lists or objects, each choice of them is tried. With more, only all at once.
const MOST_EMPTIES_SINGLY: usize = 4;

pub(super) struct Layout {
    pub name: &'static str,
    comma: &'static str,
    colon: &'static str,
    indent: Option<&'static str>,
}

pub(crate) const LAYOUTS: [Layout; 5] = [
    Layout { name: "compactly", comma: ",", colon: ":", indent: None },
    Layout { name: "with a space after each comma and colon", comma: ", ", colon: ": ", indent: None },
    Layout { name: "with an indent of two spaces", comma: ",", colon: ": ", indent: Some("  ") },
    Layout { name: "with an indent of four spaces", comma: ",", colon: ": ", indent: Some("    ") },
    Layout { name: "with an indent of tabs", comma: ",", colon: ": ", indent: Some("\t") },
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Escapes {
    AsReceived,
    /// JavaScript's.
    Fewest,
    /// Python's.
    Ascii,
    /// PHP's.
    AsciiAndSlashes,
    /// Go's.
    Html,
}

impl Escapes {
    pub(crate) fn worth_trying(body: &[u8]) -> Vec<Self> {
        let is_plain = |byte: &u8| byte.is_ascii() && !b"\\/<>&".contains(byte);
        let all = [Self::AsReceived, Self::Fewest, Self::Ascii, Self::AsciiAndSlashes, Self::Html];
        all[..if body.iter().all(is_plain) { 1 } else { all.len() }].to_vec()
    }

    pub(super) fn remark(self) -> &'static str {
        if self == Self::AsReceived { "" } else { ", and with other escapes in its strings" }
    }

    fn write(self, string: &str, into: &mut String) {
        let decoded =
            (self != Self::AsReceived).then(|| serde_json::from_str::<String>(string).ok()).flatten();
        let Some(plain) = decoded.and_then(|text| serde_json::to_string(&text).ok()) else {
            return into.push_str(string);
        };
        for c in plain.chars() {
            match (self, c) {
                (Self::AsciiAndSlashes, '/') => into.push_str("\\/"),
                (Self::Html, '<' | '>' | '&') | (Self::Ascii | Self::AsciiAndSlashes, '\u{80}'..) => {
                    for unit in c.encode_utf16(&mut [0; 2]) {
                        let _ = write!(into, "\\u{unit:04x}");
                    }
                }
                _ => into.push(c),
            }
        }
    }
}

/// What is left of a valid JSON text.
#[derive(Clone, Copy)]
pub(super) struct Tokens<'a>(&'a str);

impl<'a> Iterator for Tokens<'a> {
    type Item = &'a str;

    fn next(&mut self) -> Option<&'a str> {
        let text = self.0.trim_ascii_start();
        let length = match text.as_bytes().first()? {
            b'{' | b'}' | b'[' | b']' | b',' | b':' => 1,
            b'"' => {
                let mut is_escaped = true;
                text.bytes().position(|byte| {
                    let is_end = byte == b'"' && !is_escaped;
                    is_escaped = byte == b'\\' && !is_escaped;
                    is_end
                })? + 1
            }
            _ => text.find([',', '}', ']', ' ', '\t', '\r', '\n']).unwrap_or(text.len()),
        };
        self.0 = &text[length..];
        Some(&text[..length])
    }
}

impl<'a> Tokens<'a> {
    pub(super) fn of(body: &'a [u8]) -> Option<Self> {
        let text = str::from_utf8(body).ok()?;
        serde_json::from_str::<IgnoredAny>(text).ok().map(|_| Self(text))
    }

    pub(crate) fn of_valid(text: &'a str) -> Self {
        Self(text)
    }

    pub(super) fn text(self) -> &'a str {
        self.0
    }

    /// The JSON with `{}` for `[]`, or the other way round. PHP and Lua have one value for both.
    pub(crate) fn with_empties_swapped(self) -> impl Iterator<Item = String> {
        [(("[", "]"), "{}"), (("{", "}"), "[]")].into_iter().flat_map(move |(empty, other)| {
            let count = self.zip(self.skip(1)).filter(|pair| *pair == empty).count();
            let choices =
                if count <= MOST_EMPTIES_SINGLY { 1..=(1 << count) - 1 } else { u32::MAX..=u32::MAX };
            choices.rev().map(move |chosen: u32| {
                let (mut text, mut previous, mut seen) = (String::new(), "", 0);
                for token in self {
                    text.push_str(token);
                    if (previous, token) == empty {
                        if chosen.rotate_right(seen) & 1 == 1 {
                            text.replace_range(text.len() - 2.., other);
                        }
                        seen += 1;
                    }
                    previous = token;
                }
                text
            })
        })
    }

    pub(super) fn write(
        self,
        layout: &Layout,
        escapes: Escapes,
        has_time: &dyn Fn() -> bool,
    ) -> Option<Vec<u8>> {
        let longest = ALWAYS_ALLOWED_BYTES + (self.0.len() * MOST_GROWTH).min(self.0.len() + (32 << 20));
        let (mut out, mut depth, mut previous) = (String::new(), 0, "");
        for (count, token) in self.enumerate() {
            if out.len() > longest || (count % TOKENS_BETWEEN_LOOKS == 0 && !has_time()) {
                return None;
            }
            let (opened, closes) = (matches!(previous, "{" | "["), matches!(token, "}" | "]"));
            depth = depth + usize::from(opened) - usize::from(closes);
            if let Some(indent) = layout.indent.filter(|_| opened != closes || previous == ",") {
                out.push('\n');
                out.extend(std::iter::repeat_n(indent, depth));
            }
            match token {
                "," => out.push_str(layout.comma),
                ":" => out.push_str(layout.colon),
                _ if token.starts_with('"') => escapes.write(token, &mut out),
                _ => out.push_str(token),
            }
            previous = token;
        }
        Some(out.into())
    }
}

/// Valid JSON, with the members of each object in the order of their names.
pub(crate) fn with_sorted_names(json: &str, has_time: &dyn Fn() -> bool) -> Option<String> {
    let mut sorted = String::new();
    (json.len() <= LARGEST_SORTED)
        .then(|| write_sorted(json.trim(), DEEPEST_SORTED, has_time, &mut sorted))??;
    Some(sorted)
}

fn write_sorted(json: &str, depth_left: usize, has_time: &dyn Fn() -> bool, into: &mut String) -> Option<()> {
    if !json.starts_with(['{', '[']) {
        into.push_str(json);
        return Some(());
    }
    let (mut children, depth_left) = (Vec::new(), depth_left.checked_sub(1).filter(|_| has_time())?);
    each_child(json.as_bytes(), |key, value| {
        children.push((if let Key::Name(name) = key { Some(name) } else { None }, value))
    })?;
    children.sort_by(|(one, _), (other, _)| one.cmp(other));
    into.push_str(&json[..1]);
    for (place, (name, value)) in children.into_iter().enumerate() {
        into.extend((place > 0).then_some(','));
        into.extend(name.map(|name| format!("{}:", serde_json::Value::from(name))));
        write_sorted(value, depth_left, has_time, into)?;
    }
    into.push_str(&json[json.len() - 1..]);
    Some(())
}
