//! Deliveries, their forwards and their requests.

use std::collections::BTreeMap;

use bytes::Bytes;
use rusqlite::blob::ZeroBlob;
use rusqlite::{MAIN_DB, Row, ToSql};

use super::damage::Part;
use super::{Sql, first_column};
use crate::model::{DeliveryId, DestinationId, ForwardKey, Time};
use crate::outbound::Trust;
use crate::rules::rows::{DeliveryRow, DestinationRole, ForwardRow};
use crate::signature::Event;
use crate::store::Result;
use crate::store::backend::{
    DeliveryChanges, DeliveryRows, EventRole, NewDelivery, Relation, RequestInfo, StoredRequest, VisitBody,
};

/// SQLite copies a value that is bound or selected, so a larger body goes straight to and from its pages.
const LARGEST_COPIED_BODY: usize = 1 << 20;

fn delivery(row: &Row<'_>) -> rusqlite::Result<DeliveryRow> {
    Ok(DeliveryRow {
        id: row.get(0)?,
        endpoint: row.get(1)?,
        payload: row.get(2)?,
        received_at: row.get(3)?,
        size: row.get(4)?,
        unverified_bytes: row.get(5)?,
        status: row.get(6)?,
        is_unresolved: row.get(7)?,
        is_refused: row.get(8)?,
        reason: row.get(9)?,
        trust: Trust { verification: row.get(10)?, provider: row.get(11)?, signing: row.get(12)? },
        event: Event { id: row.get(13)?, kind: row.get(15)? },
        owns_event: EventRole::is_owner(row.get(14)?),
        replay_of: row.get(16)?,
        bulk_status: row.get(17)?,
        duplicate_of: row.get(18)?,
        finished_at: row.get(19)?,
    })
}

/// Its role is yet to be filled in.
fn forward(row: &Row<'_>) -> rusqlite::Result<ForwardRow> {
    let (
        delivery,
        destination,
        status,
        next_attempt_at,
        is_leased,
        attempts,
        failures,
        lost_in_a_row,
        is_replayed,
    ) = row.try_into()?;
    let (key, role) = (ForwardKey { delivery, destination }, DestinationRole::default());
    Ok(ForwardRow {
        key,
        status,
        next_attempt_at,
        is_leased,
        attempts,
        failures,
        lost_in_a_row,
        is_replayed,
        role,
    })
}

fn info(row: &Row<'_>) -> rusqlite::Result<RequestInfo> {
    let (method, target, content_type) = row.try_into()?;
    Ok(RequestInfo { method, target, content_type })
}

fn request_without_body(row: &Row<'_>) -> rusqlite::Result<StoredRequest> {
    Ok(StoredRequest {
        info: info(row)?,
        remote_address: row.get(3)?,
        headers: row.get(4)?,
        body: Bytes::new(),
    })
}

