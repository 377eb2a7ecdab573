//! Deliveries, their forwards and their requests.
//!
//! A set is read by `unnest` and a `LATERAL` subquery. Its `OFFSET 0` keeps the planner from turning that
//! into a join, which it could then start from the wrong side. An update of locked rows finds them
//! the same way, and then goes by their `ctid`.

use bytes::Bytes;

use super::Sql;
use super::values::{Columns, Text, bytes_of, column, first_column, limit};
use crate::model::{DeliveryId, DestinationId, ForwardKey, Headers, Target, Time};
use crate::outbound::Trust;
use crate::rules::rows::{DeliveryRow, DestinationRole, ForwardRow};
use crate::signature::Event;
use crate::store::Result;
use crate::store::backend::{
    DeliveryChanges, DeliveryRows, EventRole, NewDelivery, Relation, RequestInfo, StoredRequest, VisitBody,
};

/// Bytes a second.
const SLOWEST_UPLOAD: usize = 8 << 20;

fn delivery(row: &mut Columns<'_>) -> Result<DeliveryRow> {
    Ok(DeliveryRow {
        id: row.get()?,
        endpoint: row.get()?,
        payload: row.get()?,
        received_at: row.get()?,
        size: row.get()?,
        unverified_bytes: row.get()?,
        status: row.get()?,
        is_unresolved: row.get()?,
        is_refused: row.get()?,
        reason: row.get()?,
        trust: Trust { verification: row.get()?, provider: row.get()?, signing: row.get()? },
        event: Event { id: row.optional_text()?, kind: row.optional_text()? },
        owns_event: EventRole::is_owner(row.get()?),
        replay_of: row.get()?,
        bulk_status: row.get()?,
        duplicate_of: row.get()?,
        finished_at: row.get()?,
    })
}

fn forward(row: &mut Columns<'_>) -> Result<ForwardRow> {
    Ok(ForwardRow {
        key: ForwardKey { delivery: row.get()?, destination: row.get()? },
        status: row.get()?,
        next_attempt_at: row.get()?,
        is_leased: row.get()?,
        attempts: row.number()?,
        failures: row.number()?,
        lost_in_a_row: row.number()?,
        is_replayed: row.get()?,
        role: DestinationRole { is_one_off: row.get()?, is_pull: row.get()?, is_deleted: row.get()? },
    })
}

fn request_without_body(row: &mut Columns<'_>) -> Result<StoredRequest> {
    Ok(StoredRequest {
        info: info(row)?,
        remote_address: row.get()?,
        headers: row.get()?,
        body: Bytes::new(),
    })
}

fn info(row: &mut Columns<'_>) -> Result<RequestInfo> {
    Ok(RequestInfo {
        method: row.get()?,
        target: Target(row.get::<Text>()?.0),
        content_type: row.optional_text()?,
    })
}

