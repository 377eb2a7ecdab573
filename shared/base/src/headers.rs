//! HTTP headers as they arrived: in order, with repeats, and as bytes.

use super::MASK;

/// Headers in which a provider sends the secret itself. They are marked whatever the endpoint's
/// provider is, since a wrong or missing provider is just when people read the headers.
const SECRET_BEARING: [&str; 2] = ["x-telegram-bot-api-secret-token", "x-gitlab-token"];

/// They describe the connection that brought the request, or are set again for the one that relays it.
const NOT_RELAYED: [&str; 12] = [
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
    "host",
    "content-length",
    "expect",
];

const PLAIN: u8 = b':';
const MARKED: u8 = b'=';

/// `[name, value]` pairs, as the API writes headers.
pub type HeaderPairs = Vec<[String; 2]>;

/// A request's or a response's headers, in one buffer that the store saves as it is.
///
/// Each header is one line: the lower-case name, `:` (or `=` if the value is a secret), the value and a line feed.
/// This is unambiguous, because HTTP allows neither separator in a name, nor a line feed in a value.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Headers(pub Vec<u8>);

impl Headers {
    /// actix keeps parsed headers in a hash map, but their values are slices of the buffer that was
    /// read, so their addresses give the order back.
    pub fn in_wire_order<'a>(parsed: impl Iterator<Item = (&'a str, &'a [u8])>) -> Self {
        let mut parsed: Vec<(&str, &[u8])> = parsed.collect();
        parsed.sort_by_key(|(_, value)| value.as_ptr());
        parsed.into_iter().collect()
    }

    pub fn push(&mut self, name: &str, value: &[u8]) {
        let secret = SECRET_BEARING.iter().any(|known| known.eq_ignore_ascii_case(name));
        self.push_line(name, if secret { MARKED } else { PLAIN }, value);
    }

    fn push_line(&mut self, name: &str, separator: u8, value: &[u8]) {
        let start = self.0.len();
        self.0.extend_from_slice(name.as_bytes());
        self.0[start..].make_ascii_lowercase();
        self.0.push(separator);
        self.0.extend_from_slice(value);
        self.0.push(b'\n');
    }

    /// Replaces every header of this name with one.
    pub fn set(&mut self, name: &str, value: &[u8]) {
        self.retain(|kept| !kept.eq_ignore_ascii_case(name));
        self.push(name, value);
    }

    pub fn retain(&mut self, keep: impl Fn(&str) -> bool) {
        *self = self.filtered(keep);
    }

    /// A copy with only the headers whose names pass.
    pub(crate) fn filtered(&self, keep: impl Fn(&str) -> bool) -> Self {
        self.rewritten(|name, separator| keep(name).then_some(separator))
    }

    /// Those that are meant for the other end rather than for a relay.
    pub fn end_to_end(&self) -> Self {
        let named_by_connection: Vec<&[u8]> = self
            .all("connection")
            .flat_map(|value| value.split(|byte| *byte == b','))
            .map(<[u8]>::trim_ascii)
            .collect();
        self.filtered(|name| {
            is_relayed(name)
                && !named_by_connection.iter().any(|named| named.eq_ignore_ascii_case(name.as_bytes()))
        })
    }

    /// Drops each header that would take the total past this many bytes.
    pub fn keep_within(&mut self, mut bytes: usize) {
        if self.0.len() > bytes {
            *self = self
                .iter()
                .filter(|(name, value)| {
                    bytes.checked_sub(name.len() + value.len() + 2).map(|left| bytes = left).is_some()
                })
                .collect();
        }
    }

    /// Makes [`Self::shown`] hide this header's value from now on.
    pub fn mark_secret(&mut self, secret: &str) {
        self.mark_secrets(|name| name.eq_ignore_ascii_case(secret));
    }

    pub fn mark_secrets(&mut self, is_secret: impl Fn(&str) -> bool) {
        *self = self.rewritten(|name, separator| Some(if is_secret(name) { MARKED } else { separator }));
    }

    /// The names and the real values of those that [`Self::shown`] hides.
    pub fn secrets(&self) -> impl Iterator<Item = (&str, &[u8])> {
        self.lines().filter(|(_, separator, _)| *separator == MARKED).map(|(name, _, value)| (name, value))
    }

    /// Gives each header another value, or removes it.
    pub(crate) fn replace_values(&mut self, new_value: impl Fn(&str, &[u8]) -> Option<Vec<u8>>) {
        let old = std::mem::take(self);
        for (name, separator, value) in old.lines() {
            new_value(name, value).into_iter().for_each(|value| self.push_line(name, separator, &value));
        }
    }

    fn rewritten(&self, new_separator: impl Fn(&str, u8) -> Option<u8>) -> Self {
        let mut new = Self(Vec::with_capacity(self.0.len()));
        for (name, separator, value) in self.lines() {
            if let Some(separator) = new_separator(name, separator) {
                new.push_line(name, separator, value);
            }
        }
        new
    }

    /// Each header's name, separator and value.
    fn lines(&self) -> impl Iterator<Item = (&str, u8, &[u8])> {
        self.byte_lines()
            .filter_map(|(name, separator, value)| Some((str::from_utf8(name).ok()?, separator, value)))
    }

    fn byte_lines(&self) -> impl Iterator<Item = (&[u8], u8, &[u8])> {
        let mut start = 0;
        memchr::memchr_iter(b'\n', &self.0).filter_map(move |end| {
            let line = &self.0[std::mem::replace(&mut start, end + 1)..end];
            let at = memchr::memchr2(PLAIN, MARKED, line)?;
            Some((&line[..at], line[at], &line[at + 1..]))
        })
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &[u8])> {
        self.lines().map(|(name, _, value)| (name, value))
    }

    pub fn all<'a>(&'a self, wanted: &str) -> impl Iterator<Item = &'a [u8]> {
        let named = self.byte_lines().filter(move |(name, ..)| name.eq_ignore_ascii_case(wanted.as_bytes()));
        named.map(|(.., value)| value)
    }

    /// The first value under this name.
    pub fn get(&self, name: &str) -> Option<&[u8]> {
        self.all(name).next()
    }

    pub fn text(&self, name: &str) -> Option<String> {
        self.get(name).map(header_text)
    }

    /// How many hookshelf relays the request says that it has passed.
    pub fn hops(&self) -> u64 {
        match self.text("x-hookshelf-hops").map(|hops| hops.parse::<u64>()) {
            Some(Ok(hops)) => hops,
            Some(Err(error)) if *error.kind() == std::num::IntErrorKind::PosOverflow => u64::MAX,
            _ => 0,
        }
    }

    pub fn byte_len(&self) -> usize {
        self.0.len()
    }

    /// Like [`Self::iter`], with the mask in place of each secret.
    pub fn masked(&self) -> impl Iterator<Item = (&str, &[u8])> {
        self.lines()
            .map(|(name, separator, value)| (name, if separator == MARKED { MASK.as_bytes() } else { value }))
    }

    /// The headers for people to read, secrets masked.
    pub fn shown(&self) -> HeaderPairs {
        self.masked().map(|(name, value)| [name.to_owned(), header_text(value)]).collect()
    }
}

