//! Keeps all stored settings under one key. A note names that key, and every write of settings goes by the note.

use crate::keys::{Key, SettingsRow, encrypted};
use crate::ops::to_json;
use crate::stored_settings::StoredSettings;
use crate::tables::{EndpointSet, Note, StoredDestination, StoredEndpoint};
use crate::{Reader, Result, StoreError, Txn};

/// Turns settings into what is stored.
#[derive(Clone, Copy)]
pub(crate) struct Encoder<'k>(Option<&'k Key>);

impl Encoder<'_> {
    pub(crate) fn encode(self, row: SettingsRow<'_>, settings: &impl StoredSettings) -> Result<String> {
        encrypted(self.0, row, &to_json(&settings.to_stored())?)
    }
}

impl<'c> Reader<'c> {
    /// The key that the stored settings are encrypted with, if they are.
    fn key_in_use(&self) -> Result<Option<&'c Key>> {
        let lacking = if self.keys.current.is_some() { StoreError::WrongKey } else { StoreError::MissingKey };
        self.rows.note(Note::Key)?.map(|id| self.keys.find(&id).ok_or(lacking)).transpose()
    }

    /// The encoder for the key in use. The caller must hold the arrival lock, which keeps the key from changing.
    pub(crate) fn encoder(&self) -> Result<Encoder<'c>> {
        self.key_in_use().map(Encoder)
    }

    /// What [`Txn::save_certificates`] saved. It is empty if there is nothing that can be read.
    pub fn certificates(&self) -> Result<Vec<u8>> {
        self.key_in_use()?;
        let stored = self.rows.note(Note::Certificates)?.unwrap_or_default();
        Ok(self.keys.decrypt(SettingsRow::Certificates, stored.as_bytes()).unwrap_or_default().into())
    }

    /// The key that the settings should be under, unless they are.
    pub(crate) fn key_to_adopt(&self) -> Result<Option<&'c Key>> {
        match (self.key_in_use()?, &self.keys.current) {
            (Some(_), None) => Err(StoreError::MissingKey),
            (Some(in_use), Some(current)) if in_use.id == current.id => Ok(None),
            (_, current) => Ok(current.as_ref()),
        }
    }
}

impl Txn<'_> {
    /// It needs [`Self::lock_configuration`].
    pub fn save_certificates(&mut self, json: &str) -> Result<()> {
        self.set_note(Note::Certificates, &encrypted(self.key_in_use()?, SettingsRow::Certificates, json)?)
    }
    /// Encrypts all settings with the current key, in this one transaction. Those that are damaged stay as they are.
    pub(crate) fn adopt_key(&mut self) -> Result<()> {
        self.rows.lock_arrivals()?;
        let Some(key) = self.key_to_adopt()? else { return Ok(()) };
        self.rows.overwrite_what_is_removed()?;
        let encrypt = |row: SettingsRow<'_>, stored: &[u8]| {
            self.keys.decrypt(row, stored).ok().map(|settings| key.encrypt(row, &settings)).transpose()
        };
        let destinations = self.rows.lock_destinations(&self.rows.all_destination_ids()?)?;
        for StoredEndpoint { key, id, settings, .. } in self.rows.endpoints(EndpointSet::ALL)? {
            if let Some(settings) = encrypt(SettingsRow::Endpoint(id), &settings)? {
                self.rows.update_endpoint(key, &settings)?;
            }
        }
        for StoredDestination { id, endpoint, name, kind, settings, .. } in destinations {
            if let Some(settings) = encrypt(SettingsRow::Destination(endpoint, name.as_deref()), &settings)? {
                self.rows.update_destination(id, name.as_deref(), kind, &settings)?;
            }
        }
        if let Some(stored) = self.rows.note(Note::Certificates)?
            && let Some(certificates) = encrypt(SettingsRow::Certificates, stored.as_bytes())?
        {
            self.set_note(Note::Certificates, &certificates)?;
        }
        self.set_note(Note::Key, &key.id)?;
        self.ask_for_wipe()
    }
}
