//! Identifiers, and how they are written.

use std::fmt;
use std::str::FromStr;

use hookshelf_base::Time;
use rand::TryRng;
use rand::rngs::SysRng;
use serde_with::{DeserializeFromStr, SerializeDisplay};
use sha2::{Digest, Sha256};
use utoipa::ToSchema;

const CROCKFORD: &[u8; 32] = b"0123456789abcdefghjkmnpqrstvwxyz";

fn write_base32(f: &mut fmt::Formatter<'_>, value: u128, digits: usize) -> fmt::Result {
    // Written in one piece, since JSON escapes each piece on its own and a list has many ids.
    let mut text = [0; u128::BITS as usize / 5];
    for (index, digit) in text[..digits].iter_mut().rev().enumerate() {
        *digit = CROCKFORD[(value >> (5 * index)) as usize & 31];
    }
    f.write_str(str::from_utf8(&text[..digits]).map_err(|_| fmt::Error)?)
}

fn parse_base32(text: &str, digits: usize) -> Option<u128> {
    if text.len() != digits {
        return None;
    }
    text.bytes().try_fold(0, |value: u128, byte| {
        let digit = CROCKFORD.iter().position(|known| *known == byte.to_ascii_lowercase())?;
        Some(value << 5 | digit as u128)
    })
}

/// The unguessable part of an endpoint's URL: 16 characters of Crockford base32. With `ep_` before them, it is an alias.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, ToSchema, SerializeDisplay, DeserializeFromStr)]
#[schema(value_type = String, pattern = "^(ep_)?[0-9a-hjkmnp-tv-zA-HJKMNP-TV-Z]{16}$")]
pub struct EndpointId(u128);

impl EndpointId {
    const DIGITS: usize = 16;
    const ALIAS_BIT: u128 = 1 << (5 * Self::DIGITS);
    const ALIAS_PREFIX: &str = "ep_";

    /// A name for the same endpoint, from which its URL cannot be worked out.
    pub fn alias(self) -> Self {
        let hash = Sha256::digest(format!("hookshelf alias {self}"));
        let digits = u128::from_le_bytes(std::array::from_fn(|at| hash[at])) % Self::ALIAS_BIT;
        if self.is_alias() { self } else { Self(digits | Self::ALIAS_BIT) }
    }

    pub fn is_alias(self) -> bool {
        self.0 & Self::ALIAS_BIT != 0
    }

    /// Whether this is that id, or its alias.
    pub fn names(self, id: Self) -> bool {
        self == id || (self.is_alias() && self == id.alias())
    }

    pub fn random() -> std::io::Result<Self> {
        let mut bytes = [0; 16];
        SysRng.try_fill_bytes(&mut bytes[..10]).map_err(std::io::Error::other)?;
        Ok(Self(u128::from_le_bytes(bytes)))
    }
}

impl fmt::Display for EndpointId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_alias() {
            f.write_str(Self::ALIAS_PREFIX)?;
        }
        write_base32(f, self.0, Self::DIGITS)
    }
}

impl FromStr for EndpointId {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (digits, kind) =
            text.strip_prefix(Self::ALIAS_PREFIX).map_or((text, 0), |rest| (rest, Self::ALIAS_BIT));
        parse_base32(digits, Self::DIGITS)
            .map(|value| Self(value | kind))
            .ok_or("expected an endpoint id: 16 digits and letters, without i, l, o and u")
    }
}

/// An endpoint's row. Unlike its [`EndpointId`], it is never used again after a deletion.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct EndpointKey(pub i64);

/// A delivery's id. Treat it as opaque.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Hash,
    PartialOrd,
    Ord,
    ToSchema,
    SerializeDisplay,
    DeserializeFromStr,
)]
#[schema(value_type = String, pattern = "^[0-9a-hjkmnp-tv-zA-HJKMNP-TV-Z]{11}$")]
pub struct DeliveryId(pub i64);

impl DeliveryId {
    const DIGITS: usize = 11;
    /// The bits below an id's time.
    const TIME_SHIFT: u32 = 10;