impl DeliveryRows for Sql<'_> {
    fn last_delivery_id(&self) -> Result<DeliveryId> {
        Ok(self.value("SELECT value FROM counter WHERE name = 'delivery'", &[])?.unwrap_or_default())
    }

    fn lock_arrivals(&self) -> Result<DeliveryId> {
        let sql = "SELECT value FROM counter WHERE name = 'delivery' FOR NO KEY UPDATE";
        Ok(self.returning(sql, &[], first_column)?.pop().unwrap_or_default())
    }

    fn lock_deliveries(&self, ids: &[DeliveryId]) -> Result<()> {
        if ids.is_empty() {
            return Ok(());
        }
        let sql = "SELECT count(*) FROM (SELECT FROM delivery WHERE id = ANY($1) ORDER BY id FOR NO KEY UPDATE) locked";
        self.returning(sql, &[&ids], |_| Ok(())).map(drop)
    }

    fn deliveries(&self, ids: &[DeliveryId]) -> Result<Vec<DeliveryRow>> {
        let sql = for_each_id!(
            "SELECT id, endpoint_id, payload_id, received_at, size, unverified_bytes, status, unresolved, refused,
                    reason, verification, provider, signing, event_id, event_type, holds_event, replay_of, bulk_status,
                    duplicate_of, finished_at
             FROM delivery WHERE id = wanted.id"
        );
        Ok(self.each(ids.len(), sql, &[&ids], delivery)?.into_iter().flatten().collect())
    }

    fn forwards(&self, ids: &[DeliveryId]) -> Result<Vec<Vec<ForwardRow>>> {
        let sql = for_each_id!(
            "SELECT delivery_id, destination_id, status, next_attempt_at, leased, attempts, failures, lost_in_a_row,
                    replayed, coalesce(is_one_off, false), coalesce(pull, false), coalesce(deleted, false)
             FROM forward LEFT JOIN LATERAL (
                 SELECT name IS NULL AS is_one_off, pull, deleted FROM destination
                     WHERE id = destination_id OFFSET 0) role ON true
             WHERE delivery_id = wanted.id ORDER BY destination_id"
        );
        self.each(ids.len(), sql, &[&ids], forward)
    }

    fn related(&self, ids: &[DeliveryId], relation: Relation, count: usize) -> Result<Vec<Vec<DeliveryId>>> {
        let sql = match relation {
            Relation::Replays => for_each_id!(
                "SELECT id FROM delivery WHERE replay_of = wanted.id ORDER BY id + 0 DESC LIMIT $2"
            ),
            Relation::Duplicates => {
                for_each_id!(
                    "SELECT id FROM delivery WHERE duplicate_of = wanted.id ORDER BY id + 0 DESC LIMIT $2"
                )
            }
            Relation::Copies => for_each_id!(
                "SELECT id FROM delivery WHERE payload_id = wanted.id AND payload_id != id
                 ORDER BY id + 0 DESC LIMIT $2"
            ),
        };
        self.each(ids.len(), sql, &[&ids, &limit(count)], first_column)
    }

    fn finished_before(&self, time: Time, count: usize) -> Result<Vec<DeliveryId>> {
        let sql = "SELECT id FROM delivery WHERE finished_at < $1 ORDER BY finished_at LIMIT $2";
        self.all(sql, &[&time, &limit(count)], first_column)
    }

    fn finished_between(
        &self,
        (time, id): (Time, DeliveryId),
        before: Time,
        count: usize,
    ) -> Result<Vec<DeliveryId>> {
        let sql = "SELECT id FROM delivery WHERE (finished_at, id + 0) > ($1, $2) AND finished_at < $3
                   ORDER BY finished_at, id + 0 LIMIT $4";
        self.all(sql, &[&time, &id, &before, &limit(count)], first_column)
    }

    fn request_infos(&self, payloads: &[DeliveryId]) -> Result<Vec<Option<RequestInfo>>> {
        let sql = for_each_id!("SELECT method, target, content_type FROM payload WHERE id = wanted.id");
        self.one_each(payloads.len(), sql, &[&payloads], info)
    }

    fn requests(&self, payloads: &[DeliveryId]) -> Result<Vec<Option<StoredRequest>>> {
        let sql = for_each_id!(
            "SELECT method, target, content_type, remote_address, headers, body FROM payload WHERE id = wanted.id"
        );
        self.one_each(payloads.len(), sql, &[&payloads], |row| {
            let request = request_without_body(row)?;
            Ok(StoredRequest { body: self.body(row)?, ..request })
        })
    }

    fn requests_without_body(&self, payloads: &[DeliveryId]) -> Result<Vec<Option<StoredRequest>>> {
        let sql = for_each_id!(
            "SELECT method, target, content_type, remote_address, headers FROM payload WHERE id = wanted.id"
        );
        self.one_each(payloads.len(), sql, &[&payloads], request_without_body)
    }

    fn bodies(&self, payloads: &[DeliveryId]) -> Result<Vec<Option<Bytes>>> {
        let sql = for_each_id!("SELECT body FROM payload WHERE id = wanted.id");
        self.one_each(payloads.len(), sql, &[&payloads], |row| self.body(row))
    }

    fn visit_bodies(&self, payloads: &[DeliveryId], visit: VisitBody<'_>) -> Result<()> {
        let sql = for_each_id!("SELECT target, headers, body FROM payload WHERE id = wanted.id");
        for row in self.rows(sql, &[&payloads], super::Access::Reads)? {
            let mut row = Columns::of(&row);
            let (place, target, headers, body): (usize, Text, Headers, &[u8]) =
                (row.number()?, row.get()?, row.get()?, row.get()?);
            self.connection.note_carried(body.len());
            visit(place - 1, Target(target.0), headers, body);
        }
        Ok(())
    }

    fn write_deliveries(&self, changes: &DeliveryChanges<'_>, now: Time) -> Result<()> {
        if !changes.added.is_empty() {
            self.insert_requests(&changes.added)?;
            self.insert_deliveries(&changes.added)?;
            self.insert_forwards(&changes.added, now)?;
            self.has_added_deliveries.set(true);
        }
        self.update_deliveries(&changes.changed)?;
        self.update_forwards(&changes.changed_forwards)?;
        self.remove_deliveries(&changes.removed)
    }
}

