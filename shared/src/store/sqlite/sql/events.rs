//! Event ids.

use rusqlite::Row;

use super::event_index::key_of;
use super::{Sql, first_column};
use crate::model::{DeliveryId, DestinationId, EndpointKey, Status, Time};
use crate::rules::admit::{EventHash, EventHistory, EventOwner};
use crate::rules::rows::DeliveryRow;
use crate::store::Result;
use crate::store::backend::{
    DeliveryRows, EventKey, EventRole, EventRows, RememberedEvent, pack_ids, unpack_ids,
};

/// An entry of the index can outlive its delivery, if that was damaged or another receiver deleted it.
const STALE_ENTRIES: usize = 16;

/// Format 1's deliveries have an index of their own. Their sub-path and query are known only from their requests.
macro_rules! of_format_1 {
    ($condition:literal) => {
        concat!(
            "SELECT id FROM delivery INDEXED BY delivery_by_event
             WHERE event_id IS NOT NULL AND holds_event BETWEEN 0 AND 1",
            $condition
        )
    };
}

fn remembered(row: &Row<'_>) -> rusqlite::Result<EventHistory> {
    let owner = match row.get(0)? {
        Some(id) => Some(EventOwner {
            id,
            first_received_at: row.get(1)?,
            received_at: row.get(2)?,
            is_open: row.get(3)?,
        }),
        None => None,
    };
    Ok(EventHistory {
        owner,
        served: unpack_ids(row.get_ref(4)?.as_blob()?).map(DestinationId).collect(),
        missed: Vec::new(),
    })
}

