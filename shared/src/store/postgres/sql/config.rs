//! Endpoints and destinations.

use std::collections::HashMap;

use super::Sql;
use super::values::{Columns, column, first_column, limit};
use crate::model::{DestinationId, DestinationKind, EndpointId, EndpointKey, Progress, Time};
use crate::store::Result;
use crate::store::backend::{ConfigRows, EndpointSet, NewDestination, StoredDestination, StoredEndpoint};

macro_rules! select_endpoint {
    ($rest:literal) => {
        concat!("SELECT id, public_id, revision, created_at, settings FROM endpoint WHERE ", $rest)
    };
}

fn endpoint(row: &mut Columns<'_>) -> Result<StoredEndpoint> {
    let (key, id, revision, created_at) = (row.get()?, row.get()?, row.get()?, row.get()?);
    Ok(StoredEndpoint { key, id, revision, created_at, settings: row.get::<&str>()?.into() })
}

fn destination(row: &mut Columns<'_>) -> Result<StoredDestination> {
    Ok(StoredDestination {
        id: row.get()?,
        endpoint: row.get()?,
        name: row.optional_text()?,
        kind: if row.get()? { DestinationKind::Pull } else { DestinationKind::Push },
        is_deleted: row.get()?,
        pending: row.get()?,
        progress: Progress {
            faults: row.number()?,
            next_probe_at: row.get()?,
            last_start: row.get()?,
            last_claim_at: row.get()?,
            recent: row.get()?,
            scheduled_at: row.get()?,
            last_seen_at: row.get()?,
            online_until: row.get()?,
        },
        last_error: row.optional_text()?,
        settings: row.get::<&str>()?.into(),
    })
}