impl DeliveryRows for Sql<'_> {
    fn last_delivery_id(&self) -> Result<DeliveryId> {
        Ok(self.value("SELECT value FROM counter WHERE name = 'delivery'", [])?.unwrap_or(DeliveryId(0)))
    }

    fn lock_arrivals(&self) -> Result<DeliveryId> {
        self.last_delivery_id()
    }

    fn lock_deliveries(&self, _: &[DeliveryId]) -> Result<()> {
        Ok(())
    }

    fn deliveries(&self, ids: &[DeliveryId]) -> Result<Vec<DeliveryRow>> {
        let sql = "SELECT id, endpoint_id, payload_id, received_at, size, unverified_bytes, status, unresolved, refused,
                          reason, verification, provider, signing, event_id, holds_event, event_type, replay_of,
                          bulk_status, duplicate_of, finished_at
                   FROM delivery WHERE id = ?";
        let found = self.each(sql, ids, |select, id| {
            self.read_part(Part::Delivery(*id), || select.one([id], delivery))
        })?;
        Ok(found.into_iter().flatten().collect())
    }

    fn forwards(&self, ids: &[DeliveryId]) -> Result<Vec<Vec<ForwardRow>>> {
        let sql = "SELECT delivery_id, destination_id, status, next_attempt_at, leased, attempts, failures,
                          lost_in_a_row, replayed
                   FROM forward WHERE delivery_id = ? ORDER BY destination_id";
        let mut all = self.each(sql, ids, |select, id| {
            self.read_part(Part::Forwards(*id), || select.first(usize::MAX, [id], forward))
        })?;
        self.fill_in_roles(all.iter_mut().flatten())?;
        Ok(all)
    }

    fn related(&self, ids: &[DeliveryId], relation: Relation, limit: usize) -> Result<Vec<Vec<DeliveryId>>> {
        let sql = match relation {
            Relation::Replays => "SELECT id FROM delivery WHERE replay_of = ? ORDER BY id DESC",
            Relation::Duplicates => "SELECT id FROM delivery WHERE duplicate_of = ? ORDER BY id DESC",
            Relation::Copies => {
                "SELECT id FROM delivery WHERE payload_id = ? AND payload_id != id ORDER BY id DESC"
            }
        };
        self.each(sql, ids, |select, id| select.first(limit, [id], first_column))
    }

    fn finished_before(&self, time: Time, limit: usize) -> Result<Vec<DeliveryId>> {
        self.undamaged_ids(
            "SELECT id FROM delivery WHERE finished_at < ? ORDER BY finished_at",
            [time],
            limit,
        )
    }

    fn finished_between(
        &self,
        (time, id): (Time, DeliveryId),
        before: Time,
        limit: usize,
    ) -> Result<Vec<DeliveryId>> {
        let sql = "SELECT id FROM delivery INDEXED BY delivery_finished
                   WHERE finished_at >= ?1 AND finished_at < ?3 AND (finished_at > ?1 OR id > ?2)
                       ORDER BY finished_at, id";
        self.undamaged_ids(sql, (time, id, before), limit)
    }

    fn request_infos(&self, payloads: &[DeliveryId]) -> Result<Vec<Option<RequestInfo>>> {
        self.each("SELECT method, target, content_type FROM payload WHERE id = ?", payloads, |select, id| {
            self.read_part(Part::Request(*id), || select.one([id], info))
        })
    }

    fn requests(&self, payloads: &[DeliveryId]) -> Result<Vec<Option<StoredRequest>>> {
        let sql =
            "SELECT method, target, content_type, remote_address, headers, iif(length(body) <= ?, body, NULL)
                   FROM payload WHERE id = ?";
        let read = |row: &Row<'_>| Ok((request_without_body(row)?, row.get(5)?));
        self.each(sql, payloads, |select, id| {
            self.read_part(Part::Request(*id), || {
                let Some((request, small)) = select.one((LARGEST_COPIED_BODY as i64, id), read)? else {
                    return Ok(None);
                };
                Ok(Some(StoredRequest { body: self.whole_body(*id, small)?, ..request }))
            })
        })
    }

    fn requests_without_body(&self, payloads: &[DeliveryId]) -> Result<Vec<Option<StoredRequest>>> {
        let sql = "SELECT method, target, content_type, remote_address, headers FROM payload WHERE id = ?";
        self.each(sql, payloads, |select, id| {
            self.read_part(Part::Request(*id), || select.one([id], request_without_body))
        })
    }

    fn bodies(&self, payloads: &[DeliveryId]) -> Result<Vec<Option<Bytes>>> {
        let sql = "SELECT iif(length(body) <= ?, body, NULL) FROM payload WHERE id = ?";
        self.each(sql, payloads, |select, id| {
            self.read_part(Part::Request(*id), || {
                let small = select.one((LARGEST_COPIED_BODY as i64, id), first_column)?;
                small.map(|small| self.whole_body(*id, small)).transpose()
            })
        })
    }

    fn visit_bodies(&self, payloads: &[DeliveryId], visit: VisitBody<'_>) -> Result<()> {
        let sql = "SELECT target, headers, body FROM payload WHERE id = ?";
        let visited = self.each(sql, payloads.iter().enumerate(), |select, (place, id)| {
            let lend = |row: &Row<'_>| {
                visit(place, row.get(0)?, row.get(1)?, row.get_ref(2)?.as_blob()?);
                Ok(())
            };
            self.read_part(Part::Request(*id), || select.one([id], lend))
        });
        visited.map(drop)
    }

    fn write_deliveries(&self, changes: &DeliveryChanges<'_>, now: Time) -> Result<()> {
        self.insert_deliveries(&changes.added, now)?;
        let sql = "UPDATE delivery SET status = ?, unresolved = ?, refused = ?, unverified_bytes = ?, finished_at = ?
                   WHERE id = ?";
        self.each(sql, &changes.changed, |update, row| {
            let values = (
                row.status,
                row.is_unresolved,
                row.is_refused,
                row.unverified_bytes,
                row.finished_at,
                row.id,
            );
            self.write_part(Part::Delivery(row.id), || update.run(values))
        })?;
        let sql =
            "UPDATE forward SET status = ?, next_attempt_at = ?, leased = ?, attempts = ?, failures = ?,
                                      lost_in_a_row = ?, replayed = ?
                   WHERE delivery_id = ? AND destination_id = ?";
        self.each(sql, &changes.changed_forwards, |update, forward| {
            let ForwardRow {
                key,
                status,
                next_attempt_at,
                is_leased,
                attempts,
                failures,
                lost_in_a_row,
                is_replayed,
                ..
            } = forward;
            let values = (
                status,
                next_attempt_at,
                is_leased,
                attempts,
                failures,
                lost_in_a_row,
                is_replayed,
                key.delivery,
                key.destination,
            );
            self.write_part(Part::Forwards(key.delivery), || update.run(values))
        })?;
        self.remove_deliveries(&changes.removed)
    }
}

