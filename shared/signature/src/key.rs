//! Turns the text that a user pastes into a key, and uses it.

use icu_normalizer::DecomposingNormalizerBorrowed;
use p256::ecdsa::signature::Verifier;
use p256::pkcs8::DecodePublicKey;
use ring::signature::{
    RSA_PKCS1_2048_8192_SHA1_FOR_LEGACY_USE_ONLY, RSA_PKCS1_2048_8192_SHA256, UnparsedPublicKey,
};
use x509_cert::der::Decode;
use x509_cert::spki::{ObjectIdentifier, SubjectPublicKeyInfoOwned};

use super::hash::{Alphabet, Hash, lenient_base64};

const RSA_ENCRYPTION: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.1.1");

/// How a secret's text becomes a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum KeyForm {
    /// The provider signs with a key of its own, and gives out no secret.
    NoSecret,
    /// The text itself, whole and untrimmed.
    Text,
    /// The same, limited to what Telegram's `setWebhook` takes.
    TelegramToken,
    /// The same, with a colon in it.
    UserAndPassword,
    /// The text with its HTML escapes undone.
    HtmlEscaped,
    /// The text in Unicode's form NFKD.
    Decomposed,
    Sha1OfText,
    Hex,
    /// With or without `whsec_` or `v1,whsec_` before it.
    Base64,
    /// `whsec_` and base64 of an HMAC key, or `whpk_` and base64 of an Ed25519 public key.
    StandardWebhooks,
    /// The text, or else what Standard Webhooks makes of it.
    TextOrStandardWebhooks,
    /// Base64 if it starts with `whsec_`, else the text.
    Base64IfPrefixed,
    HexEd25519,
    Base64Ed25519,
    /// Base64 of a P-256 public key in DER, bare or as PEM.
    P256,
    /// The same for RSA.
    Rsa,
}

pub(super) enum Key {
    Shared(Vec<u8>),
    Ed25519(Box<ed25519_dalek::VerifyingKey>),
    P256(Box<p256::ecdsa::VerifyingKey>),
    /// In PKCS #1's DER.
    Rsa(Vec<u8>),
    /// A public key that signs tokens.
    Jwt(jsonwebtoken::DecodingKey),
}

impl KeyForm {
    /// The keys that a sender may have made of `secret`, the usual one first; or why there is none.
    pub(crate) fn keys(self, secret: &str) -> Result<Vec<Key>, &'static str> {
        let trimmed = secret.trim();
        if trimmed.is_empty() {
            return Err("must not be empty");
        }
        let text = || Key::Shared(secret.into());
        let is_telegrams = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-';
        let key = match self {
            Self::NoSecret => return Err("is not used by this provider; leave it out"),
            Self::TelegramToken if secret.len() > 256 || !secret.bytes().all(is_telegrams) => {
                return Err("must be 1 to 256 letters, digits, _ or -");
            }
            Self::UserAndPassword if !secret.contains(':') => return Err("must be written as user:password"),
            Self::Base64IfPrefixed if trimmed.starts_with("whsec_") => base64_key(trimmed)?,
            Self::Text | Self::TelegramToken | Self::UserAndPassword | Self::Base64IfPrefixed => text(),
            Self::HtmlEscaped => Key::Shared(without_html_escapes(secret).into()),
            Self::Decomposed => {
                Key::Shared(DecomposingNormalizerBorrowed::new_nfkd().normalize(secret).as_bytes().into())
            }
            Self::Sha1OfText => Key::Shared(Hash::Sha1.digest([secret.as_bytes()].into_iter())),
            Self::Hex => Key::Shared(
                Alphabet::Hex.decode(trimmed.as_bytes()).ok_or("must be an even number of hex digits")?,
            ),
            Self::Base64 => base64_key(trimmed)?,
            Self::StandardWebhooks => standard_webhooks_key(trimmed)?,
            Self::TextOrStandardWebhooks => {
                return Ok([text()].into_iter().chain(standard_webhooks_key(trimmed).ok()).collect());
            }
            Self::HexEd25519 => ed25519_key(Alphabet::Hex.decode(trimmed.as_bytes()))
                .ok_or("must be a public key of 64 hex digits")?,
            Self::Base64Ed25519 => {
                ed25519_key(lenient_base64(trimmed)).ok_or("must be the base64 of a 32-byte public key")?
            }
            Self::P256 => p256_key(secret).ok_or("must be the base64 of a P-256 public key")?,
            Self::Rsa => rsa_key(secret).ok_or("must be an RSA public key in PEM")?,
        };
        Ok(vec![key])
    }

    /// Whether white space at the secret's ends changes the key.
    pub(crate) fn keeps_white_space(self) -> bool {
        matches!(
            self,
            Self::Text
                | Self::UserAndPassword
                | Self::TextOrStandardWebhooks
                | Self::HtmlEscaped
                | Self::Decomposed
                | Self::Sha1OfText
        )
    }
}

