//! Endpoints and destinations. Their settings are one JSON text, so a new option needs no migration.

use std::collections::HashMap;

use hookshelf_base::Time;
use hookshelf_core::model::{Activity, DestinationId, DestinationKind, EndpointId, EndpointKey};

use crate::backend::Rows;
use crate::sql::{Change, Dialects, Row, Table, by_id, values};
use crate::{Result, StoreError};

/// Live endpoints only.
#[derive(Clone, Copy)]
pub(crate) enum EndpointSet<'a> {
    Id(EndpointId),
    Keys(&'a [EndpointKey]),
    /// Oldest first.
    Page {
        after: Option<EndpointKey>,
        limit: usize,
    },
}

impl EndpointSet<'_> {
    pub(crate) const ALL: Self = Self::Page { after: None, limit: usize::MAX };
}

pub(crate) struct StoredEndpoint {
    pub key: EndpointKey,
    pub id: EndpointId,
    pub revision: i64,
    pub created_at: Time,
    pub settings: Vec<u8>,
}

pub(crate) struct StoredDestination {
    pub id: DestinationId,
    pub endpoint: EndpointKey,
    pub name: Option<String>,
    pub kind: DestinationKind,
    pub is_deleted: bool,
    pub pending: i64,
    pub activity: Activity,
    pub last_error: Option<String>,
    pub settings: Vec<u8>,
}

pub(crate) struct NewDestination<'a> {
    pub endpoint: EndpointKey,
    /// `None` for the URL of a one-off replay.
    pub name: Option<&'a str>,
    pub kind: DestinationKind,
    pub settings: String,
}

/// `state || ''` keeps PostgreSQL's planner from reading the whole index of live endpoints.
macro_rules! select_endpoint {
    ($condition:literal) => {
        concat!("SELECT id, public_id, revision, created_at, settings FROM endpoint WHERE ", $condition)
    };
}

fn endpoint(row: &Row<'_>) -> Result<StoredEndpoint> {
    Ok(StoredEndpoint {
        key: row.get("id")?,
        id: row.get("public_id")?,
        revision: row.get("revision")?,
        created_at: row.get("created_at")?,
        settings: row.get("settings")?,
    })
}

fn destination(row: &Row<'_>) -> Result<StoredDestination> {
    Ok(StoredDestination {
        id: row.get("id")?,
        endpoint: row.get("endpoint_id")?,
        name: row.get("name")?,
        kind: if row.get("pull")? { DestinationKind::Pull } else { DestinationKind::Push },
        is_deleted: row.get("deleted")?,
        pending: row.get("pending")?,
        activity: Activity {
            faults: row.get("faults")?,
            next_probe_at: row.get("next_probe_at")?,
            last_start: row.get("last_start")?,
            last_claim_at: row.get("last_claim_at")?,
            recent: row.get("recent")?,
            scheduled_at: row.get("scheduled_at")?,
            last_seen_at: row.get("last_seen_at")?,
            online_until: row.get("online_until")?,
            lining: row.get("lining")?,
        },
        last_error: row.get("last_error")?,
        settings: row.get("settings")?,
    })
}