impl<N: AsRef<str>, V: AsRef<[u8]>> FromIterator<(N, V)> for Headers {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(pairs: I) -> Self {
        let mut headers = Self(Vec::with_capacity(512));
        for (name, value) in pairs {
            headers.push(name.as_ref(), value.as_ref());
        }
        headers
    }
}

impl std::fmt::Debug for Headers {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.shown().fmt(f)
    }
}

/// A header's value as text: UTF-8 if it is that, else Latin-1, which loses no byte.
pub fn header_text(value: &[u8]) -> String {
    str::from_utf8(value).map_or_else(|_| value.iter().copied().map(char::from).collect(), str::to_owned)
}

/// Whether a header is passed on to the app. `name` is in lower case.
pub fn is_relayed(name: &str) -> bool {
    !NOT_RELAYED.contains(&name) && !name.starts_with("x-hookshelf-")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_order_repeats_and_bytes() {
        let headers = Headers::from_iter([("B", &b"x=1:2"[..]), ("a", b"Jos\xE9"), ("b", b"")]);
        assert_eq!(headers.shown(), [["b", "x=1:2"], ["a", "José"], ["b", ""]]);
        assert_eq!(headers.get("A"), Some(&b"Jos\xE9"[..]));
    }

    #[test]
    fn a_marked_value_is_hidden_but_kept() {
        let mut headers = Headers::from_iter([("X-Gitlab-Token", "one"), ("X-Key", "two"), ("c", "three")]);
        headers.mark_secret("x-key");
        headers.set("c", b"four");
        assert_eq!(headers.shown(), [["x-gitlab-token", "***"], ["x-key", "***"], ["c", "four"]]);
        assert_eq!(headers.get("x-key"), Some(&b"two"[..]));
    }

    #[test]
    fn hops_never_overflow_into_a_small_number() {
        let hops = |value: &str| Headers::from_iter([("x-hookshelf-hops", value)]).hops();
        assert_eq!([hops("3"), hops("x"), hops("-1"), hops(&"9".repeat(30))], [3, 0, 0, u64::MAX]);
    }
}
