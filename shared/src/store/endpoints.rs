//! Endpoints' rows.

use rusqlite::Row;

use super::changes::Notice;
use super::columns::Json;
use super::ledger::{DROPPED, REFUSED, UNRESOLVED};
use super::{Reader, Result, Txn};
use crate::model::{Counts, Endpoint, EndpointId, EndpointKey, EndpointSettings};

macro_rules! select_endpoint {
    ($rest:literal) => {
        concat!(
            "SELECT id, public_id, revision, created_at, settings FROM endpoint WHERE state = 'live' ",
            $rest
        )
    };
}

fn endpoint(row: &Row<'_>) -> rusqlite::Result<Endpoint> {
    let (key, id, revision, created_at, Json(settings)) = row.try_into()?;
    Ok(Endpoint { key, id, revision, created_at, settings })
}

impl Reader<'_> {
    pub fn endpoint(&self, id: EndpointId) -> Result<Option<Endpoint>> {
        self.one(select_endpoint!("AND public_id = ?"), [id], endpoint)
    }

    pub fn endpoint_key(&self, id: EndpointId) -> Result<Option<EndpointKey>> {
        self.value("SELECT id FROM endpoint WHERE state = 'live' AND public_id = ?", [id])
    }

    pub fn endpoint_by_key(&self, key: EndpointKey) -> Result<Option<Endpoint>> {
        self.one(select_endpoint!("AND id = ?"), [key], endpoint)
    }

    /// Oldest first.
    pub fn endpoints(&self) -> Result<Vec<Endpoint>> {
        self.all(select_endpoint!("ORDER BY id"), [], endpoint)
    }

    pub(super) fn endpoint_keys(&self) -> Result<Vec<EndpointKey>> {
        self.all("SELECT id FROM endpoint WHERE state = 'live'", [], |row| row.get(0))
    }

    pub fn counts(&self, endpoint: EndpointKey) -> Result<Counts> {
        let tallies: Vec<(String, i64)> =
            self.all("SELECT name, count FROM tally WHERE endpoint_id = ?", [endpoint], |row| {
                row.try_into()
            })?;
        let count =
            |wanted: &str| tallies.iter().find(|(name, _)| name == wanted).map_or(0, |(_, count)| *count);
        Ok(Counts {
            captured: count("captured"),
            pending: count("pending"),
            duplicate: count("duplicate"),
            delivered: count("delivered"),
            failed: count("failed"),
            dead: count("dead"),
            unresolved: count(UNRESOLVED),
            refused: count(REFUSED),
            dropped: count(DROPPED),
        })
    }
}

impl Txn<'_> {
    /// `None` if the id is taken.
    pub fn create_endpoint(
        &mut self,
        id: EndpointId,
        settings: &EndpointSettings,
    ) -> Result<Option<Endpoint>> {
        let created = self.one(
            "INSERT INTO endpoint (public_id, created_at, settings) VALUES (?, ?, ?) ON CONFLICT DO NOTHING
             RETURNING id, public_id, revision, created_at, settings",
            (id, self.now, Json(settings)),
            endpoint,
        )?;
        if let Some(endpoint) = &created {
            self.ledger.notices.insert(Notice::Endpoint(endpoint.key));
        }
        Ok(created)
    }

    pub fn update_endpoint(&mut self, key: EndpointKey, settings: &EndpointSettings) -> Result<()> {
        self.run("UPDATE endpoint SET settings = ? WHERE id = ?", (Json(settings), key))?;
        self.settings_changed(key)
    }

    /// Hides the endpoint and all it holds at once; [`Self::purge_deleted`] removes the rows.
    pub fn delete_endpoint(&mut self, key: EndpointKey) -> Result<()> {
        self.run("UPDATE endpoint SET state = 'deleted', settings = '{}' WHERE id = ?", [key])?;
        self.run("DELETE FROM destination WHERE endpoint_id = ?", [key])?;
        self.settings_changed(key)
    }

    /// Makes whoever has cached its route read it again.
    pub(super) fn settings_changed(&mut self, key: EndpointKey) -> Result<()> {
        self.ledger.routes.remove(&key);
        self.ledger.notices.insert(Notice::Endpoint(key));
        self.run("UPDATE endpoint SET revision = revision + 1 WHERE id = ?", [key]).map(drop)
    }
}
