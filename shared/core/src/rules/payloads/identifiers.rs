//! Tells the names and values that stand for one thing or one moment, and so say nothing of payloads in general.

/// The last words of names whose values are ids.
const ID_WORDS: [&str; 9] = ["id", "ids", "uid", "uuid", "guid", "sid", "gid", "ref", "reference"];
/// The same for times, and for whatever else changes by itself.
const PASSING_WORDS: [&str; 20] = [
    "at",
    "on",
    "ts",
    "time",
    "timestamp",
    "date",
    "datetime",
    "day",
    "weekday",
    "hour",
    "week",
    "month",
    "year",
    "created",
    "updated",
    "sha",
    "hash",
    "nonce",
    "signature",
    "sequence",
];

fn digits(text: &str) -> usize {
    text.bytes().filter(u8::is_ascii_digit).count()
}

/// Such as Stripe's `cus_NffrFeUfNVkRib`, which need have no digit.
fn is_prefixed_id(text: &str) -> bool {
    text.rsplit_once('_').is_some_and(|(_, rest)| {
        let capitals = rest.bytes().filter(u8::is_ascii_uppercase).count();
        rest.len() >= 12
            && capitals >= 3
            && capitals < rest.len()
            && rest.bytes().all(|byte| byte.is_ascii_alphanumeric())
    })
}

/// Whether an object with a member of this name is really a map from ids, addresses or dates.
pub(super) fn is_data_as_name(name: &str) -> bool {
    let is_address = name.rfind('@').is_some_and(|at| at > 0 && name[at..].contains('.'));
    name.len() > 100 || digits(name) >= name.len().clamp(1, 6) || is_address || is_prefixed_id(name)
}

/// In lower case. Words are set apart by punctuation or by capitals.
fn last_word(name: &str) -> String {
    let last = name.rsplit(|c: char| !c.is_alphanumeric()).next().unwrap_or_default();
    let start = last.trim_end_matches(char::is_lowercase).trim_end_matches(char::is_uppercase).len();
    last[start..].to_lowercase()
}

pub(super) fn names_id(name: &str) -> bool {
    ID_WORDS.contains(&last_word(name).as_str())
}

/// `value` is JSON.
pub(super) fn is_id_or_time(name: &str, value: &str) -> bool {
    let text = value.trim_matches('"');
    let is_hex = text.len() >= 7 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    // An API's version is often a date.
    let is_long_number = digits(text) >= 6 && last_word(name) != "version";
    names_id(name)
        || PASSING_WORDS.contains(&last_word(name).as_str())
        || is_hex
        || is_long_number
        || text.contains('@')
        || is_prefixed_id(text)
}
