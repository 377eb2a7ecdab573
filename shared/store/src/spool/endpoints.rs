//! The spool's copy of the endpoints and the certificates, by which a receiver serves while it has no database.

use std::collections::HashMap;

use hookshelf_base::Time;
use hookshelf_core::model::{Endpoint, EndpointId, EndpointKey};

use super::SpoolFile;
use crate::keys::{SettingsRow, encrypted};
use crate::ops::config::routes::parsed_endpoint;
use crate::tables::{EndpointSet, Note, StoredEndpoint};
use crate::{Reader, Result, StoreError};

/// Nothing can be stored under its `key` or `revision`, which no database has given out.
pub struct KnownEndpoint {
    pub endpoint: Endpoint,
    /// Whether its senders wait for an app's response.
    pub has_responder: bool,
}

/// Every endpoint with its settings as they are stored, and whether it has a responder.
pub struct KnownEndpoints(Vec<(StoredEndpoint, bool)>);

impl Reader<'_> {
    /// It differs after any change to what [`Self::known_endpoints`] gives.
    pub fn configuration_version(&self) -> Result<(i64, Option<String>)> {
        Ok((self.configuration_revision()?, self.rows.note(Note::Key)?))
    }

    pub fn known_endpoints(&self) -> Result<KnownEndpoints> {
        let routes = self.routes_of(self.endpoints()?)?;
        let stored = self.rows.endpoints(EndpointSet::ALL)?.into_iter();
        Ok(KnownEndpoints(stored.zip(routes.iter().map(|route| route.responder().is_some())).collect()))
    }

    /// Every endpoint that there has ever been, and when it was created.
    pub fn endpoints_ever(&self) -> Result<Vec<(EndpointId, Time)>> {
        self.rows.endpoints_ever()
    }
}

impl SpoolFile {
    pub fn saved_endpoints(&self) -> Result<KnownEndpoints> {
        let mut select =
            self.connection.prepare("SELECT id, created_at, has_responder, settings FROM endpoint")?;
        let endpoints = select.query_and_then([], |row| {
            let stored = StoredEndpoint {
                key: EndpointKey(0),
                id: row.get::<_, String>("id")?.parse().map_err(|_| StoreError::Damaged)?,
                revision: 0,
                created_at: Time(row.get("created_at")?),
                settings: row.get("settings")?,
            };
            Ok((stored, row.get("has_responder")?))
        });
        endpoints?.collect::<Result<_>>().map(KnownEndpoints)
    }

    pub fn save_endpoints(&mut self, endpoints: &KnownEndpoints) -> Result<()> {
        self.needs_wipe = true;
        let transaction = self.connection.transaction()?;
        transaction.execute("DELETE FROM endpoint", [])?;
        for (it, has_responder) in &endpoints.0 {
            let row = (it.id.to_string(), it.created_at.0, has_responder, &it.settings);
            transaction.prepare_cached("INSERT INTO endpoint VALUES (?1, ?2, ?3, ?4)")?.execute(row)?;
        }
        Ok(transaction.commit()?)
    }

    /// As [`Reader::certificates`] last gave them.
    pub fn saved_certificates(&self) -> Result<Vec<u8>> {
        let stored: String =
            self.connection.query_row("SELECT certificates FROM spool", [], |row| row.get(0))?;
        Ok(self.keys.decrypt(SettingsRow::Certificates, stored.as_bytes()).unwrap_or_default().into())
    }

    pub fn save_certificates(&mut self, json: &str) -> Result<()> {
        self.needs_wipe = true;
        let stored = encrypted(self.keys.current.as_ref(), SettingsRow::Certificates, json)?;
        Ok(self.connection.execute("UPDATE spool SET certificates = ?1", [stored]).map(drop)?)
    }

    /// Leaves out those whose settings cannot be read.
    pub fn parse_endpoints(&self, endpoints: KnownEndpoints) -> Vec<KnownEndpoint> {
        let parsed = endpoints.0.into_iter().map(|(stored, has_responder)| {
            let stored = StoredEndpoint { key: EndpointKey(0), revision: -1, ..stored };
            KnownEndpoint { endpoint: parsed_endpoint(&self.keys, None, stored), has_responder }
        });
        parsed.filter(|it| it.endpoint.set_aside.is_none()).collect()
    }

    /// Whether its requests are for the database that has had these endpoints. One endpoint in common shows that. So
    /// does one that was created again with its id after the first request came, as when a lost database is rebuilt.
    pub fn belongs_with(&self, endpoints_ever: &[(EndpointId, Time)]) -> Result<bool> {
        let ours: HashMap<EndpointId, Time> =
            self.saved_endpoints()?.0.iter().map(|(it, _)| (it.id, it.created_at)).collect();
        if ours.is_empty() || self.usage.requests == 0 {
            return Ok(true);
        }
        let sql = "SELECT received_at FROM request ORDER BY number LIMIT 1";
        let first_at = Time(self.connection.query_row(sql, [], |row| row.get(0))?);
        Ok(endpoints_ever.iter().any(|(id, created_at)| {
            ours.get(id).is_some_and(|known_at| created_at == known_at || *created_at > first_at)
        }))
    }
}
