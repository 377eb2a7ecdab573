//! Destinations' rows.

use rusqlite::Row;

use super::columns::Json;
use super::forwards::ForwardKey;
use super::queue::Queued;
use super::remove::BATCH_ROWS;
use super::{Reader, Result, StoreError, Txn};
use crate::model::{
    Destination, DestinationId, DestinationSettings, DestinationUrl, EndpointKey, Progress, Status,
};

pub(super) const DELETED: &str =
    "The destination was deleted before it accepted this delivery. Replay the delivery to send it elsewhere.";

macro_rules! select_destination {
    ($rest:literal) => {
        concat!(
            "SELECT id, endpoint_id, name, deleted, pending, settings,
                    faults, next_probe_at, last_start, last_claim_at, recent
             FROM destination ",
            $rest
        )
    };
}

fn destination(row: &Row<'_>) -> rusqlite::Result<Destination> {
    let (
        id,
        endpoint,
        name,
        deleted,
        pending,
        Json(settings),
        faults,
        next_probe_at,
        last_start,
        last_claim_at,
        recent,
    ) = row.try_into()?;
    let progress = Progress { faults, next_probe_at, last_start, last_claim_at, recent };
    Ok(Destination { id, endpoint, name, deleted, pending, progress, settings })
}

impl Reader<'_> {
    /// The endpoint's named destinations, oldest first.
    pub fn destinations(&self, endpoint: EndpointKey) -> Result<Vec<Destination>> {
        let sql = select_destination!("WHERE endpoint_id = ? AND deleted = 0 AND name IS NOT NULL");
        let mut destinations = self.all(sql, [endpoint], destination)?;
        destinations.sort_by_key(|destination| destination.id);
        Ok(destinations)
    }

    pub fn destination(&self, id: DestinationId) -> Result<Option<Destination>> {
        Ok(self.any_destination(id)?.filter(|found| !found.deleted && found.name.is_some()))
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
        self.settings_changed(endpoint)?;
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
        let sql = "INSERT INTO destination (endpoint_id, name, pull, settings) VALUES (?, ?, ?, ?)";
        self.run(sql, (endpoint, name, settings.url.is_none(), Json(settings)))?;
        Ok(DestinationId(self.connection.last_insert_rowid()))
    }

    /// Saves its name and settings, which hold for the forwards that wait too.
    pub fn update_destination(&mut self, destination: &Destination) -> Result<()> {
        if let Some(kept) = self.working_destination(destination.id)? {
            if kept.settings.url != destination.settings.url || !destination.settings.shorthand.hold_when_down
            {
                kept.progress.faults = 0;
            }
            kept.settings = destination.settings.clone();
        }
        self.run(
            "UPDATE destination SET name = ?, settings = ? WHERE id = ?",
            (&destination.name, Json(&destination.settings), destination.id),
        )?;
        self.settings_changed(destination.endpoint)
    }

    /// Ends its down state.
    pub fn reopen(&mut self, id: DestinationId) -> Result<()> {
        if let Some(destination) = self.working_destination(id)? {
            destination.progress.faults = 0;
        }
        Ok(())
    }

    /// Fails the first of its waiting forwards; [`Self::fail_abandoned`] takes the rest.
    pub fn delete_destination(&mut self, destination: &Destination) -> Result<()> {
        // The history needs its URL, and none of its secrets.
        let rest = DestinationSettings {
            url: DestinationUrl::parse(&destination.shown_url()).ok(),
            ..Default::default()
        };
        self.run(
            "UPDATE destination SET deleted = 1, settings = ? WHERE id = ?",
            (Json(rest), destination.id),
        )?;
        self.settings_changed(destination.endpoint)?;
        if let Some(kept) = self.working_destination(destination.id)? {
            kept.deleted = true;
        }
        self.fail_waiting(destination).map(drop)
    }

    /// Fails a batch of the forwards whose destination was deleted. False if there was none.
    pub(super) fn fail_abandoned(&mut self) -> Result<bool> {
        for destination in self.all(select_destination!("WHERE deleted AND pending > 0"), [], destination)? {
            if self.fail_waiting(&destination)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// One that is in an attempt is left to its forwarder until the lease ends: it may yet be accepted.
    fn fail_waiting(&mut self, destination: &Destination) -> Result<bool> {
        let waiting = self.waiting(destination.id, BATCH_ROWS, self.now)?;
        self.give_up(destination, &waiting, Status::Failed, DELETED)?;
        Ok(!waiting.is_empty())
    }

    /// Ends forwards that no attempt will settle, with `error` as a last line in their history.
    pub(super) fn give_up(
        &mut self,
        destination: &Destination,
        forwards: &[Queued],
        status: Status,
        error: &str,
    ) -> Result<()> {
        let url = destination.shown_url();
        for queued in forwards {
            let forward = ForwardKey { delivery: queued.delivery, destination: destination.id };
            if queued.is_leased {
                self.mark_lost(forward, queued.attempts)?;
            }
            self.open_attempt(forward, queued.attempts + 1, &url, Some(error))?;
            self.finish_forward(forward, status)?;
        }
        Ok(())
    }
}
