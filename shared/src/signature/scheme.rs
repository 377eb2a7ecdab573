//! The description of a signature scheme.

use std::borrow::Cow;

use super::Request;
use super::key::{Algorithm, Encoding, KeyForm};
use super::source::Source;
use crate::base::Time;

#[derive(Clone, Copy, Debug)]
pub(super) struct Scheme<'a> {
    pub signature: Source<'a>,
    pub layout: Layout<'a>,
    pub proof: Proof,
    pub encoding: Encoding,
    pub key: KeyForm,
    /// The signed bytes: these parts, joined.
    pub message: &'a [Part<'a>],
    pub timestamp: Option<Timestamp>,
}

/// What the signature's header holds besides the signature.
#[derive(Clone, Copy, Debug)]
pub(super) enum Layout<'a> {
    /// One signature after a prefix, which may be empty.
    Prefixed(&'a str),
    /// A list, in which each entry that starts with `prefix` is a candidate.
    List { separator: &'a str, prefix: &'a str },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Proof {
    Hmac(Algorithm),
    /// A signature that only the sender can make; the key says of which kind.
    PublicKey,
    /// The secret itself.
    Token,
}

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
    Rule(PartRule),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Timestamp {
    pub place: Place,
    pub unit: Unit,
    pub window: Window,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Place {
    /// The entry with this prefix in the signature's list.
    Entry(&'static str),
    Apart(Source<'static>),
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Unit {
    Seconds,
    Milliseconds,
    Rfc3339,
}

/// How far, in seconds, the signed time may be from the clock.
#[derive(Clone, Copy, Debug)]
pub(super) enum Window {
    EitherWay(u32),
    /// Any time in the future passes.
    Age(u32),
    /// The provider's own library does not look at the time.
    Unchecked,
}

impl<'a> Scheme<'a> {
    /// The commonest scheme, from which the others differ in a field or two.
    pub const fn hex_hmac_of_body(header: &'a str) -> Self {
        Self {
            signature: Source::Header(header),
            layout: Layout::Prefixed(""),
            proof: Proof::Hmac(Algorithm::Sha256),
            encoding: Encoding::Hex,
            key: KeyForm::Text,
            message: &[Part::Body],
            timestamp: None,
        }
    }

    pub const fn prefixed(self, prefix: &'a str) -> Self {
        Self { layout: Layout::Prefixed(prefix), ..self }
    }

    pub const fn listed(self, separator: &'a str, prefix: &'a str) -> Self {
        Self { layout: Layout::List { separator, prefix }, ..self }
    }

    pub const fn base64(self) -> Self {
        Self { encoding: Encoding::Base64, ..self }
    }

    pub const fn hashed_with(self, algorithm: Algorithm) -> Self {
        Self { proof: Proof::Hmac(algorithm), ..self }
    }

    pub const fn over(self, message: &'a [Part<'a>]) -> Self {
        Self { message, ..self }
    }

    pub const fn timed(self, place: Place, unit: Unit, window: Window) -> Self {
        Self { timestamp: Some(Timestamp { place, unit, window }), ..self }
    }

    pub const fn token_in(header: &'a str) -> Self {
        Self { proof: Proof::Token, message: &[], ..Self::hex_hmac_of_body(header) }
    }

    pub const fn timed_by_header(self, header: &'static str, unit: Unit, window: Window) -> Self {
        self.timed(Place::Apart(Source::Header(header)), unit, window)
    }

    /// Whether a new signature for the same bytes, with the present time, can be made from the secret.
    pub fn can_resign(&self) -> bool {
        matches!(self.proof, Proof::Hmac(_))
            && !self.signature.header_names().is_empty()
            && !self.needed_beside().any(|source| matches!(source, Source::Body(_)))
    }

    pub fn signs_url(&self) -> bool {
        self.message.iter().any(|part| matches!(part, Part::Url(_)))
    }

    /// The forms of the URL that the sender may have signed, as it was called first.
    pub fn urls<'r>(&self, called: &'r str) -> Vec<Cow<'r, str>> {
        let mut urls = vec![called.into()];
        for part in self.message {
            if let Part::Url(other_form) = part {
                urls.extend(other_form(called).map(Cow::Owned));
            }
        }
        urls
    }

    /// The signed bytes, in pieces so that the body is not copied.
    pub fn signed_bytes<'q: 'r, 'r>(
        &self,
        request: &Request<'q>,
        url: &'r str,
        timestamp: &'r [u8],
    ) -> Option<Vec<Cow<'r, [u8]>>>
    where
        'a: 'r,
    {
        let bytes = |part: &Part<'a>| -> Option<Cow<'r, [u8]>> {
            match part {
                Part::Text(text) => Some(text.as_bytes().into()),
                Part::Timestamp => Some(timestamp.into()),
                Part::Body => Some(request.body.into()),
                Part::Value(source) => source.read(request),
                Part::Method => Some(request.method.as_bytes().into()),
                Part::Url(_) => Some(url.as_bytes().into()),
                Part::Rule(rule) => rule(request),
            }
        };
        self.message.iter().map(bytes).collect()
    }
}

impl Layout<'_> {
    /// The values that follow `prefix`, in a header of this layout.
    pub fn entries<'v>(&self, value: &'v [u8], prefix: &str) -> Vec<&'v [u8]> {
        let after_prefix = |entry: &'v [u8]| entry.strip_prefix(prefix.as_bytes());
        match self {
            Self::Prefixed(_) => after_prefix(value).into_iter().collect(),
            Self::List { separator, .. } => {
                value.split(|byte| separator.as_bytes().contains(byte)).filter_map(after_prefix).collect()
            }
        }
    }

    pub fn prefix(&self) -> &str {
        match self {
            Self::Prefixed(prefix) | Self::List { prefix, .. } => prefix,
        }
    }
}

impl Unit {
    pub fn parse(self, text: &[u8]) -> Option<Time> {
        let text = str::from_utf8(text).ok()?;
        match self {
            Self::Seconds => text.parse().ok().map(Time::from_seconds),
            Self::Milliseconds => text.parse().ok().map(Time),
            Self::Rfc3339 => text.parse().ok(),
        }
    }

    pub fn format(self, time: Time) -> String {
        match self {
            Self::Seconds => time.seconds().to_string(),
            Self::Milliseconds => time.0.to_string(),
            Self::Rfc3339 => time.to_string(),
        }
    }
}

impl Timestamp {
    /// The window in seconds, if `signed` lies outside it.
    pub fn exceeded(&self, signed: Time, now: Time, tolerance: Option<u32>) -> Option<u32> {
        // A sender that counts whole seconds is compared in whole seconds.
        let now = match self.unit {
            Unit::Seconds => Time::from_seconds(now.seconds()),
            Unit::Milliseconds | Unit::Rfc3339 => now,
        };
        let either_way = now.since(signed).max(signed.since(now));
        let (distance, seconds) = match self.window {
            Window::Age(seconds) => (now.since(signed), tolerance.unwrap_or(seconds)),
            Window::EitherWay(seconds) => (either_way, tolerance.unwrap_or(seconds)),
            Window::Unchecked => (either_way, tolerance?),
        };
        (distance.as_millis() > u128::from(seconds) * 1000).then_some(seconds)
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