impl Sql<'_> {
    fn body(&self, row: &mut Columns<'_>) -> Result<Bytes> {
        let body: Vec<u8> = row.get()?;
        self.connection.note_carried(body.len());
        Ok(body.into())
    }

    fn insert_requests(&self, added: &[NewDelivery<'_>]) -> Result<()> {
        let new: Vec<(DeliveryId, &StoredRequest)> =
            added.iter().filter_map(|it| Some((it.row.id, it.request?))).collect();
        // The server counts the time of an upload as idle.
        let seconds = new.iter().map(|(_, it)| it.body.len()).sum::<usize>() / SLOWEST_UPLOAD;
        if seconds > 0 {
            let sql = "SELECT set_config('idle_in_transaction_session_timeout', $1, true)";
            self.execute(sql, &[&format!("{}s", 2 + seconds)])?;
        }
        self.execute_for(
            &new,
            "INSERT INTO payload (id, method, target, content_type, remote_address, headers, body)
             SELECT unnest($1::bigint[]), unnest($2::text[]), unnest($3::bytea[]), unnest($4::bytea[]),
                    unnest($5::text[]), unnest($6::bytea[]), unnest($7::bytea[])",
            &[
                &column(&new, |(id, _)| id),
                &column(&new, |(_, it)| &it.info.method),
                &column(&new, |(_, it)| it.info.target.0.as_bytes()),
                &column(&new, |(_, it)| bytes_of(&it.info.content_type)),
                &column(&new, |(_, it)| &it.remote_address),
                &column(&new, |(_, it)| &it.headers.0),
                &column(&new, |(_, it)| &it.body[..]),
            ],
        )
    }

    fn insert_deliveries(&self, added: &[NewDelivery<'_>]) -> Result<()> {
        self.execute(
            "WITH counted AS (UPDATE counter SET value = ($1::bigint[])[cardinality($1)] WHERE name = 'delivery')
             INSERT INTO delivery (id, endpoint_id, payload_id, received_at, size, unverified_bytes, status, reason,
                 refused,
                                   verification, provider, signing, event_id, holds_event, event_type, replay_of,
                                   bulk_status, duplicate_of, finished_at)
             SELECT * FROM unnest($1::bigint[], $2::bigint[], $3::bigint[], $4::bigint[], $5::bigint[], $6::bigint[],
                                  $7::text[], $8::text[], $9::boolean[], $10::text[], $11::text[], $12::text[],
                                  $13::bytea[], $14::bigint[], $15::bytea[], $16::bigint[], $17::text[],
                                  $18::bigint[], $19::bigint[])",
            &[
                &column(added, |it| it.row.id),
                &column(added, |it| it.row.endpoint),
                &column(added, |it| it.row.payload),
                &column(added, |it| it.row.received_at),
                &column(added, |it| it.row.size),
                &column(added, |it| it.row.unverified_bytes),
                &column(added, |it| it.row.status),
                &column(added, |it| it.row.reason),
                &column(added, |it| it.row.is_refused),
                &column(added, |it| it.row.trust.verification),
                &column(added, |it| &it.row.trust.provider),
                &column(added, |it| it.row.trust.signing),
                &column(added, |it| bytes_of(&it.row.event.id)),
                &column(added, NewDelivery::event_role),
                &column(added, |it| bytes_of(&it.row.event.kind)),
                &column(added, |it| it.row.replay_of),
                &column(added, |it| it.row.bulk_status),
                &column(added, |it| it.row.duplicate_of),
                &column(added, |it| it.row.finished_at),
            ],
        )
    }

    fn insert_forwards(&self, added: &[NewDelivery<'_>], now: Time) -> Result<()> {
        let (deliveries, destinations): (Vec<DeliveryId>, Vec<DestinationId>) =
            added.iter().flat_map(|new| new.destinations.iter().map(|to| (new.row.id, *to))).unzip();
        let sql = "INSERT INTO forward (delivery_id, destination_id, next_attempt_at)
                   SELECT *, $3 FROM unnest($1::bigint[], $2::bigint[])";
        self.execute_for(&deliveries, sql, &[&deliveries, &destinations, &now])
    }

    fn update_deliveries(&self, changed: &[DeliveryRow]) -> Result<()> {
        self.execute_for(
            changed,
            "UPDATE delivery SET status = new.status, unresolved = new.unresolved, refused = new.refused,
                                 unverified_bytes = new.unverified_bytes, finished_at = new.finished_at
             FROM unnest($1::bigint[], $2::text[], $3::boolean[], $4::boolean[], $5::bigint[], $6::bigint[])
                 new (id, status, unresolved, refused, unverified_bytes, finished_at),
                 LATERAL (SELECT ctid AS place FROM delivery WHERE id = new.id OFFSET 0) found
             WHERE delivery.ctid = found.place",
            &[
                &column(changed, |it| it.id),
                &column(changed, |it| it.status),
                &column(changed, |it| it.is_unresolved),
                &column(changed, |it| it.is_refused),
                &column(changed, |it| it.unverified_bytes),
                &column(changed, |it| it.finished_at),
            ],
        )
    }

    fn update_forwards(&self, changed: &[ForwardRow]) -> Result<()> {
        self.lower_floors(changed);
        self.execute_for(
            changed,
            "UPDATE forward SET status = new.status, next_attempt_at = new.next_attempt_at, leased = new.leased,
                 attempts = new.attempts, failures = new.failures, lost_in_a_row = new.lost_in_a_row,
                     replayed = new.replayed
             FROM unnest($1::bigint[], $2::bigint[], $3::text[], $4::bigint[], $5::boolean[], $6::bigint[],
                         $7::bigint[], $8::bigint[], $9::boolean[])
                 new (delivery, destination, status, next_attempt_at, leased, attempts, failures, lost_in_a_row,
                     replayed),
                 LATERAL (SELECT ctid AS place FROM forward
                          WHERE delivery_id = new.delivery AND destination_id = new.destination OFFSET 0) found
             WHERE forward.ctid = found.place",
            &[
                &column(changed, |it| it.key.delivery),
                &column(changed, |it| it.key.destination),
                &column(changed, |it| it.status),
                &column(changed, |it| it.next_attempt_at),
                &column(changed, |it| it.is_leased),
                &column(changed, |it| i64::from(it.attempts)),
                &column(changed, |it| i64::from(it.failures)),
                &column(changed, |it| i64::from(it.lost_in_a_row)),
                &column(changed, |it| it.is_replayed),
            ],
        )
    }

    fn remove_deliveries(&self, removed: &[DeliveryRow]) -> Result<()> {
        self.execute_for(
            removed,
            "WITH forwards AS (DELETE FROM forward WHERE delivery_id = ANY($1)),
                  attempts AS (DELETE FROM attempt WHERE delivery_id = ANY($1)),
                  attachments AS (DELETE FROM attachment WHERE delivery_id = ANY($1)),
                  responses AS (DELETE FROM response WHERE delivery_id = ANY($1))
             DELETE FROM delivery WHERE id = ANY($1)",
            &[&column(removed, |row| row.id)],
        )?;
        self.execute_for(
            removed,
            "DELETE FROM payload WHERE id = ANY($1)
             AND NOT EXISTS (SELECT FROM delivery WHERE id = payload.id OFFSET 0)
             AND NOT EXISTS (SELECT FROM delivery WHERE payload_id = payload.id AND payload_id != id OFFSET 0)",
            &[&column(removed, |row| row.payload)],
        )
    }
}
