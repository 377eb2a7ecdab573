//! Finds the line of an app's response that says what went wrong, and what stays the same in it from one
//! delivery to the next.

use hookshelf_base::body::looks_like_json;
use serde::Deserialize;

use crate::model::drives_terminal;

const LONGEST_LINE: usize = 300;
/// JSON members that name an error, and those that explain it. The likeliest comes first.
const NAME_KEYS: [&str; 4] = ["exception", "errorType", "error", "title"];
const DETAIL_KEYS: [&str; 8] =
    ["message", "errorMessage", "detail", "error_description", "msg", "errors", "reason", "description"];
const INLINE_TAGS: [&str; 8] = ["a", "b", "code", "em", "i", "small", "span", "strong"];
/// A line of only these words and numbers, such as `500 Internal Server Error`, says nothing that the status does not.
const GENERIC_WORDS: &str =
    "bad error forbidden found gateway http internal not request server service unauthorized unavailable";
const DATE_WORDS: &str = "Mon Tue Wed Thu Fri Sat Sun Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec AM PM";

/// Extracts the line of a response that best explains the error, without control characters. Returns `None` if the
/// response has no text.
pub fn error_line(response: &str) -> Option<String> {
    let text = response.trim_start_matches('\u{feff}').trim();
    let line = if looks_like_json(text.as_bytes()) {
        json_error(text).or_else(|| Some(text.into()))
    } else if text.starts_with('<') {
        text_error(&html_text(text))
    } else {
        text_error(text)
    };
    line.map(|line| one_line(&line)).filter(|line| !line.is_empty())
}

pub fn one_line(text: &str) -> String {
    let words: Vec<&str> = text
        .split(|c: char| c.is_whitespace() || drives_terminal(c))
        .filter(|word| !word.is_empty())
        .collect();
    let line = words.join(" ");
    match line.char_indices().nth(LONGEST_LINE) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line,
    }
}

fn json_error(json: &str) -> Option<String> {
    let first = |keys: &[&str]| keys.iter().find_map(|key| text_error(&string_member(json, key)?));
    match (first(&NAME_KEYS), first(&DETAIL_KEYS)) {
        (Some(name), Some(detail)) if !is_generic(&name) && !detail.contains(&name) => {
            Some(format!("{name}: {detail}"))
        }
        (name, detail) => detail.or(name),
    }
}

/// The first string under this name at any depth, or the first of a list. The text is not parsed as a whole,
/// because the history keeps only the start of a long response.
fn string_member(json: &str, name: &str) -> Option<String> {
    json.split(&format!("\"{name}\"")).skip(1).find_map(|rest| {
        let value = rest.trim_start().strip_prefix(':')?.trim_start().trim_start_matches('[');
        String::deserialize(&mut serde_json::Deserializer::from_str(value)).ok()
    })
}

/// The page's text, with a line for each block.
fn html_text(html: &str) -> String {
    let (mut text, mut hidden_by) = (String::new(), None::<String>);
    for piece in html.split('<') {
        let (tag, after) = piece.split_once('>').unwrap_or_default();
        let name = tag.split_whitespace().next().unwrap_or_default().to_ascii_lowercase();
        if hidden_by.as_ref().is_some_and(|opened| name.strip_prefix('/') != Some(opened.as_str())) {
            continue;
        }
        if !INLINE_TAGS.contains(&name.trim_matches('/')) {
            text.push('\n');
        }
        hidden_by = matches!(name.as_str(), "script" | "style").then_some(name.clone());
        if hidden_by.is_none() {
            // Only a `pre` keeps its line breaks in a browser.
            text += &if name == "pre" { after.into() } else { after.replace('\n', " ") };
        }
    }
    html_escape::decode_html_entities(&text).into()
}

/// The exception of a stack trace, or else the first line that says something.
fn text_error(text: &str) -> Option<String> {
    let lines = || text.lines().map(str::trim).filter(|line| !line.is_empty());
    // Python names the exception last, and the others first.
    let exception = if text.contains("most recent call last") {
        lines().rfind(|line| starts_with_exception(line))
    } else {
        lines().find(|line| starts_with_exception(line))
    };
    exception.or_else(|| lines().find(|line| !is_generic(line))).or_else(|| lines().next()).map(Into::into)
}

fn starts_with_exception(line: &str) -> bool {
    let name = line.split(' ').next().unwrap_or_default();
    let bare = name.trim_end_matches(':');
    (bare.ends_with("Error") || bare.ends_with("Exception")) && (name != "Error" && line != "Error:")
}

fn is_generic(line: &str) -> bool {
    let mut words = line.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty());
    words.all(|word| GENERIC_WORDS.split(' ').any(|generic| generic.eq_ignore_ascii_case(word)))
}

/// The line's words, with one `#` in place of each run of ids, numbers, times and email addresses.
pub(crate) fn without_variable_parts(line: &str) -> String {
    let is_in_word = |c: char| c.is_alphanumeric() || "_-@+".contains(c);
    let mut words: Vec<&str> = Vec::new();
    let spaced = line.split(|c: char| !is_in_word(c) && c != '.');
    // Dots separate words, except in an email address.
    for word in spaced.flat_map(|word| word.splitn(if word.contains('@') { 1 } else { usize::MAX }, '.')) {
        let word = if is_variable_part(word) { "#" } else { word };
        if !word.is_empty() && (word != "#" || words.last() != Some(&"#")) {
            words.push(word);
        }
    }
    words.join(" ")
}

fn is_variable_part(word: &str) -> bool {
    // Such as Stripe's `cus_NffrFeUfNVkRib`, which need have no digit.
    let is_prefixed_id = word.split_once(['_', '-']).is_some_and(|(prefix, rest)| {
        prefix.chars().all(char::is_lowercase) && rest.len() >= 6 && rest.contains(char::is_uppercase)
    });
    let is_hex = word.len() >= 7 && word.chars().all(|c| c.is_ascii_hexdigit());
    word.contains(|c: char| c.is_numeric() || c == '@')
        || is_prefixed_id
        || is_hex
        || DATE_WORDS.split(' ').any(|it| it == word)
}
