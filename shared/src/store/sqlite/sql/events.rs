//! Event ids.
//!
//! One index serves both deduplication and the `eventId` filter, since each costs ingest a page at a
//! random place. Its last column, `holds_event`, tells an event's owners from the rest and from those of
//! the same id at another URL.

use rusqlite::Row;

use super::columns::{pack_ids, unpack_ids};
use super::{Sql, first_column};
use crate::model::{DeliveryId, DestinationId, EndpointKey, Status, Time};
use crate::rules::admit::{EventHash, EventHistory, EventOwner};
use crate::rules::rows::DeliveryRow;
use crate::store::Result;
use crate::store::backend::{DeliveryRows, EventKey, EventRows, RememberedEvent};

const REPLAY: i64 = -1;
/// A duplicate, a delivery with no event id, or a replay from format 1.
const OTHER: i64 = 0;
/// Its sub-path and query are known only from its request.
const FORMAT_1_OWNER: i64 = 1;

fn owner_column(hash: EventHash) -> i64 {
    ((u128::from_be_bytes(hash.0) >> 65) as i64).max(FORMAT_1_OWNER + 1)
}

/// `owned` is the event that the delivery owns, if any.
pub(super) fn event_column(row: &DeliveryRow, owned: Option<EventHash>) -> i64 {
    let is_replay = row.replay_of.is_some() && row.event.id.is_some();
    owned.map_or(if is_replay { REPLAY } else { OTHER }, owner_column)
}

pub(super) fn owns_event(column: i64) -> bool {
    column >= FORMAT_1_OWNER
}

fn remembered(row: &Row<'_>) -> rusqlite::Result<EventHistory> {
    let owner = match row.get(0)? {
        Some(id) => Some(EventOwner {
            id,
            first_received_at: row.get(1)?,
            received_at: row.get(2)?,
            is_missed: row.get(3)?,
        }),
        None => None,
    };
    Ok(EventHistory { owner, served: unpack_ids(row.get_ref(4)?.as_blob()?).map(DestinationId).collect() })
}

impl EventRows for Sql<'_> {
    fn event_owners(&self, events: &[EventKey<'_>]) -> Result<Vec<Option<DeliveryId>>> {
        // Nearly every id is new, and one look shows that.
        let any_owner = "SELECT 1 FROM delivery WHERE endpoint_id = ? AND event_id = ? AND holds_event > 0";
        self.each(any_owner, events, |select, event| {
            if select.value::<bool>((event.endpoint, event.id))?.is_none() {
                return Ok(None);
            }
            match self.with_event_column(event, owner_column(event.hash), 1)?.pop() {
                None => Ok(self
                    .at_same_url(event, &self.with_event_column(event, FORMAT_1_OWNER, usize::MAX)?)?
                    .into_iter()
                    .max()),
                newest => Ok(newest),
            }
        })
    }

    fn event_deliveries(&self, events: &[EventKey<'_>]) -> Result<Vec<Vec<DeliveryId>>> {
        let deliveries = |event: &EventKey<'_>| {
            let mut unhashed = self.with_event_column(event, FORMAT_1_OWNER, usize::MAX)?;
            if !unhashed.is_empty() {
                let sql = "SELECT id FROM delivery INDEXED BY delivery_by_event
                           WHERE endpoint_id = ? AND event_id = ? AND holds_event = 0 AND replay_of IS NOT NULL";
                unhashed.extend(self.all(sql, (event.endpoint, event.id), first_column::<DeliveryId>)?);
            }
            unhashed.extend(self.with_event_column(event, REPLAY, usize::MAX)?);
            let owners = self.with_event_column(event, owner_column(event.hash), usize::MAX)?;
            Ok([owners, self.at_same_url(event, &unhashed)?].concat())
        };
        events.iter().map(deliveries).collect()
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
                    let is_missed = Status::is_missed(status);
                    history.add_owner(EventOwner {
                        id,
                        first_received_at: received_at,
                        received_at,
                        is_missed,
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
                    owner.map(|owner| owner.is_missed),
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
    /// The newest `limit` deliveries with the event's id and this value in `holds_event`.
    fn with_event_column(&self, event: &EventKey<'_>, column: i64, limit: usize) -> Result<Vec<DeliveryId>> {
        let sql = "SELECT id FROM delivery WHERE endpoint_id = ? AND event_id = ? AND holds_event = ? ORDER BY id DESC";
        self.prepare(sql)?.first(limit, (event.endpoint, event.id, column), first_column)
    }

    /// Those of these deliveries whose request has the event's sub-path and query.
    fn at_same_url(&self, event: &EventKey<'_>, ids: &[DeliveryId]) -> Result<Vec<DeliveryId>> {
        let rows = self.deliveries(ids)?;
        let heads = self.request_heads(&rows.iter().map(|row| row.payload).collect::<Vec<_>>())?;
        let same = rows.iter().zip(heads).filter(|(_, head)| {
            head.as_ref().is_some_and(|head| EventHash::new(event.id, &head.target) == event.hash)
        });
        Ok(same.map(|(row, _)| row.id).collect())
    }
}
