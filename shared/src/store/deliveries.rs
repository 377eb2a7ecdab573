//! Reads one delivery.

use data_encoding::BASE64;
use rusqlite::Row;

use super::columns::Json;
use super::delivery_ids::ID_TIME_SHIFT;
use super::{Reader, Result};
use crate::model::{
    Attempt, Delivery, DeliveryId, DestinationSettings, DestinationUrl, Details, Forward, Headers, Payload,
    Summary, Target, Time,
};

/// The most replays, duplicates and attempts that one delivery lists.
const MOST_LISTED: usize = 1000;

impl Reader<'_> {
    pub fn summary(&self, id: DeliveryId) -> Result<Option<Summary>> {
        self.one(
            "SELECT public_id, received_at, method, target, content_type, size, status, reason, verification,
                    event_id, event_type, replay_of, duplicate_of, unresolved,
                    (SELECT coalesce(sum(attempts), 0) FROM forward WHERE delivery_id = delivery.id),
                    iif(status = 'pending', (SELECT min(next_attempt_at) FROM forward WHERE delivery_id = delivery.id), NULL),
                    reason IS 'verification_failed' AND NOT refused
             FROM delivery
             JOIN endpoint ON endpoint.id = endpoint_id AND state = 'live'
             JOIN payload ON payload.id = payload_id
             WHERE delivery.id = ?",
            [id],
            |row| {
                let target: Target = row.get(3)?;
                Ok(Summary {
                    id,
                    endpoint_id: row.get(0)?,
                    received_at: row.get(1)?,
                    method: row.get(2)?,
                    path: target.sub_path().to_owned(),
                    query: target.shown_query(),
                    content_type: row.get(4)?,
                    size: row.get(5)?,
                    status: row.get(6)?,
                    reason: row.get(7)?,
                    verification: row.get(8)?,
                    event_id: row.get(9)?,
                    event_type: row.get(10)?,
                    replay_of: row.get(11)?,
                    duplicate_of: row.get(12)?,
                    unresolved: row.get(13)?,
                    attempts: row.get(14)?,
                    next_attempt_at: row.get(15)?,
                    recovered: row.get(16)?,
                })
            },
        )
    }

    pub fn payload(&self, id: DeliveryId) -> Result<Option<Payload>> {
        self.one(
            "SELECT method, target, remote_address, headers, body
             FROM delivery
             JOIN endpoint ON endpoint.id = endpoint_id AND state = 'live'
             JOIN payload ON payload.id = payload_id
             WHERE delivery.id = ?",
            [id],
            |row| {
                let (method, target, remote_address, headers, body): (_, _, _, _, Vec<u8>) =
                    row.try_into()?;
                Ok(Payload { method, target, remote_address, headers, body: body.into() })
            },
        )
    }

    /// When its bytes arrived, which for a replay is before it was made.
    pub fn arrived_at(&self, id: DeliveryId) -> Result<Option<Time>> {
        self.value(
            "SELECT coalesce((SELECT received_at FROM delivery WHERE id = copy.payload_id), payload_id >> ?)
             FROM delivery AS copy WHERE id = ?",
            (ID_TIME_SHIFT, id),
        )
    }

    pub fn delivery(&self, id: DeliveryId) -> Result<Option<Delivery>> {
        let (Some(details), Some(Payload { body, .. })) = (self.details(id)?, self.payload(id)?) else {
            return Ok(None);
        };
        let body_text = str::from_utf8(&body).ok().map(str::to_owned);
        Ok(Some(Delivery { details, body_base64: BASE64.encode(&body), body_text }))
    }

    pub fn details(&self, id: DeliveryId) -> Result<Option<Details>> {
        let head: Option<(Target, Option<String>, Headers)> = self.one(
            "SELECT target, remote_address, headers FROM delivery JOIN payload ON payload.id = payload_id
             WHERE delivery.id = ?",
            [id],
            |row| row.try_into(),
        )?;
        let (Some(summary), Some((target, remote_address, headers))) = (self.summary(id)?, head) else {
            return Ok(None);
        };
        Ok(Some(Details {
            summary,
            headers: headers.shown(),
            replays: self.newest(
                "SELECT id FROM delivery WHERE replay_of = ? ORDER BY id DESC",
                id,
                |row| row.get(0),
            )?,
            duplicates: self.newest(
                "SELECT id FROM delivery WHERE duplicate_of = ? ORDER BY id DESC",
                id,
                |row| row.get(0),
            )?,
            forwards: self.forwards(id, &target)?,
            attempt_history: self.attempts(id, &target)?,
            remote_address,
        }))
    }

    /// Takes rows from a query that gives the newest first, and returns them oldest first.
    fn newest<T>(
        &self,
        sql: &str,
        id: DeliveryId,
        read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        let mut rows = self.first(MOST_LISTED, sql, [id], read)?;
        rows.reverse();
        Ok(rows)
    }

    fn forwards(&self, id: DeliveryId, target: &Target) -> Result<Vec<Forward>> {
        self.all(
            "SELECT iif(name IS NULL, NULL, destination_id), settings, status, attempts, next_attempt_at,
                    (SELECT error FROM attempt WHERE delivery_id = ?1 AND destination_id = destination.id
                     ORDER BY number DESC LIMIT 1)
             FROM forward JOIN destination ON destination.id = destination_id
             WHERE delivery_id = ?1 ORDER BY destination_id",
            [id],
            |row| {
                let (
                    destination_id,
                    Json::<DestinationSettings>(settings),
                    status,
                    attempts,
                    next_attempt_at,
                    error,
                ) = row.try_into()?;
                Ok(Forward {
                    destination_id,
                    url: settings.url.map(|url| url.shown(target)),
                    status,
                    attempts,
                    next_attempt_at,
                    error,
                })
            },
        )
    }

    fn attempts(&self, id: DeliveryId, target: &Target) -> Result<Vec<Attempt>> {
        self.newest(
            "SELECT number, iif(name IS NULL, NULL, destination_id), url, started_at, duration_ms, status_code, error,
                    response_headers, response_body
             FROM attempt JOIN destination ON destination.id = destination_id
             WHERE delivery_id = ? ORDER BY started_at DESC, number DESC",
            id,
            |row| {
                let url: String = row.get(2)?;
                Ok(Attempt {
                    attempt: row.get(0)?,
                    destination_id: row.get(1)?,
                    url: DestinationUrl::parse(&url).map_or(url, |url| url.shown(target)),
                    started_at: row.get(3)?,
                    duration_ms: row.get(4)?,
                    status_code: row.get(5)?,
                    error: row.get(6)?,
                    response_headers: row.get::<_, Option<Headers>>(7)?.unwrap_or_default().shown(),
                    response_body: row.get::<_, Option<Vec<u8>>>(8)?.map(|body| String::from_utf8_lossy(&body).into()),
                })
            },
        )
    }
}