    /// No delivery that arrives at or after `time` has a lower id.
    pub fn first_at(time: Time) -> Self {
        Self(time.0.saturating_mul(1 << Self::TIME_SHIFT))
    }

    /// When its delivery arrived, or somewhat later.
    pub fn time(self) -> Time {
        Time(self.0 >> Self::TIME_SHIFT)
    }

    pub fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }
}

impl fmt::Display for DeliveryId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_base32(f, self.0.unsigned_abs().into(), Self::DIGITS)
    }
}

impl FromStr for DeliveryId {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        parse_base32(text, Self::DIGITS)
            .and_then(|value| i64::try_from(value).ok())
            .map(Self)
            .ok_or("expected the id of a delivery, as the API gave it")
    }
}

/// A destination's id.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, ToSchema, SerializeDisplay, DeserializeFromStr,
)]
#[schema(value_type = String, pattern = "^dst_[0-9]{1,18}$")]
pub struct DestinationId(pub i64);

impl fmt::Display for DestinationId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "dst_{}", self.0)
    }
}

impl FromStr for DestinationId {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.strip_prefix("dst_")
            .and_then(|number| number.parse().ok())
            .map(Self)
            .ok_or("expected the id of a destination, such as dst_1")
    }
}

/// A named token's id. It is no secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, ToSchema, SerializeDisplay, DeserializeFromStr)]
#[schema(value_type = String, pattern = "^tok_[0-9a-hjkmnp-tv-z]{12}$")]
pub struct TokenId(pub i64);

impl TokenId {
    const DIGITS: usize = 12;

    pub fn random() -> Self {
        Self(rand::random_range(0..1 << (5 * Self::DIGITS)))
    }
}

impl fmt::Display for TokenId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("tok_")?;
        write_base32(f, self.0.unsigned_abs().into(), Self::DIGITS)
    }
}

impl FromStr for TokenId {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let value = text.strip_prefix("tok_").and_then(|digits| parse_base32(digits, Self::DIGITS));
        value.map(|value| Self(value as i64)).ok_or("expected the id of a token, as the API gave it")
    }
}

/// An audit entry's id. It is made like a delivery's, and so tells the entry's age.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    ToSchema,
    SerializeDisplay,
    DeserializeFromStr,
)]
#[schema(value_type = String, pattern = "^[0-9a-hjkmnp-tv-zA-HJKMNP-TV-Z]{11}$")]
pub struct AuditId(pub i64);

impl AuditId {
    pub fn first_at(time: Time) -> Self {
        Self(DeliveryId::first_at(time).0)
    }
}

impl fmt::Display for AuditId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        DeliveryId(self.0).fmt(f)
    }
}

impl FromStr for AuditId {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse().map(|DeliveryId(id)| Self(id)).or(Err("expected the id of an entry, as the API gave it"))
    }
}

/// Names a forward: one delivery's progress toward one destination.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ForwardKey {
    pub delivery: DeliveryId,
    pub destination: DestinationId,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn endpoint_ids_match_in_any_case_and_print_in_lower_case() {
        let id: EndpointId = "F4080SJVZ3v6tfd5".parse().unwrap();
        assert_eq!(id.to_string(), "f4080sjvz3v6tfd5");
        for bad in ["", "f4080sjvz3v6tfd", "f4080sjvz3v6tfdu", "f4080sjvz3v6tfé"] {
            assert!(bad.parse::<EndpointId>().is_err(), "{bad}");
        }
    }

    #[test]
    fn random_endpoint_ids_use_all_80_bits() {
        let seen = (0..64).fold(0, |bits, _| bits | EndpointId::random().unwrap().0);
        assert_eq!(seen, (1 << 80) - 1);
    }

    #[test]
    fn delivery_ids_survive_their_text() {
        let id = DeliveryId(1_790_000_000_000 << 10);
        assert_eq!(id.to_string().parse(), Ok(id));
    }
}
