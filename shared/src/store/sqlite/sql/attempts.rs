//! Attempts, and the responses to them.

use rusqlite::Row;

use super::Sql;
use super::damage::Part;
use crate::model::{ForwardKey, Headers, Lease, Time};
use crate::store::Result;
use crate::store::backend::{AttemptChange, AttemptRow, AttemptRows, LastAttempt};
use crate::store::compression::{AttemptResponse, BaseResponse, StoredResponse};

macro_rules! of_attempt {
    ($statement:literal) => {
        concat!($statement, " WHERE delivery_id = ?1 AND destination_id = ?2 AND number = ?3")
    };
}

impl AttemptRows for Sql<'_> {
    fn attempts(&self, forwards: &[ForwardKey], limit: usize) -> Result<Vec<Vec<AttemptRow>>> {
        let sql = "SELECT number, url, started_at, duration_ms, status_code, error FROM attempt
                   WHERE delivery_id = ? AND destination_id = ? ORDER BY number DESC";
        self.each(sql, forwards, |select, &ForwardKey { delivery, destination }| {
            let attempt = |row: &Row<'_>| {
                let (attempt, url, started_at, duration_ms, status_code, error) = row.try_into()?;
                Ok(AttemptRow {
                    lease: Lease { delivery, destination, attempt },
                    url,
                    started_at,
                    duration_ms,
                    status_code,
                    error,
                })
            };
            self.read_part(Part::Attempts(delivery), || select.first(limit, (delivery, destination), attempt))
        })
    }

    fn last_attempts(&self, forwards: &[ForwardKey]) -> Result<Vec<Option<LastAttempt>>> {
        let sql = "SELECT status_code, duration_ms FROM attempt
                   WHERE delivery_id = ? AND destination_id = ? ORDER BY number DESC";
        let last = |row: &Row<'_>| Ok(LastAttempt { status_code: row.get(0)?, duration_ms: row.get(1)? });
        self.each(sql, forwards, |select, key| {
            self.read_part(Part::Attempts(key.delivery), || select.one((key.delivery, key.destination), last))
        })
    }

    fn responses(&self, attempts: &[Lease]) -> Result<Vec<Option<StoredResponse>>> {
        self.each(
            of_attempt!("SELECT response_headers, response_body FROM attempt"),
            attempts,
            |select, lease| {
                let key = (lease.delivery, lease.destination, lease.attempt);
                self.read_part(Part::Attempts(lease.delivery), || {
                    match select.one(key, |row| row.try_into())? {
                        Some((Some::<Headers>(headers), body)) => {
                            Ok(Some(StoredResponse::Plain(AttemptResponse { headers, body })))
                        }
                        _ => self.prepare(of_attempt!("SELECT bytes, base FROM response"))?.one(key, |row| {
                            Ok(StoredResponse::Compressed { bytes: row.get(0)?, base: row.get(1)? })
                        }),
                    }
                })
            },
        )
    }

    fn base_responses(&self, forwards: &[ForwardKey]) -> Result<Vec<Option<BaseResponse>>> {
        let sql = "SELECT number, bytes FROM response WHERE delivery_id = ?1 AND destination_id = ?2 AND number = (
                       SELECT coalesce(base, number) FROM response WHERE delivery_id = ?1 AND destination_id = ?2
                       ORDER BY number DESC LIMIT 1)";
        self.each(sql, forwards, |select, key| {
            let base = |row: &Row<'_>| Ok(BaseResponse { attempt: row.get(0)?, bytes: row.get(1)? });
            self.read_part(Part::Attempts(key.delivery), || select.one((key.delivery, key.destination), base))
        })
    }

    fn write_attempts(&self, changes: &[(Lease, AttemptChange)], now: Time) -> Result<()> {
        for (lease, change) in changes {
            self.write_part(Part::Attempts(lease.delivery), || self.write_attempt(*lease, change, now))?;
        }
        Ok(())
    }
}

impl Sql<'_> {
    fn write_attempt(&self, lease: Lease, change: &AttemptChange, now: Time) -> Result<usize> {
        let Lease { delivery, destination, attempt } = lease;
        match change {
            AttemptChange::Start { url, error } => self.run(
                "INSERT OR REPLACE INTO attempt (delivery_id, destination_id, number, url, started_at, error)
                 VALUES (?, ?, ?, ?, ?, ?)",
                (delivery, destination, attempt, url, now, error),
            ),
            AttemptChange::Lose { error } => self
                .run(of_attempt!("UPDATE attempt SET error = ?4"), (delivery, destination, attempt, error)),
            AttemptChange::Remove => {
                self.run(of_attempt!("DELETE FROM attempt"), (delivery, destination, attempt))
            }
            AttemptChange::Finish { duration, status_code, error, response } => {
                // In a table without a rowid, a row over about 1 KB takes a whole page more.
                let (headers, body) = match response {
                    StoredResponse::Plain(AttemptResponse { headers, body }) => {
                        (Some(headers), body.as_ref())
                    }
                    StoredResponse::Compressed { bytes, base } => {
                        let sql = "INSERT INTO response (delivery_id, destination_id, number, base, bytes)
                                VALUES (?, ?, ?, ?, ?)";
                        self.run(sql, (delivery, destination, attempt, base, bytes))?;
                        (None, None)
                    }
                };
                self.run(
                    of_attempt!(
                        "UPDATE attempt SET duration_ms = ?4, status_code = ?5, error = ?6, response_headers = ?7,
                         response_body = ?8"
                    ),
                    (delivery, destination, attempt, duration.as_millis() as i64, status_code, error, headers, body),
                )
            }
        }
    }
}