impl dyn Rows + '_ {
    pub(crate) fn endpoints(&self, set: EndpointSet<'_>) -> Result<Vec<StoredEndpoint>> {
        match set {
            EndpointSet::Id(id) => {
                let sql = select_endpoint!("state = 'live' AND public_id = :id");
                self.all(Table::Endpoint, sql, values![id], endpoint)
            }
            EndpointSet::Keys(keys) => {
                let sql = select_endpoint!("state || '' = 'live' AND id = :id");
                self.found(Table::Endpoint, sql, by_id(keys), endpoint)
            }
            EndpointSet::Page { after, limit } => {
                let sql = select_endpoint!("state || '' = 'live' AND id > :after ORDER BY id LIMIT :limit");
                self.all(
                    Table::Endpoint,
                    sql,
                    values![after: after.unwrap_or(EndpointKey(0)), limit],
                    endpoint,
                )
            }
        }
    }

    pub(crate) fn endpoint_key(&self, id: EndpointId) -> Result<Option<EndpointKey>> {
        self.value(
            Table::Endpoint,
            "SELECT id FROM endpoint WHERE state = 'live' AND public_id = :id",
            values![id],
        )
    }

    /// The newest endpoint that had this id, even if it is deleted.
    pub(crate) fn former_endpoint_key(&self, id: EndpointId) -> Result<Option<EndpointKey>> {
        match self.endpoint_key(id)? {
            None => {
                self.value(Table::Endpoint, "SELECT max(id) FROM endpoint WHERE public_id = :id", values![id])
            }
            live => Ok(live),
        }
    }

    /// Maps keys to public ids, leaving out deleted endpoints.
    pub(crate) fn endpoint_ids(&self, keys: &[EndpointKey]) -> Result<Vec<(EndpointKey, EndpointId)>> {
        let sql = "SELECT id, public_id FROM endpoint WHERE state || '' = 'live' AND id = :id";
        self.found(Table::Endpoint, sql, by_id(keys), |row| Ok((row.get("id")?, row.get("public_id")?)))
    }

    /// Deleted and one-off ones too, in the order asked for.
    pub(crate) fn destinations(&self, ids: &[DestinationId]) -> Result<Vec<StoredDestination>> {
        let sql = "SELECT id, endpoint_id, name, pull, deleted, pending, faults, next_probe_at, last_start, last_claim_at,
                          recent, scheduled_at, last_seen_at, online_until, lining, last_error, settings
                   FROM destination WHERE id = :id";
        self.found(Table::Destination, sql, by_id(ids), destination)
    }

    /// For each endpoint, its named destinations that are not deleted, oldest first.
    pub(crate) fn destination_ids(&self, endpoints: &[EndpointKey]) -> Result<Vec<Vec<DestinationId>>> {
        let sql =
            "SELECT id FROM destination WHERE endpoint_id = :id AND deleted = false AND name IS NOT NULL";
        let mut all: Vec<Vec<DestinationId>> =
            self.each(Table::Destination, sql, by_id(endpoints), Row::only)?;
        all.iter_mut().for_each(|ids| ids.sort());
        Ok(all)
    }

    /// Deleted and one-off ones too, by id.
    pub(crate) fn all_destination_ids(&self) -> Result<Vec<DestinationId>> {
        self.column(Table::Destination, "SELECT id FROM destination ORDER BY id", [])
    }

    pub(crate) fn find_one_off(
        &self,
        endpoint: EndpointKey,
        settings: &str,
    ) -> Result<Option<DestinationId>> {
        let sql = Dialects {
            sqlite: "SELECT id FROM destination INDEXED BY destination_one_off
                     WHERE endpoint_id = :endpoint AND name IS NULL AND settings = :settings",
            postgres: "SELECT id FROM destination WHERE endpoint_id + 0 = :endpoint AND name IS NULL AND settings = :settings",
        };
        self.value(Table::Destination, sql, values![endpoint, settings])
    }

    /// Goes up with each `raise_revision`, of any endpoint.
    pub(crate) fn configuration_revision(&self) -> Result<i64> {
        Ok(self
            .value(Table::Counter, "SELECT value FROM counter WHERE name = 'configuration'", [])?
            .unwrap_or(0))
    }

    /// Inserts endpoints from their ids and encoded settings. Returns each one's key, or `None` if a live endpoint
    /// already has that id. It needs the arrival lock.
    pub(crate) fn insert_endpoints(
        &self,
        new: &[(EndpointId, String)],
        now: Time,
    ) -> Result<Vec<Option<EndpointKey>>> {
        let rows = new
            .iter()
            .map(|(id, settings)| values![public_id: *id, created_at: now, revision: 0_i64, settings]);
        let inserted = self.insert_new(Table::Endpoint, "public_id, id", rows, |row| {
            Ok((row.get("public_id")?, row.get("id")?))
        })?;
        let mut keys: HashMap<EndpointId, EndpointKey> = inserted.into_iter().collect();
        Ok(new.iter().map(|(id, _)| keys.remove(id)).collect())
    }

    pub(crate) fn update_endpoint(&self, key: EndpointKey, settings: &str) -> Result<()> {
        let sql = "UPDATE endpoint SET settings = :settings WHERE id = :key AND state || '' = 'live'";
        self.execute(Table::Endpoint, sql, values![key, settings])
    }

    pub(crate) fn raise_revision(&self, key: EndpointKey) -> Result<()> {
        self.execute(
            Table::Endpoint,
            "UPDATE endpoint SET revision = revision + 1 WHERE id = :key",
            values![key],
        )?;
        let raise = Change::InsertOrUpdate("value = counter.value + 1");
        self.change(Table::Counter, raise, [values![name: "configuration", value: 1_i64]])
    }

    /// Hides it, and removes its settings and its destinations, whose locks it waits for.
    pub(crate) fn mark_endpoint_deleted(&self, key: EndpointKey) -> Result<()> {
        let sql = "SELECT id FROM destination WHERE endpoint_id = :key";
        self.lock_destinations(&self.column(Table::Destination, sql, values![key])?)?;
        self.change(Table::Endpoint, Change::Update, [values![id: key, state: "deleted", settings: "{}"]])?;
        self.execute(Table::Destination, "DELETE FROM destination WHERE endpoint_id = :key", values![key])
    }

    /// One that is deleted and not yet purged.
    pub(crate) fn deleted_endpoint(&self) -> Result<Option<EndpointKey>> {
        self.value(Table::Endpoint, "SELECT id FROM endpoint WHERE state = 'deleted' LIMIT 1", [])
    }

    /// Removes its counts and stats too.
    pub(crate) fn mark_endpoint_purged(&self, key: EndpointKey) -> Result<()> {
        self.execute(Table::Tally, "DELETE FROM tally WHERE endpoint_id = :key", values![key])?;
        self.execute(Table::Stat, "DELETE FROM stat WHERE endpoint_id = :key", values![key])?;
        self.change(Table::Endpoint, Change::Update, [values![id: key, state: "purged"]])
    }

    /// Their ids rise in this order. Their names must be free.
    pub(crate) fn insert_destinations(&self, new: &[NewDestination<'_>]) -> Result<Vec<DestinationId>> {
        let rows = new.iter().map(|it| {
            let pull = it.kind == DestinationKind::Pull;
            let open_at = (!pull).then_some(Time(0));
            values![endpoint_id: it.endpoint, name: it.name, pull, settings: &it.settings, open_at]
        });
        let ids = self.insert_new(Table::Destination, "id", rows, Row::only)?;
        if ids.len() == new.len() { Ok(ids) } else { Err(StoreError::Conflict) }
    }

    /// The caller must hold the destination's lock, here and for `mark_destination_deleted`.
    pub(crate) fn update_destination(
        &self,
        id: DestinationId,
        name: Option<&str>,
        kind: DestinationKind,
        settings: &str,
    ) -> Result<()> {
        let sql = "UPDATE destination SET name = :name, pull = :pull, settings = :settings WHERE id = :id";
        self.execute(
            Table::Destination,
            sql,
            values![id, name, pull: kind == DestinationKind::Pull, settings],
        )
    }

    pub(crate) fn mark_destination_deleted(&self, id: DestinationId, settings: &str) -> Result<()> {
        let sql = "UPDATE destination SET deleted = true, settings = :settings WHERE id = :id";
        self.execute(Table::Destination, sql, values![id, settings])
    }
}