impl EventRows for Sql<'_> {
    fn event_owners(&self, events: &[EventKey<'_>]) -> Result<Vec<Option<DeliveryId>>> {
        Ok(self.owners(events, 1)?.into_iter().map(|owners| owners.into_iter().max()).collect())
    }

    fn event_deliveries(&self, events: &[EventKey<'_>]) -> Result<Vec<Vec<DeliveryId>>> {
        let with_replays = |(event, owners): (&EventKey<'_>, Vec<DeliveryId>)| {
            let sql = of_format_1!(
                " AND endpoint_id = ? AND event_id = ? AND holds_event = 0 AND replay_of IS NOT NULL"
            );
            let mut replays = self.all(sql, (event.endpoint, event.id), first_column)?;
            replays.extend(self.indexed(key_of(event.endpoint, event.id), EventRole::REPLAY, usize::MAX)?);
            Ok([owners, self.at_same_url(event, &replays)?].concat())
        };
        events.iter().zip(self.owners(events, usize::MAX)?).map(with_replays).collect()
    }

    fn remembered_events(&self, events: &[EventKey<'_>]) -> Result<Vec<EventHistory>> {
        let has_rows = |sql: &str| {
            Ok::<_, crate::store::StoreError>(!events.is_empty() && self.value::<bool>(sql, [])?.is_some())
        };
        let mut histories = vec![EventHistory::default(); events.len()];
        if has_rows("SELECT 1 FROM remembered_event")? {
            let sql = "SELECT owner_id, owner_first_received_at, owner_received_at, owner_is_missed, served
                       FROM remembered_event WHERE endpoint_id = ? AND hash = ?";
            histories = self.each(sql, events, |select, event| {
                Ok(select.one((event.endpoint, event.hash.0), remembered)?.unwrap_or_default())
            })?;
        }
        // Format 1 kept no sub-path or query, so what it remembers matches any.
        if has_rows("SELECT 1 FROM seen")? {
            let sql = "SELECT delivery_id, seen_at, status FROM seen WHERE endpoint_id = ? AND event_id = ?";
            self.each(sql, events.iter().zip(&mut histories), |select, (event, history)| {
                if let Some((id, received_at, status)) =
                    select.one((event.endpoint, event.id), |row| row.try_into())?
                {
                    let is_open = Status::is_missed(status);
                    history.add_owner(EventOwner {
                        id,
                        first_received_at: received_at,
                        received_at,
                        is_open,
                    });
                }
                Ok(())
            })?;
        }
        Ok(histories)
    }

    fn remembers_events_before(&self, time: Time) -> Result<bool> {
        let sql = "SELECT EXISTS (SELECT 1 FROM remembered_event WHERE received_at < ?1)
                       OR EXISTS (SELECT 1 FROM seen WHERE seen_at < ?1)";
        Ok(self.value(sql, [time])? == Some(true))
    }

    fn remember_events(&self, events: &[RememberedEvent]) -> Result<()> {
        let sql = "INSERT INTO remembered_event VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)
                   ON CONFLICT DO UPDATE SET received_at = max(received_at, ?3), owner_id = ?4,
                       owner_first_received_at = ?5, owner_received_at = ?6, owner_is_missed = ?7, served = ?8";
        let written =
            self.each(sql, events, |insert, RememberedEvent { endpoint, hash, history, received_at }| {
                let owner = history.owner;
                insert.run((
                    endpoint,
                    hash.0,
                    received_at,
                    owner.map(|owner| owner.id),
                    owner.map(|owner| owner.first_received_at),
                    owner.map(|owner| owner.received_at),
                    owner.map(|owner| owner.is_open),
                    pack_ids(history.served.iter().map(|id| id.0)),
                ))
            });
        written.map(drop)
    }

    fn forget_events_before(&self, time: Time, limit: usize) -> Result<usize> {
        let hashed = "DELETE FROM remembered_event WHERE (endpoint_id, hash) IN
                      (SELECT endpoint_id, hash FROM remembered_event WHERE received_at < ? LIMIT ?)";
        let format_1 = "DELETE FROM seen WHERE (endpoint_id, event_id) IN
                        (SELECT endpoint_id, event_id FROM seen WHERE seen_at < ? LIMIT ?)";
        Ok(self.run(hashed, (time, limit as i64))? + self.run(format_1, (time, limit as i64))?)
    }

    fn forget_events_of(&self, endpoint: EndpointKey, limit: usize) -> Result<usize> {
        let hashed = "DELETE FROM remembered_event WHERE endpoint_id = ?1
                      AND hash IN (SELECT hash FROM remembered_event WHERE endpoint_id = ?1 LIMIT ?2)";
        let format_1 = "DELETE FROM seen WHERE endpoint_id = ?1
                        AND event_id IN (SELECT event_id FROM seen WHERE endpoint_id = ?1 LIMIT ?2)";
        Ok(self.run(hashed, (endpoint, limit as i64))? + self.run(format_1, (endpoint, limit as i64))?)
    }
}

impl Sql<'_> {
    /// For each event its owners: at least the newest `count`.
    fn owners(&self, events: &[EventKey<'_>], count: usize) -> Result<Vec<Vec<DeliveryId>>> {
        if events.is_empty() {
            return Ok(Vec::new());
        }
        let has_format_1 = self.value::<i64>(of_format_1!(""), [])?.is_some();
        let keys: Vec<(i64, EventRole)> = events
            .iter()
            .map(|event| (key_of(event.endpoint, event.id), EventRole::owner(event.hash)))
            .collect();
        let mut all = self.recent_owners(keys.iter().map(|(key, role)| (*key, *role..=*role)))?;
        for ((event, (key, role)), owners) in events.iter().zip(keys).zip(&mut all) {
            owners.extend(self.indexed(key, role, count.saturating_add(STALE_ENTRIES))?);
            owners.sort_by(|one, other| other.cmp(one));
            owners.dedup();
            *owners = self.first_with_event_id(event, owners, count)?;
            if has_format_1 && owners.len() < count {
                let sql = of_format_1!(" AND endpoint_id = ? AND event_id = ? AND holds_event = 1");
                owners.extend(
                    self.at_same_url(event, &self.all(sql, (event.endpoint, event.id), first_column)?)?,
                );
            }
        }
        Ok(all)
    }

    /// The first `count` of these candidates whose row exists and really has this endpoint and event id.
    fn first_with_event_id(
        &self,
        event: &EventKey<'_>,
        leads: &[DeliveryId],
        count: usize,
    ) -> Result<Vec<DeliveryId>> {
        let mut found = Vec::new();
        for lead in leads {
            let rows = self.deliveries(&[*lead])?.into_iter();
            let is_of_event = |row: &DeliveryRow| {
                row.endpoint == event.endpoint && row.event.id.as_deref() == Some(event.id)
            };
            found.extend(rows.filter(is_of_event).map(|row| row.id));
            if found.len() == count {
                break;
            }
        }
        Ok(found)
    }

    /// Those of these deliveries whose request has the event's sub-path and query.
    fn at_same_url(&self, event: &EventKey<'_>, ids: &[DeliveryId]) -> Result<Vec<DeliveryId>> {
        let rows = self.deliveries(ids)?;
        let infos = self.request_infos(&rows.iter().map(|row| row.payload).collect::<Vec<_>>())?;
        let same = rows.iter().zip(infos).filter(|(_, info)| {
            info.as_ref().is_some_and(|info| EventHash::new(event.id, &info.target) == event.hash)
        });
        Ok(same.map(|(row, _)| row.id).collect())
    }
}