impl ConfigRows for Sql<'_> {
    fn endpoints(&self, set: EndpointSet<'_>) -> Result<Vec<StoredEndpoint>> {
        // `state || ''` keeps the planner from reading the whole index of live endpoints.
        match set {
            EndpointSet::Id(id) => {
                self.all(select_endpoint!("state = 'live' AND public_id = $1"), &[&id], endpoint)
            }
            EndpointSet::Keys([]) => Ok(Vec::new()),
            EndpointSet::Keys(keys) => {
                self.all(select_endpoint!("state || '' = 'live' AND id = ANY($1)"), &[&keys], endpoint)
            }
            EndpointSet::Page { after, limit: count } => self.all(
                select_endpoint!("state || '' = 'live' AND id > $1 ORDER BY id LIMIT $2"),
                &[&after.unwrap_or(EndpointKey(0)), &limit(count)],
                endpoint,
            ),
        }
    }

    fn endpoint_key(&self, id: EndpointId) -> Result<Option<EndpointKey>> {
        self.value("SELECT id FROM endpoint WHERE state = 'live' AND public_id = $1", &[&id])
    }

    fn former_endpoint_key(&self, id: EndpointId) -> Result<Option<EndpointKey>> {
        self.value("SELECT max(id) FROM endpoint WHERE public_id = $1", &[&id])
    }

    fn endpoint_ids(&self, keys: &[EndpointKey]) -> Result<Vec<(EndpointKey, EndpointId)>> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        let sql = "SELECT id, public_id FROM endpoint WHERE state || '' = 'live' AND id = ANY($1)";
        self.all(sql, &[&keys], |row| Ok((row.get()?, row.get()?)))
    }

    fn destinations(&self, ids: &[DestinationId]) -> Result<Vec<StoredDestination>> {
        self.write_destinations()?;
        let sql =
            "SELECT place, found.* FROM unnest($1::bigint[]) WITH ORDINALITY wanted (id, place), LATERAL (
                       SELECT id, endpoint_id, name, pull, deleted, pending,
                              faults, next_probe_at, last_start, last_claim_at, recent, scheduled_at,
                              last_seen_at, online_until, last_error, settings
                       FROM destination WHERE id = wanted.id OFFSET 0) found";
        Ok(self.each(ids.len(), sql, &[&ids], destination)?.into_iter().flatten().collect())
    }

    fn destination_ids(&self, endpoints: &[EndpointKey]) -> Result<Vec<Vec<DestinationId>>> {
        let sql = "SELECT place, found.id FROM unnest($1::bigint[]) WITH ORDINALITY wanted (id, place), LATERAL (
                       SELECT id FROM destination
                           WHERE endpoint_id = wanted.id AND NOT deleted AND name IS NOT NULL OFFSET 0) found";
        let mut all: Vec<Vec<DestinationId>> =
            self.each(endpoints.len(), sql, &[&endpoints], first_column)?;
        all.iter_mut().for_each(|ids| ids.sort());
        Ok(all)
    }

    fn all_destination_ids(&self) -> Result<Vec<DestinationId>> {
        self.all("SELECT id FROM destination ORDER BY id", &[], first_column)
    }

    fn find_one_off(&self, endpoint: EndpointKey, settings: &str) -> Result<Option<DestinationId>> {
        self.value(
            "SELECT id FROM destination WHERE endpoint_id + 0 = $1 AND name IS NULL AND settings = $2",
            &[&endpoint, &settings],
        )
    }

    fn configuration_revision(&self) -> Result<i64> {
        Ok(self.value("SELECT value FROM counter WHERE name = 'configuration'", &[])?.unwrap_or(0))
    }

    fn insert_endpoints(&self, new: &[(EndpointId, String)], now: Time) -> Result<Vec<Option<EndpointKey>>> {
        if new.is_empty() {
            return Ok(Vec::new());
        }
        let sql = "INSERT INTO endpoint (public_id, settings, created_at)
                   SELECT *, $3 FROM unnest($1::text[], $2::text[])
                   ON CONFLICT DO NOTHING RETURNING public_id, id";
        let (ids, settings) = (column(new, |(id, _)| id), column(new, |(_, settings)| settings));
        let inserted = self.returning(sql, &[&ids, &settings, &now], |row| Ok((row.get()?, row.get()?)))?;
        let mut keys: HashMap<EndpointId, EndpointKey> = inserted.into_iter().collect();
        Ok(ids.into_iter().map(|id| keys.remove(id)).collect())
    }

    fn update_endpoint(&self, key: EndpointKey, settings: &str) -> Result<()> {
        self.execute(
            "UPDATE endpoint SET settings = $1 WHERE id = $2 AND state || '' = 'live'",
            &[&settings, &key],
        )
    }

    fn raise_revision(&self, key: EndpointKey) -> Result<()> {
        self.execute(
            "WITH raised AS (UPDATE endpoint SET revision = revision + 1 WHERE id = $1)
             UPDATE counter SET value = value + 1 WHERE name = 'configuration'",
            &[&key],
        )
    }

    fn mark_endpoint_deleted(&self, key: EndpointKey) -> Result<()> {
        let sql = "SELECT id FROM destination WHERE endpoint_id = $1";
        self.take_destination_locks(&self.all(sql, &[&key], first_column)?)?;
        self.execute("UPDATE endpoint SET state = 'deleted', settings = '{}' WHERE id = $1", &[&key])?;
        self.execute("DELETE FROM destination WHERE endpoint_id = $1", &[&key])
    }

    fn deleted_endpoint(&self) -> Result<Option<EndpointKey>> {
        self.value("SELECT id FROM endpoint WHERE state = 'deleted' LIMIT 1", &[])
    }

    fn mark_endpoint_purged(&self, key: EndpointKey) -> Result<()> {
        self.write_counts()?;
        self.execute("DELETE FROM tally WHERE endpoint_id = $1", &[&key])?;
        self.execute("DELETE FROM stat WHERE endpoint_id = $1", &[&key])?;
        self.execute("UPDATE endpoint SET state = 'purged' WHERE id = $1", &[&key])
    }

    fn insert_destinations(&self, new: &[NewDestination<'_>]) -> Result<Vec<DestinationId>> {
        if new.is_empty() {
            return Ok(Vec::new());
        }
        self.returning(
            "INSERT INTO destination (endpoint_id, name, pull, settings, open_at)
             SELECT *, CASE WHEN NOT pull THEN 0 END
             FROM unnest($1::bigint[], $2::bytea[], $3::boolean[], $4::text[]) new (endpoint, name, pull, settings)
                 RETURNING id",
            &[
                &column(new, |it| it.endpoint),
                &column(new, |it| it.name.map(str::as_bytes)),
                &column(new, |it| it.kind == DestinationKind::Pull),
                &column(new, |it| &it.settings),
            ],
            first_column,
        )
    }

    fn update_destination(
        &self,
        id: DestinationId,
        name: Option<&str>,
        kind: DestinationKind,
        settings: &str,
    ) -> Result<()> {
        let sql = "UPDATE destination SET name = $1, pull = $2, settings = $3 WHERE id = $4";
        self.execute(sql, &[&name.map(str::as_bytes), &(kind == DestinationKind::Pull), &settings, &id])
    }

    fn mark_destination_deleted(&self, id: DestinationId, settings: &str) -> Result<()> {
        self.execute("UPDATE destination SET deleted = true, settings = $1 WHERE id = $2", &[&settings, &id])
    }
}
