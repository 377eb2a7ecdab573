//! Encrypts the settings of endpoints and destinations, which hold every configured secret.

use std::borrow::Cow;
use std::fmt;

use chacha20poly1305::aead::{Aead, Payload};
use chacha20poly1305::{KeyInit, XChaCha20Poly1305, XNonce};
use data_encoding::{BASE64, HEXLOWER};
use hmac::{Hmac, Mac};
use hookshelf_base::Secret;
use hookshelf_core::model::{EndpointId, EndpointKey};
use hookshelf_process::settings::Settings;
use sha2::Sha256;

use super::{Result, StoreError};

/// Encrypted settings are JSON too: `{"encrypted":"KEY_ID:BASE64"}`, with the nonce before the ciphertext.
const START: &str = r#"{"encrypted":""#;
const END: &str = r#""}"#;
const NONCE_BYTES: usize = 24;

/// The keys that this process was given.
#[derive(Debug)]
pub(super) struct Keyring {
    pub current: Option<Key>,
    pub previous: Option<Key>,
    /// It encrypts nothing. It is here so that it can be taken out of any stored request that holds it.
    pub admin_token: Option<Secret>,
}

pub(super) struct Key {
    /// Tells keys apart, and gives none away.
    pub id: String,
    cipher: XChaCha20Poly1305,
    nonce_key: [u8; 32],
}

/// The row that encrypted settings belong to. It is authenticated with them, so settings that are copied into another
/// row cannot be decrypted.
#[derive(Clone, Copy)]
pub(super) enum SettingsRow<'a> {
    Endpoint(EndpointId),
    /// By its endpoint and its name, since a new one has no id yet.
    Destination(EndpointKey, Option<&'a str>),
    Certificates,
}

pub(super) enum Unreadable {
    UnknownKey,
    Damaged,
}

fn hmac(key: &[u8], parts: &[&[u8]]) -> [u8; 32] {
    let mut mac = Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes a key of any length");
    parts.iter().for_each(|part| mac.update(part));
    mac.finalize().into_bytes().into()
}

impl SettingsRow<'_> {
    fn label(self) -> String {
        match self {
            Self::Endpoint(id) => format!("endpoint {id}"),
            Self::Certificates => "certificates".into(),
            Self::Destination(endpoint, Some(name)) => format!("destination {} {name}", endpoint.0),
            Self::Destination(endpoint, None) => format!("one-off {}", endpoint.0),
        }
    }
}

impl Key {
    fn new(secret: &Secret) -> Self {
        let derive = |purpose: &str| hmac(secret.expose().as_bytes(), &[b"hookshelf ", purpose.as_bytes()]);
        let cipher = XChaCha20Poly1305::new(&derive("cipher").into());
        Self { id: HEXLOWER.encode(&derive("id")[..8]), cipher, nonce_key: derive("nonce") }
    }

    /// The nonce is a keyed hash of the input, so equal settings in one row give equal text. That is how the row of
    /// a one-off URL is found again.
    pub(crate) fn encrypt(&self, row: SettingsRow<'_>, settings: &[u8]) -> Result<String> {
        let label = row.label();
        let hash = hmac(&self.nonce_key, &[&hmac(&self.nonce_key, &[label.as_bytes()]), settings]);
        let nonce = XNonce::from_fn(|at| hash[at]);
        let encrypted = self.cipher.encrypt(&nonce, Payload { msg: settings, aad: label.as_bytes() });
        let encrypted =
            encrypted.map_err(|_| StoreError::Other("the settings are too long to encrypt".into()))?;
        Ok(format!("{START}{}:{}{END}", self.id, BASE64.encode(&[&nonce[..], &encrypted].concat())))
    }

    fn decrypt(&self, row: SettingsRow<'_>, base64: &str) -> Option<Vec<u8>> {
        let bytes = BASE64.decode(base64.as_bytes()).ok()?;
        let (nonce, encrypted) = bytes.split_first_chunk::<NONCE_BYTES>()?;
        self.cipher.decrypt(nonce.into(), Payload { msg: encrypted, aad: row.label().as_bytes() }).ok()
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "key {}", self.id)
    }
}

/// Without a key, the text stays as it is.
pub(super) fn encrypted(key: Option<&Key>, row: SettingsRow<'_>, text: &str) -> Result<String> {
    key.map_or_else(|| Ok(text.into()), |key| key.encrypt(row, text.as_bytes()))
}

impl Keyring {
    pub(crate) const EMPTY: Self = Self { current: None, previous: None, admin_token: None };

    pub(crate) fn of(settings: &Settings) -> Self {
        let [current, previous] = [&settings.encryption_key, &settings.previous_encryption_key]
            .map(|key| key.as_ref().map(Key::new));
        Self { current, previous, admin_token: settings.admin_token.clone() }
    }

    pub(crate) fn find(&self, id: &str) -> Option<&Key> {
        self.current.iter().chain(&self.previous).find(|key| key.id == id)
    }

    /// Settings that are not encrypted are given as they are.
    pub(crate) fn decrypt<'s>(
        &self,
        row: SettingsRow<'_>,
        stored: &'s [u8],
    ) -> Result<Cow<'s, [u8]>, Unreadable> {
        let Some(rest) = stored.strip_prefix(START.as_bytes()) else { return Ok(stored.into()) };
        let parts = str::from_utf8(rest).ok().and_then(|rest| rest.strip_suffix(END)?.split_once(':'));
        let (id, base64) = parts.ok_or(Unreadable::Damaged)?;
        let key = self.find(id).ok_or(Unreadable::UnknownKey)?;
        key.decrypt(row, base64).map(Cow::Owned).ok_or(Unreadable::Damaged)
    }
}
