//! Endpoints and destinations.

use rusqlite::Row;

use super::{Sql, bytes_at, first_column};
use crate::model::{DestinationId, DestinationKind, EndpointId, EndpointKey, Progress, Time};
use crate::store::Result;
use crate::store::backend::{ConfigRows, EndpointSet, NewDestination, StoredDestination, StoredEndpoint};

macro_rules! select_endpoint {
    ($rest:literal) => {
        concat!(
            "SELECT id, public_id, revision, created_at, settings FROM endpoint WHERE state = 'live' AND ",
            $rest
        )
    };
}

fn endpoint(row: &Row<'_>) -> rusqlite::Result<StoredEndpoint> {
    let (key, id, revision, created_at) = row.try_into()?;
    Ok(StoredEndpoint { key, id, revision, created_at, settings: bytes_at(row, 4)? })
}

fn destination(row: &Row<'_>) -> rusqlite::Result<StoredDestination> {
    let (id, endpoint, name, is_pull, is_deleted, pending) = row.try_into()?;
    let progress = Progress {
        faults: row.get(6)?,
        next_probe_at: row.get(7)?,
        last_start: row.get(8)?,
        last_claim_at: row.get(9)?,
        recent: row.get(10)?,
        scheduled_at: row.get(11)?,
        last_seen_at: row.get(13)?,
        online_until: row.get(14)?,
    };
    let kind = if is_pull { DestinationKind::Pull } else { DestinationKind::Push };
    Ok(StoredDestination {
        id,
        endpoint,
        name,
        kind,
        is_deleted,
        pending,
        progress,
        last_error: row.get(15)?,
        settings: bytes_at(row, 12)?,
    })
}

