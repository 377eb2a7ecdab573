//! Hashes, and the ways in which a digest is written.

use data_encoding::{BASE64, BASE64_NOPAD, BASE64URL_NOPAD, HEXLOWER, HEXLOWER_PERMISSIVE};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Digest;
use subtle::ConstantTimeEq;

/// The hash under an HMAC.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Algorithm {
    Sha1,
    Sha256,
    Sha512,
}

/// Those that a user can choose, and one that only a built-in provider has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Hash {
    Md5,
    Sha1,
    Sha256,
    Sha512,
}

impl From<Algorithm> for Hash {
    fn from(algorithm: Algorithm) -> Self {
        match algorithm {
            Algorithm::Sha1 => Self::Sha1,
            Algorithm::Sha256 => Self::Sha256,
            Algorithm::Sha512 => Self::Sha512,
        }
    }
}

impl Hash {
    pub(crate) fn hmac(self, key: &[u8], message: &[impl AsRef<[u8]>]) -> Vec<u8> {
        match self {
            Self::Md5 => mac::<Hmac<md5::Md5>>(key, message),
            Self::Sha1 => mac::<Hmac<sha1::Sha1>>(key, message),
            Self::Sha256 => mac::<Hmac<sha2::Sha256>>(key, message),
            Self::Sha512 => mac::<Hmac<sha2::Sha512>>(key, message),
        }
    }

    pub(crate) fn digest<'m>(self, message: impl Iterator<Item = &'m [u8]>) -> Vec<u8> {
        match self {
            Self::Md5 => digest::<md5::Md5>(message),
            Self::Sha1 => digest::<sha1::Sha1>(message),
            Self::Sha256 => digest::<sha2::Sha256>(message),
            Self::Sha512 => digest::<sha2::Sha512>(message),
        }
    }
}

fn mac<M: Mac + KeyInit>(key: &[u8], message: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let mut mac = M::new_from_slice(key).expect("HMAC takes a key of any length");
    for part in message {
        mac.update(part.as_ref());
    }
    mac.finalize().into_bytes().to_vec()
}

fn digest<'m, D: Digest>(message: impl Iterator<Item = &'m [u8]>) -> Vec<u8> {
    message.fold(D::new(), D::chain_update).finalize().to_vec()
}

pub(super) fn sha256_hex(bytes: &[u8]) -> String {
    HEXLOWER.encode(&sha2::Sha256::digest(bytes))
}

/// How a signature is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Encoding {
    Hex,
    Base64,
}

/// The encodings that a user can choose, and one that only a built-in provider has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Alphabet {
    Hex,
    Base64,
    /// Without padding.
    UrlSafeBase64,
}

impl From<Encoding> for Alphabet {
    fn from(encoding: Encoding) -> Self {
        match encoding {
            Encoding::Hex => Self::Hex,
            Encoding::Base64 => Self::Base64,
        }
    }
}

impl Alphabet {
    pub(crate) fn encode(self, bytes: &[u8]) -> String {
        match self {
            Self::Hex => HEXLOWER.encode(bytes),
            Self::Base64 => BASE64.encode(bytes),
            Self::UrlSafeBase64 => BASE64URL_NOPAD.encode(bytes),
        }
    }

    pub(crate) fn decode(self, text: &[u8]) -> Option<Vec<u8>> {
        match self {
            Self::Hex => HEXLOWER_PERMISSIVE.decode(text).ok(),
            Self::Base64 => BASE64.decode(text).ok(),
            Self::UrlSafeBase64 => BASE64URL_NOPAD.decode(text).ok(),
        }
    }
}

/// Padding is optional and spare bits are ignored, as in the providers' own libraries.
pub(super) fn lenient_base64(text: &str) -> Option<Vec<u8>> {
    let mut specification = BASE64_NOPAD.specification();
    specification.check_trailing_bits = false;
    let decoded = specification.encoding().ok()?.decode(text.trim_end_matches('=').as_bytes()).ok()?;
    (!decoded.is_empty()).then_some(decoded)
}

/// Takes the same time wherever two values of one length differ.
pub fn same_secret(one: &[u8], other: &[u8]) -> bool {
    one.ct_eq(other).into()
}
