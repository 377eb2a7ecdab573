//! Destinations' rows.

use rusqlite::Row;

use super::columns::Json;
use super::forwards::ForwardKey;
use super::{Reader, Result, StoreError, Txn};
use crate::model::{Destination, DestinationId, DestinationSettings, EndpointKey, Status};

pub(super) const DELETED: &str =
    "The destination was deleted before it accepted this delivery. Replay the delivery to send it elsewhere.";
const ABANDON_BATCH: usize = 200;

macro_rules! select_destination {
    ($rest:literal) => {
        concat!("SELECT id, endpoint_id, name, deleted, pending, settings FROM destination ", $rest)
    };
}

fn destination(row: &Row<'_>) -> rusqlite::Result<Destination> {
    let (id, endpoint, name, deleted, pending, Json(settings)) = row.try_into()?;
    Ok(Destination { id, endpoint, name, deleted, pending, settings })
}

impl Reader<'_> {
    /// The endpoint's named destinations, oldest first.
    pub fn destinations(&self, endpoint: EndpointKey) -> Result<Vec<Destination>> {
        let sql = select_destination!("WHERE endpoint_id = ? AND deleted = 0 AND name IS NOT NULL");
        let mut destinations = self.all(sql, [endpoint], destination)?;
        destinations.sort_by_key(|destination| destination.id);
        Ok(destinations)
    }

    /// Also finds one that is deleted or one-off.
    pub(super) fn any_destination(&self, id: DestinationId) -> Result<Option<Destination>> {
        self.one(select_destination!("WHERE id = ?"), [id], destination)
    }
}

impl Txn<'_> {
    pub fn create_destination(
        &mut self,
        endpoint: EndpointKey,
        name: &str,
        settings: &DestinationSettings,
    ) -> Result<DestinationId> {
        self.settings_changed(endpoint);
        self.insert_destination(endpoint, Some(name), settings)
    }

    /// Replays to one URL share a row, so that together they count as one destination for slots.
    pub(super) fn one_off_destination(
        &mut self,
        endpoint: EndpointKey,
        settings: &DestinationSettings,
    ) -> Result<Destination> {
        let known = self.value(
            "SELECT id FROM destination WHERE endpoint_id = ? AND deleted = 0 AND name IS NULL AND settings = ?",
            (endpoint, Json(settings)),
        )?;
        let id = known.map_or_else(|| self.insert_destination(endpoint, None, settings), Ok)?;
        self.any_destination(id)?.ok_or_else(|| StoreError::Other("a new destination vanished".into()))
    }

    fn insert_destination(
        &self,
        endpoint: EndpointKey,
        name: Option<&str>,
        settings: &DestinationSettings,
    ) -> Result<DestinationId> {
        let sql = "INSERT INTO destination (endpoint_id, name, settings) VALUES (?, ?, ?)";
        self.run(sql, (endpoint, name, Json(settings)))?;
        Ok(DestinationId(self.connection.last_insert_rowid()))
    }

    /// Saves its name and settings, which hold for the forwards that wait too.
    pub fn update_destination(&mut self, destination: &Destination) -> Result<()> {
        self.run(
            "UPDATE destination SET name = ?, settings = ? WHERE id = ?",
            (&destination.name, Json(&destination.settings), destination.id),
        )?;
        self.settings_changed(destination.endpoint);
        self.ledger.touch(destination.id, 0);
        Ok(())
    }

    /// Fails the first of its waiting forwards; [`Self::fail_abandoned`] takes the rest.
    pub fn delete_destination(&mut self, destination: &Destination) -> Result<()> {
        self.run("UPDATE destination SET deleted = 1, due_at = NULL WHERE id = ?", [destination.id])?;
        self.settings_changed(destination.endpoint);
        self.fail_waiting(destination).map(drop)
    }

    /// Fails a batch of the forwards whose destination was deleted. False if there was none.
    pub fn fail_abandoned(&mut self) -> Result<bool> {
        for destination in self.all(select_destination!("WHERE deleted AND pending > 0"), [], destination)? {
            if self.fail_waiting(&destination)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// One that is in an attempt is left to its forwarder until the lease ends: it may yet be accepted.
    fn fail_waiting(&mut self, destination: &Destination) -> Result<bool> {
        let waiting = self.first(
            ABANDON_BATCH,
            "SELECT delivery_id, attempts, leased FROM forward
             WHERE destination_id = ? AND next_attempt_at IS NOT NULL AND (leased = 0 OR next_attempt_at <= ?)",
            (destination.id, self.now),
            |row| <(_, u32, bool)>::try_from(row),
        )?;
        let url = destination.settings.url.to_string();
        for &(delivery, attempts, leased) in &waiting {
            let forward = ForwardKey { delivery, destination: destination.id };
            if leased {
                self.mark_lost(forward, attempts)?;
            }
            self.open_attempt(forward, attempts + 1, &url, Some(DELETED))?;
            self.finish_forward(forward, Status::Failed)?;
        }
        Ok(!waiting.is_empty())
    }
}