fn without_html_escapes(secret: &str) -> String {
    let escapes =
        [("&lt;", "<"), ("&gt;", ">"), ("&quot;", "\""), ("&#039;", "'"), ("&#39;", "'"), ("&amp;", "&")];
    escapes.iter().fold(secret.to_owned(), |text, (from, to)| text.replace(from, to))
}

fn base64_key(secret: &str) -> Result<Key, &'static str> {
    let encoded = ["v1,whsec_", "whsec_"].iter().find_map(|prefix| secret.strip_prefix(prefix));
    lenient_base64(encoded.unwrap_or(secret))
        .map(Key::Shared)
        .ok_or("must be base64, after whsec_ if it has that")
}

fn standard_webhooks_key(secret: &str) -> Result<Key, &'static str> {
    if let Some(public) = secret.strip_prefix("whpk_") {
        return ed25519_key(lenient_base64(public))
            .ok_or("must be whpk_ and the base64 of a 32-byte public key");
    }
    let key = lenient_base64(secret.strip_prefix("whsec_").unwrap_or(secret));
    key.map(Key::Shared).ok_or("must be base64, after whsec_ if it has that, or a whpk_ public key")
}

fn ed25519_key(bytes: Option<Vec<u8>>) -> Option<Key> {
    Some(Key::Ed25519(Box::new(ed25519_dalek::VerifyingKey::try_from(bytes?.as_slice()).ok()?)))
}

/// A field of one line loses PEM's line breaks, and an environment file writes them as `\n`.
fn public_key_der(secret: &str) -> Option<Vec<u8>> {
    let bare = ["-----BEGIN PUBLIC KEY-----", "-----END PUBLIC KEY-----", "\\n"]
        .iter()
        .fold(secret.to_owned(), |text, mark| text.replace(mark, ""));
    lenient_base64(&bare.split_whitespace().collect::<String>())
}

fn p256_key(secret: &str) -> Option<Key> {
    Some(Key::P256(Box::new(p256::ecdsa::VerifyingKey::from_public_key_der(&public_key_der(secret)?).ok()?)))
}

fn rsa_key(secret: &str) -> Option<Key> {
    Key::rsa(&SubjectPublicKeyInfoOwned::from_der(&public_key_der(secret)?).ok()?)
}

impl Key {
    pub(crate) fn rsa(info: &SubjectPublicKeyInfoOwned) -> Option<Self> {
        (info.algorithm.oid == RSA_ENCRYPTION).then(|| Self::Rsa(info.subject_public_key.raw_bytes().into()))
    }

    /// Whether `signature` is this public key's for `message`. Only RSA has a choice of hash.
    pub(crate) fn verifies(&self, hash: Hash, message: &[u8], signature: &[u8]) -> bool {
        match self {
            Self::Shared(_) | Self::Jwt(_) => false,
            Self::Ed25519(key) => ed25519_dalek::Signature::from_slice(signature)
                .is_ok_and(|signature| key.verify_strict(message, &signature).is_ok()),
            Self::P256(key) => p256::ecdsa::Signature::from_der(signature)
                .is_ok_and(|signature| key.verify(message, &signature).is_ok()),
            Self::Rsa(key) => {
                let parameters = match hash {
                    Hash::Sha1 => &RSA_PKCS1_2048_8192_SHA1_FOR_LEGACY_USE_ONLY,
                    _ => &RSA_PKCS1_2048_8192_SHA256,
                };
                UnparsedPublicKey::new(parameters, key).verify(message, signature).is_ok()
            }
        }
    }
}
