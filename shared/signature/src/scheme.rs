//! The description of a signature scheme, built-in or a user's.

use std::borrow::Cow;

use super::Request;
use super::hash::{Alphabet, Hash};
use super::jwt::Jwt;
use super::key::KeyForm;
use super::message::{Message, Part};
use super::source::Source;
use super::timestamp::{Place, Timestamp, Unit, Window};

#[derive(Clone, Copy, Debug)]
pub(super) struct Scheme<'a> {
    pub signature: Source<'a>,
    pub layout: Layout<'a>,
    pub proof: Proof,
    pub alphabet: Alphabet,
    pub key: KeyForm,
    pub message: Message<'a>,
    /// Also accepted, and never signed.
    pub other_message: Option<Message<'a>>,
    pub timestamp: Option<Timestamp<'a>>,
    /// One of the endpoint's settings, where the message or the layout needs it.
    pub setting: &'a str,
}

/// What the signature's header holds besides the signature.
#[derive(Clone, Copy, Debug)]
pub(super) enum Layout<'a> {
    /// One signature after a prefix, which may be empty.
    Prefixed(&'a str),
    /// A list, in which each entry that starts with `prefix` is a candidate.
    List { separator: Separator<'a>, prefix: &'a str },
    /// HTTP's `Authorization`: this word and a space, in any case, and then the proof.
    Credentials(&'a str),
    /// The same with `Bearer `, which may be left out.
    MaybeBearer,
    /// `name|signature` pairs joined by `&`. The first whose name is the scheme's `setting` counts.
    NamedPairs,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Separator<'a> {
    /// Any one character of `read`.
    AnyOf { read: &'a str, written: &'a str },
    /// The whole text. Spaces round an entry do not count.
    Whole(&'a str),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Proof {
    Hmac(Hash),
    /// A plain hash of the message and then the secret.
    HashWithSecret(Hash),
    /// A signature that only the sender can make; the key says of which kind.
    PublicKey(Hash),
    Jwt(&'static Jwt),
    /// The secret itself.
    Token,
    /// The secret itself, in base64.
    Basic,
}

impl<'a> Scheme<'a> {
    /// The commonest scheme, from which the others differ in a field or two.
    pub(crate) const fn hex_hmac_of_body(header: &'a str) -> Self {
        Self {
            signature: Source::Header(header),
            layout: Layout::Prefixed(""),
            proof: Proof::Hmac(Hash::Sha256),
            alphabet: Alphabet::Hex,
            key: KeyForm::Text,
            message: Message::Parts(&[Part::Body]),
            other_message: None,
            timestamp: None,
            setting: "",
        }
    }

    pub(crate) const fn token_in(header: &'a str) -> Self {
        Self { proof: Proof::Token, ..Self::hex_hmac_of_body(header).over(&[]) }
    }

    pub(crate) const fn jwt_in(header: &'a str, claims: &'static Jwt) -> Self {
        Self { proof: Proof::Jwt(claims), ..Self::token_in(header) }
    }

    pub(crate) const fn found_in(self, signature: Source<'a>) -> Self {
        Self { signature, ..self }
    }

    pub(crate) const fn laid_out(self, layout: Layout<'a>) -> Self {
        Self { layout, ..self }
    }

    pub(crate) const fn prefixed(self, prefix: &'a str) -> Self {
        self.laid_out(Layout::Prefixed(prefix))
    }

    pub(crate) const fn listed(self, separators: &'a str, prefix: &'a str) -> Self {
        let separator = Separator::AnyOf { read: separators, written: separators };
        self.laid_out(Layout::List { separator, prefix })
    }

    pub(crate) const fn base64(self) -> Self {
        Self { alphabet: Alphabet::Base64, ..self }
    }

    pub(crate) const fn hashed_with(self, hash: Hash) -> Self {
        Self { proof: Proof::Hmac(hash), ..self }
    }

    pub(crate) const fn keyed_with(self, key: KeyForm) -> Self {
        Self { key, ..self }
    }

    pub(crate) const fn public_key(self, key: KeyForm) -> Self {
        Self { proof: Proof::PublicKey(Hash::Sha256), key, ..self }
    }

    pub(crate) const fn signing(self, template: &'a str) -> Self {
        Self { message: Message::Template(template), ..self }
    }

    pub(crate) const fn over(self, parts: &'a [Part<'a>]) -> Self {
        Self { message: Message::Parts(parts), ..self }
    }

    pub(crate) const fn timed(self, place: Place<'a>, unit: Unit, window: Window) -> Self {
        Self { timestamp: Some(Timestamp { place, unit, window }), ..self }
    }

    pub(crate) const fn timed_by_header(self, header: &'a str, unit: Unit, window: Window) -> Self {
        self.timed(Place::Apart(Source::Header(header)), unit, window)
    }

    pub(crate) fn has_shared_secret(&self) -> bool {
        match self.proof {
            Proof::PublicKey(_) => false,
            Proof::Jwt(claims) => claims.has_shared_secret(),
            _ => true,
        }
    }

    pub(crate) fn covers_body(&self) -> bool {
        match self.proof {
            Proof::Jwt(claims) => claims.covers_body(),
            _ => self.message.parts().any(|part| matches!(part, Part::Body | Part::FromBody(_))),
        }
    }

    /// Whether whoever reads the proof can send any other body with it.
    pub(crate) fn is_bearer(&self) -> bool {
        matches!(self.proof, Proof::Token | Proof::Basic | Proof::Jwt(_)) && !self.covers_body()
    }

    /// Whether a new signature for the same bytes, with the present time, can be made from the secret.
    pub(crate) fn can_resign(&self) -> bool {
        self.has_shared_secret()
            && self.covers_body()
            && !self.signature.header_names().is_empty()
            && !self.needed_beside().any(|source| matches!(source, Source::Body(_)))
    }

    pub(crate) fn signs_url(&self) -> bool {
        match self.proof {
            Proof::Jwt(claims) => claims.covers_url(),
            _ => self.message.parts().any(|part| matches!(part, Part::Url(_) | Part::FromUrl(_))),
        }
    }

    /// What must be present besides the signature.
    pub(crate) fn needed_beside(&self) -> impl Iterator<Item = Source<'a>> {
        let values = self
            .message
            .parts()
            .filter_map(|part| if let Part::Value(source) = part { Some(source) } else { None });
        let place = self.timestamp.map(|timestamp| timestamp.place);
        values.chain(if let Some(Place::Apart(source)) = place { Some(source) } else { None })
    }

    /// The forms of the URL that the sender may have signed, as it was called first.
    pub(crate) fn urls<'r>(&self, called: &'r str) -> Vec<Cow<'r, str>> {
        let mut urls = vec![called.into()];
        for part in self.message.parts() {
            if let Part::Url(other_form) = part {
                urls.extend(other_form(called).map(Cow::Owned));
            }
        }
        urls
    }

    /// The signed bytes, in pieces so that the body is not copied.
    pub(crate) fn signed_bytes<'q: 'r, 'r>(
        &self,
        request: &Request<'q>,
        url: &'r str,
        timestamp: &'r [u8],
    ) -> Option<Vec<Cow<'r, [u8]>>>
    where
        'a: 'r,
    {
        let bytes = |part: Part<'a>| -> Option<Cow<'r, [u8]>> {
            match part {
                Part::Text(text) => Some(text.as_bytes().into()),
                Part::Timestamp => Some(timestamp.into()),
                Part::Body => Some(request.body.into()),
                Part::Value(source) => source.read(request),
                Part::Method => Some(request.method.as_bytes().into()),
                Part::Url(_) => Some(url.as_bytes().into()),
                Part::Setting => Some(self.setting.as_bytes().into()),
                Part::FromBody(rule) | Part::FromUrl(rule) | Part::Rule(rule) => rule(request),
            }
        };
        self.message.parts().map(bytes).collect()
    }

    /// What a holder of the shared key sends for this message. Basic's base64 is not part of it.
    pub(crate) fn proof_of(&self, key: &[u8], message: &[impl AsRef<[u8]>]) -> Option<Vec<u8>> {
        let digest = match self.proof {
            Proof::Hmac(hash) => hash.hmac(key, message),
            Proof::HashWithSecret(hash) => hash.digest(message.iter().map(AsRef::as_ref).chain([key])),
            Proof::Token | Proof::Basic => return Some(key.into()),
            Proof::PublicKey(_) | Proof::Jwt(_) => return None,
        };
        Some(self.alphabet.encode(&digest).into())
    }
}

impl<'a> Layout<'a> {
    pub(crate) fn prefix(&self) -> &'a str {
        match self {
            Self::Prefixed(prefix) | Self::List { prefix, .. } | Self::Credentials(prefix) => prefix,
            Self::MaybeBearer | Self::NamedPairs => "",
        }
    }
}

impl<'a> Separator<'a> {
    pub(crate) fn split<'v>(&self, value: &'v [u8]) -> Vec<&'v [u8]> {
        match self {
            Self::AnyOf { read, .. } => value.split(|byte| read.as_bytes().contains(byte)).collect(),
            Self::Whole(separator) => str::from_utf8(value)
                .unwrap_or_default()
                .split(separator)
                .map(|it| it.trim().as_bytes())
                .collect(),
        }
    }

    pub(crate) fn written(&self) -> &'a str {
        match self {
            Self::AnyOf { written, .. } | Self::Whole(written) => written,
        }
    }
}