impl ConfigRows for Sql<'_> {
    fn endpoints(&self, set: EndpointSet<'_>) -> Result<Vec<StoredEndpoint>> {
        match set {
            EndpointSet::Id(id) => self.all(select_endpoint!("public_id = ?"), [id], endpoint),
            EndpointSet::Keys(keys) => {
                let found =
                    self.each(select_endpoint!("id = ?"), keys, |select, key| select.one([key], endpoint))?;
                Ok(found.into_iter().flatten().collect())
            }
            EndpointSet::Page { after, limit } => {
                let after = after.unwrap_or(EndpointKey(0));
                self.prepare(select_endpoint!("id > ? ORDER BY id"))?.first(limit, [after], endpoint)
            }
        }
    }

    fn endpoint_key(&self, id: EndpointId) -> Result<Option<EndpointKey>> {
        self.value("SELECT id FROM endpoint WHERE state = 'live' AND public_id = ?", [id])
    }

    fn former_endpoint_key(&self, id: EndpointId) -> Result<Option<EndpointKey>> {
        match self.endpoint_key(id)? {
            None => self.value("SELECT max(id) FROM endpoint WHERE public_id = ?", [id]),
            live => Ok(live),
        }
    }

    fn endpoint_ids(&self, keys: &[EndpointKey]) -> Result<Vec<(EndpointKey, EndpointId)>> {
        let sql = "SELECT id, public_id FROM endpoint WHERE state = 'live' AND id = ?";
        let found = self.each(sql, keys, |select, key| select.one([key], |row| row.try_into()))?;
        Ok(found.into_iter().flatten().collect())
    }

    fn destinations(&self, ids: &[DestinationId]) -> Result<Vec<StoredDestination>> {
        let sql = "SELECT id, endpoint_id, name, pull, deleted, pending,
                          faults, next_probe_at, last_start, last_claim_at, recent, scheduled_at, settings,
                          last_seen_at, online_until, last_error
                   FROM destination WHERE id = ?";
        Ok(self.each(sql, ids, |select, id| select.one([id], destination))?.into_iter().flatten().collect())
    }

    fn destination_ids(&self, endpoints: &[EndpointKey]) -> Result<Vec<Vec<DestinationId>>> {
        let sql = "SELECT id FROM destination WHERE endpoint_id = ? AND deleted = 0 AND name IS NOT NULL";
        self.each(sql, endpoints, |select, endpoint| {
            let mut ids: Vec<DestinationId> = select.first(usize::MAX, [endpoint], first_column)?;
            ids.sort();
            Ok(ids)
        })
    }

    fn all_destination_ids(&self) -> Result<Vec<DestinationId>> {
        self.all("SELECT id FROM destination ORDER BY id", [], first_column)
    }

    fn find_one_off(&self, endpoint: EndpointKey, settings: &str) -> Result<Option<DestinationId>> {
        self.value(
            "SELECT id FROM destination INDEXED BY destination_one_off
             WHERE endpoint_id = ? AND name IS NULL AND settings = ?",
            (endpoint, settings),
        )
    }

    fn configuration_revision(&self) -> Result<i64> {
        Ok(self.value("SELECT value FROM counter WHERE name = 'configuration'", [])?.unwrap_or(0))
    }

    fn insert_endpoints(&self, new: &[(EndpointId, String)], now: Time) -> Result<Vec<Option<EndpointKey>>> {
        let sql = "INSERT INTO endpoint (public_id, created_at, revision, settings) VALUES (?, ?, 0, ?)
                   ON CONFLICT DO NOTHING";
        self.each(sql, new, |insert, (id, settings)| {
            Ok((insert.run((id, now, settings))? > 0)
                .then(|| EndpointKey(self.connection.last_insert_rowid())))
        })
    }

    fn update_endpoint(&self, key: EndpointKey, settings: &str) -> Result<()> {
        self.run("UPDATE endpoint SET settings = ? WHERE id = ? AND state = 'live'", (settings, key))
            .map(drop)
    }

    fn raise_revision(&self, key: EndpointKey) -> Result<()> {
        self.run("UPDATE endpoint SET revision = revision + 1 WHERE id = ?", [key])?;
        self.run(
            "INSERT INTO counter VALUES ('configuration', 1) ON CONFLICT DO UPDATE SET value = value + 1",
            [],
        )
        .map(drop)
    }

    fn mark_endpoint_deleted(&self, key: EndpointKey) -> Result<()> {
        self.run("UPDATE endpoint SET state = 'deleted', settings = '{}' WHERE id = ?", [key])?;
        self.run("DELETE FROM destination WHERE endpoint_id = ?", [key]).map(drop)
    }

    fn deleted_endpoint(&self) -> Result<Option<EndpointKey>> {
        self.value("SELECT id FROM endpoint WHERE state = 'deleted'", [])
    }

    fn mark_endpoint_purged(&self, key: EndpointKey) -> Result<()> {
        self.run("DELETE FROM tally WHERE endpoint_id = ?", [key])?;
        self.run("DELETE FROM stat WHERE endpoint_id = ?", [key])?;
        self.run("UPDATE endpoint SET state = 'purged' WHERE id = ?", [key]).map(drop)
    }

    fn insert_destinations(&self, new: &[NewDestination<'_>]) -> Result<Vec<DestinationId>> {
        let sql =
            "INSERT INTO destination (endpoint_id, name, pull, settings, open_at) VALUES (?, ?, ?, ?, ?)";
        self.each(sql, new, |insert, NewDestination { endpoint, name, kind, settings }| {
            let is_pull = *kind == DestinationKind::Pull;
            insert.run((endpoint, name, is_pull, settings, (!is_pull).then_some(Time(0))))?;
            Ok(DestinationId(self.connection.last_insert_rowid()))
        })
    }

    fn update_destination(
        &self,
        id: DestinationId,
        name: Option<&str>,
        kind: DestinationKind,
        settings: &str,
    ) -> Result<()> {
        let sql = "UPDATE destination SET name = ?, pull = ?, settings = ? WHERE id = ?";
        self.run(sql, (name, kind == DestinationKind::Pull, settings, id)).map(drop)
    }

    fn mark_destination_deleted(&self, id: DestinationId, settings: &str) -> Result<()> {
        self.run("UPDATE destination SET deleted = 1, settings = ? WHERE id = ?", (settings, id)).map(drop)
    }
}
