//! Turns the text that a user pastes into a key, and uses it.

use data_encoding::{BASE64, BASE64_NOPAD, HEXLOWER, HEXLOWER_PERMISSIVE};
use hmac::{Hmac, KeyInit, Mac};
use p256::ecdsa::signature::Verifier;
use p256::pkcs8::DecodePublicKey;
use subtle::ConstantTimeEq;

/// How a secret's text becomes a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum KeyForm {
    /// The text itself, whole and untrimmed.
    Text,
    /// The same, limited to what Telegram's `setWebhook` takes.
    TelegramToken,
    /// `whsec_` and base64 of an HMAC key, or `whpk_` and base64 of an Ed25519 public key.
    StandardWebhooks,
    /// The text, or else what Standard Webhooks makes of it.
    TextOrStandardWebhooks,
    /// The text with its HTML escapes undone.
    HtmlEscaped,
    HexEd25519,
    /// Base64 of a P-256 public key in DER, bare or as PEM.
    P256,
}

pub(super) enum Key {
    Shared(Vec<u8>),
    Ed25519(Box<ed25519_dalek::VerifyingKey>),
    P256(Box<p256::ecdsa::VerifyingKey>),
}

impl KeyForm {
    /// The keys that a sender may have made of `secret`, the usual one first; or why there is none.
    pub fn keys(self, secret: &str) -> Result<Vec<Key>, &'static str> {
        if secret.trim().is_empty() {
            return Err("must not be empty");
        }
        let text = Key::Shared(secret.into());
        Ok(match self {
            Self::Text => vec![text],
            Self::TelegramToken => {
                let allowed = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-';
                if secret.len() > 256 || !secret.bytes().all(allowed) {
                    return Err("must be 1 to 256 letters, digits, _ or -");
                }
                vec![text]
            }
            Self::StandardWebhooks => vec![standard_webhooks_key(secret.trim())?],
            Self::TextOrStandardWebhooks => {
                [text].into_iter().chain(standard_webhooks_key(secret.trim()).ok()).collect()
            }
            Self::HtmlEscaped => {
                let escapes = [
                    ("&lt;", "<"),
                    ("&gt;", ">"),
                    ("&quot;", "\""),
                    ("&#039;", "'"),
                    ("&#39;", "'"),
                    ("&amp;", "&"),
                ];
                let plain = escapes.iter().fold(secret.to_owned(), |text, (from, to)| text.replace(from, to));
                vec![Key::Shared(plain.into())]
            }
            Self::HexEd25519 => vec![
                ed25519_key(Encoding::Hex.decode(secret.trim().as_bytes()))
                    .ok_or("must be a public key of 64 hex digits")?,
            ],
            Self::P256 => vec![p256_key(secret).ok_or("must be the base64 of a P-256 public key")?],
        })
    }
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

fn p256_key(secret: &str) -> Option<Key> {
    let base64: String = secret
        .replace("-----BEGIN PUBLIC KEY-----", "")
        .replace("-----END PUBLIC KEY-----", "")
        .split_whitespace()
        .collect();
    Some(Key::P256(Box::new(p256::ecdsa::VerifyingKey::from_public_key_der(&lenient_base64(&base64)?).ok()?)))
}

impl Key {
    /// Whether `signature` is this public key's for `message`.
    pub fn verifies(&self, message: &[u8], signature: &[u8]) -> bool {
        match self {
            Self::Shared(_) => false,
            Self::Ed25519(key) => ed25519_dalek::Signature::from_slice(signature)
                .is_ok_and(|signature| key.verify_strict(message, &signature).is_ok()),
            Self::P256(key) => p256::ecdsa::Signature::from_der(signature)
                .is_ok_and(|signature| key.verify(message, &signature).is_ok()),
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

/// The hash under an HMAC.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Algorithm {
    Sha1,
    Sha256,
    Sha512,
}

impl Algorithm {
    pub(super) fn hmac(self, key: &[u8], message: &[impl AsRef<[u8]>]) -> Vec<u8> {
        match self {
            Self::Sha1 => mac::<Hmac<sha1::Sha1>>(key, message),
            Self::Sha256 => mac::<Hmac<sha2::Sha256>>(key, message),
            Self::Sha512 => mac::<Hmac<sha2::Sha512>>(key, message),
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

/// How a signature is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Encoding {
    Hex,
    Base64,
}

impl Encoding {
    pub(super) fn encode(self, bytes: &[u8]) -> String {
        match self {
            Self::Hex => HEXLOWER.encode(bytes),
            Self::Base64 => BASE64.encode(bytes),
        }
    }

    pub(super) fn decode(self, text: &[u8]) -> Option<Vec<u8>> {
        match self {
            Self::Hex => HEXLOWER_PERMISSIVE.decode(text).ok(),
            Self::Base64 => BASE64.decode(text).ok(),
        }
    }
}

/// Takes the same time wherever two values of one length differ.
pub fn same_secret(one: &[u8], other: &[u8]) -> bool {
    one.ct_eq(other).into()
}