impl Sql<'_> {
    fn fill_in_roles<'f>(&self, forwards: impl Iterator<Item = &'f mut ForwardRow>) -> Result<()> {
        let mut roles: BTreeMap<DestinationId, DestinationRole> = BTreeMap::new();
        let role = |row: &Row<'_>| {
            Ok(DestinationRole { is_one_off: row.get(0)?, is_pull: row.get(1)?, is_deleted: row.get(2)? })
        };
        let filled = self.each(
            "SELECT name IS NULL, pull, deleted FROM destination WHERE id = ?",
            forwards,
            |select, forward| {
                let id = forward.key.destination;
                forward.role = match roles.get(&id) {
                    Some(known) => *known,
                    None => *roles.entry(id).or_insert(select.one([id], role)?.unwrap_or_default()),
                };
                Ok(())
            },
        );
        filled.map(drop)
    }

    /// `selected` is `None` if the body is too large to be selected.
    fn whole_body(&self, id: DeliveryId, selected: Option<Vec<u8>>) -> Result<Bytes> {
        if let Some(body) = selected {
            return Ok(body.into());
        }
        let blob = self.connection.blob_open(MAIN_DB, "payload", "body", id.0, true)?;
        let mut body = vec![0; blob.len()];
        blob.read_at_exact(&mut body, 0)?;
        Ok(body.into())
    }

    fn insert_deliveries(&self, added: &[NewDelivery<'_>], now: Time) -> Result<()> {
        let Some(last) = added.last() else { return Ok(()) };
        self.index_events(added)?;
        let requests = added.iter().filter_map(|new| Some((new.row.id, new.request?)));
        self.each("INSERT INTO payload VALUES (?, ?, ?, ?, ?, ?, ?)", requests, |insert, (id, request)| {
            let StoredRequest { info, remote_address, headers, body } = request;
            let is_large = body.len() > LARGEST_COPIED_BODY;
            // `zeroblob` takes no memory only because it is the row's last column.
            let (whole, room) = (&body[..], ZeroBlob(body.len() as u64));
            let value: &dyn ToSql = if is_large { &room } else { &whole };
            insert.run((
                id,
                &info.method,
                &info.target,
                &info.content_type,
                remote_address,
                headers,
                value,
            ))?;
            if is_large {
                self.connection.blob_open(MAIN_DB, "payload", "body", id.0, false)?.write_all_at(body, 0)?;
            }
            Ok(())
        })?;
        let sql = "INSERT INTO delivery (id, endpoint_id, payload_id, received_at, size, unverified_bytes, status,
                   reason,
                                         refused, verification, provider, signing, event_id, holds_event, event_type,
                                         replay_of, bulk_status, duplicate_of, finished_at)
                   VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
        self.each(sql, added, |insert, new @ NewDelivery { row, .. }| {
            insert.run(rusqlite::params![
                row.id,
                row.endpoint,
                row.payload,
                row.received_at,
                row.size,
                row.unverified_bytes,
                row.status,
                row.reason,
                row.is_refused,
                row.trust.verification,
                row.trust.provider,
                row.trust.signing,
                row.event.id,
                new.event_role(),
                row.event.kind,
                row.replay_of,
                row.bulk_status,
                row.duplicate_of,
                row.finished_at,
            ])
        })?;
        let forwards = added.iter().flat_map(|new| new.destinations.iter().map(|to| (new.row.id, to, now)));
        let sql = "INSERT INTO forward (delivery_id, destination_id, next_attempt_at) VALUES (?, ?, ?)";
        self.each(sql, forwards, |insert, values| insert.run(values))?;
        self.run("INSERT OR REPLACE INTO counter VALUES ('delivery', ?)", [last.row.id]).map(drop)
    }

    fn remove_deliveries(&self, removed: &[DeliveryRow]) -> Result<()> {
        let delete = |sql: &str, part: fn(DeliveryId) -> Part, id_of: fn(&DeliveryRow) -> DeliveryId| {
            self.each(sql, removed.iter().map(id_of), |delete, id| {
                self.write_part(part(id), || delete.run([id]))
            })
            .map(drop)
        };
        self.unindex_events(removed)?;
        delete("DELETE FROM forward WHERE delivery_id = ?", Part::Forwards, |row| row.id)?;
        delete("DELETE FROM attempt WHERE delivery_id = ?", Part::Attempts, |row| row.id)?;
        delete("DELETE FROM response WHERE delivery_id = ?", Part::Attempts, |row| row.id)?;
        delete("DELETE FROM attachment WHERE delivery_id = ?", Part::Attempts, |row| row.id)?;
        delete("DELETE FROM delivery WHERE id = ?", Part::Delivery, |row| row.id)?;
        let unshared = "DELETE FROM payload WHERE id = ?1
                        AND NOT EXISTS (SELECT 1 FROM delivery WHERE id = ?1)
                        AND NOT EXISTS (SELECT 1 FROM delivery WHERE payload_id = ?1 AND payload_id != id)";
        delete(unshared, Part::Request, |row| row.payload)
    }
}
