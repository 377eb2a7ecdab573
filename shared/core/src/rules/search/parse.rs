//! Reads search terms as people type them.

use std::str::FromStr;

use hookshelf_base::json::{Pointers, is_pointer};
use memchr::memmem::Finder;

use super::text::fold_case;
use super::{Search, Term};

const LONGEST_SEARCH: usize = 2000;
const MOST_TERMS: usize = 20;
/// In place of a pointer, it stands for any.
const ANYWHERE: &str = "/**";
/// Chat programs and phones turn the plain quote into the other two.
const QUOTES: [char; 3] = ['"', '“', '”'];

/// The error names the term at fault.
impl FromStr for Search {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.len() > LONGEST_SEARCH {
            return Err(format!("must be at most {LONGEST_SEARCH} bytes long"));
        }
        let (mut rest, mut terms, mut pointers) = (text.trim(), Vec::new(), Pointers::default());
        while !rest.is_empty() {
            let length = term_length(rest).ok_or_else(|| format!("the term {rest} has no closing quote"))?;
            let (typed, after) = rest.split_at(length);
            let term = read_term(typed).map_err(|problem| format!("the term {typed} {problem}"))?;
            if let Term::Value { pointer, .. } = &term {
                pointers.add(pointer, terms.len());
            }
            terms.push(term);
            rest = after.trim_start();
        }
        match terms.len() {
            0 => {
                Err("is empty; give a word, a \"quoted phrase\", /json/pointer=value or header:name=value"
                    .into())
            }
            1..=MOST_TERMS => Ok(Self { terms, pointers, folds_unicode: !text.is_ascii() }),
            _ => Err(format!("must have at most {MOST_TERMS} terms")),
        }
    }
}

/// Up to the first space outside quotes. `None` if a quote is left open.
fn term_length(text: &str) -> Option<usize> {
    let mut is_quoted = false;
    let end = text.find(|c: char| {
        is_quoted ^= QUOTES.contains(&c);
        c.is_whitespace() && !is_quoted
    });
    (!is_quoted).then(|| end.unwrap_or(text.len()))
}

/// Only quotes around the whole are dropped, so that a pasted `"id":"42"` is looked for as it is.
fn unquoted(text: &str) -> &str {
    text.strip_prefix(QUOTES)
        .and_then(|rest| rest.strip_suffix(QUOTES))
        .filter(|inner| !inner.contains(QUOTES))
        .unwrap_or(text)
}

fn read_term(typed: &str) -> Result<Term, &'static str> {
    let comparison = |text: &str| match text.split_once('=').map(|(name, value)| (name, unquoted(value))) {
        None | Some(("", _)) => Err("must be written header:name=value"),
        Some((_, "")) => Err("has an empty value"),
        Some((name, value)) => Ok((name.to_owned(), value.to_owned())),
    };
    if let Some((_, rest)) = typed.split_once(':').filter(|(prefix, _)| prefix.eq_ignore_ascii_case("header"))
    {
        let (name, value) = comparison(rest)?;
        return Ok(Term::Header { name: name.to_ascii_lowercase(), value });
    }
    if typed.starts_with('/') && typed.contains('=') {
        let (pointer, value) = comparison(typed)?;
        if pointer == ANYWHERE {
            return Ok(Term::AnyValue(value));
        }
        let problem = "has no valid JSON pointer; put it in quotes to look for it as text";
        return if is_pointer(&pointer) { Ok(Term::Value { pointer, value }) } else { Err(problem) };
    }
    if unquoted(typed).trim().is_empty() {
        return Err("is empty");
    }
    let mut folded = Vec::new();
    fold_case(unquoted(typed).as_bytes(), &mut folded);
    Ok(Term::Text(Finder::new(&folded).into_owned().into()))
}
