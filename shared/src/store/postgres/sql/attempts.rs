//! Attempts, and the responses to them.

use super::Sql;
use super::values::{bytes_of, column, limit};
use crate::model::{ForwardKey, Headers, Lease, Time};
use crate::store::Result;
use crate::store::backend::{AttemptChange, AttemptRow, AttemptRows, LastAttempt};
use crate::store::compression::{AttemptResponse, BaseResponse, StoredResponse};

/// What is known of an attempt once it has ended.
#[derive(Default)]
struct AttemptResult<'a> {
    duration_ms: Option<i64>,
    status_code: Option<i64>,
    error: Option<&'a [u8]>,
    headers: Option<&'a Headers>,
    body: Option<&'a [u8]>,
}

/// The first three columns of a set of attempts.
pub(super) fn keys<T>(attempts: &[(Lease, T)]) -> [Vec<i64>; 3] {
    [
        column(attempts, |(lease, _)| lease.delivery.0),
        column(attempts, |(lease, _)| lease.destination.0),
        column(attempts, |(lease, _)| lease.attempt.into()),
    ]
}

impl AttemptRows for Sql<'_> {
    fn attempts(&self, forwards: &[ForwardKey], count: usize) -> Result<Vec<Vec<AttemptRow>>> {
        let sql = "SELECT place, found.*
                   FROM unnest($1::bigint[], $2::bigint[]) WITH ORDINALITY wanted (delivery, destination, place),
                   LATERAL (SELECT delivery_id, destination_id, number, url, started_at, duration_ms, status_code, error
                            FROM attempt WHERE delivery_id = delivery AND destination_id = destination
                            ORDER BY number DESC LIMIT $3) found";
        let (deliveries, destinations) =
            (column(forwards, |it| it.delivery), column(forwards, |it| it.destination));
        self.each(forwards.len(), sql, &[&deliveries, &destinations, &limit(count)], |row| {
            Ok(AttemptRow {
                lease: Lease { delivery: row.get()?, destination: row.get()?, attempt: row.number()? },
                url: row.get()?,
                started_at: row.get()?,
                duration_ms: row.get()?,
                status_code: row.optional_number()?,
                error: row.optional_text()?,
            })
        })
    }

    fn last_attempts(&self, forwards: &[ForwardKey]) -> Result<Vec<Option<LastAttempt>>> {
        let sql = "SELECT place, found.*
                   FROM unnest($1::bigint[], $2::bigint[]) WITH ORDINALITY wanted (delivery, destination, place),
                   LATERAL (SELECT status_code, duration_ms FROM attempt
                            WHERE delivery_id = delivery AND destination_id = destination
                            ORDER BY number DESC LIMIT 1) found";
        let (deliveries, destinations) =
            (column(forwards, |it| it.delivery), column(forwards, |it| it.destination));
        self.one_each(forwards.len(), sql, &[&deliveries, &destinations], |row| {
            Ok(LastAttempt { status_code: row.optional_number()?, duration_ms: row.get()? })
        })
    }

    fn responses(&self, attempts: &[Lease]) -> Result<Vec<Option<StoredResponse>>> {
        let sql = "SELECT place, found.*
                   FROM unnest($1::bigint[], $2::bigint[], $3::bigint[])
                       WITH ORDINALITY wanted (delivery, destination, attempt, place),
                   LATERAL (SELECT response_headers, response_body, NULL::bigint FROM attempt
                            WHERE (delivery_id, destination_id, number) = (delivery, destination, wanted.attempt)
                              AND response_headers IS NOT NULL
                            UNION ALL SELECT NULL, bytes, base FROM response
                            WHERE (delivery_id, destination_id, number) = (delivery, destination, wanted.attempt)
                                LIMIT 1) found";
        let [deliveries, destinations, numbers] = keys(&column(attempts, |lease| (*lease, ())));
        self.one_each(attempts.len(), sql, &[&deliveries, &destinations, &numbers], |row| {
            match row.get()? {
                Some(headers) => Ok(StoredResponse::Plain(AttemptResponse { headers, body: row.get()? })),
                None => Ok(StoredResponse::Compressed { bytes: row.get()?, base: row.optional_number()? }),
            }
        })
    }

    fn base_responses(&self, forwards: &[ForwardKey]) -> Result<Vec<Option<BaseResponse>>> {
        let sql = "SELECT place, found.*
                   FROM unnest($1::bigint[], $2::bigint[]) WITH ORDINALITY wanted (delivery, destination, place),
                   LATERAL (SELECT number, bytes FROM response
                            WHERE delivery_id = delivery AND destination_id = destination
                            AND number = (SELECT coalesce(base, number) FROM response
                                          WHERE delivery_id = delivery AND destination_id = destination
                                          ORDER BY number DESC LIMIT 1) OFFSET 0) found";
        let (deliveries, destinations) =
            (column(forwards, |it| it.delivery), column(forwards, |it| it.destination));
        self.one_each(forwards.len(), sql, &[&deliveries, &destinations], |row| {
            Ok(BaseResponse { attempt: row.number()?, bytes: row.get()? })
        })
    }

    /// One operation changes an attempt once at most, so the kinds of change can be written apart.
    fn write_attempts(&self, changes: &[(Lease, AttemptChange)], now: Time) -> Result<()> {
        let (mut started, mut ended, mut responses, mut removed) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for (lease, change) in changes {
            match change {
                AttemptChange::Start { url, error } => started.push((*lease, (url.as_str(), *error))),
                AttemptChange::Lose { error } => ended.push((
                    *lease,
                    AttemptResult { error: Some(error.as_bytes()), ..AttemptResult::default() },
                )),
                AttemptChange::Remove => removed.push((*lease, ())),
                AttemptChange::Finish { duration, status_code, error, response } => {
                    let (duration_ms, status_code) =
                        (Some(duration.as_millis() as i64), status_code.map(i64::from));
                    let mut ending = AttemptResult {
                        duration_ms,
                        status_code,
                        error: bytes_of(error),
                        ..AttemptResult::default()
                    };
                    match response {
                        StoredResponse::Plain(AttemptResponse { headers, body }) => {
                            (ending.headers, ending.body) = (Some(headers), body.as_deref())
                        }
                        StoredResponse::Compressed { bytes, base } => {
                            responses.push((*lease, (bytes, base.map(i64::from))))
                        }
                    }
                    ended.push((*lease, ending));
                }
            }
        }
        self.start_attempts(&started, now)?;
        self.end_attempts(&ended)?;
        let [deliveries, destinations, numbers] = keys(&responses);
        self.execute_for(
            &responses,
            "INSERT INTO response (delivery_id, destination_id, number, bytes, base)
             SELECT * FROM unnest($1::bigint[], $2::bigint[], $3::bigint[], $4::bytea[], $5::bigint[])",
            &[
                &deliveries,
                &destinations,
                &numbers,
                &column(&responses, |(_, (bytes, _))| bytes),
                &column(&responses, |(_, (_, base))| base),
            ],
        )?;
        let [deliveries, destinations, numbers] = keys(&removed);
        self.execute_for(
            &removed,
            "DELETE FROM attempt WHERE delivery_id = ANY($1)
             AND (delivery_id + 0, destination_id, number)
                 IN (SELECT * FROM unnest($1::bigint[], $2::bigint[], $3::bigint[]))",
            &[&deliveries, &destinations, &numbers],
        )
    }
}

impl Sql<'_> {
    /// Each comes with its URL, and its error if it will never be made.
    fn start_attempts(&self, started: &[(Lease, (&str, Option<&str>))], now: Time) -> Result<()> {
        let [deliveries, destinations, numbers] = keys(started);
        self.execute_for(
            started,
            "INSERT INTO attempt (delivery_id, destination_id, number, url, error, started_at)
             SELECT *, $6 FROM unnest($1::bigint[], $2::bigint[], $3::bigint[], $4::text[], $5::bytea[])",
            &[
                &deliveries,
                &destinations,
                &numbers,
                &column(started, |(_, (url, _))| url),
                &column(started, |(_, (_, error))| error.map(str::as_bytes)),
                &now,
            ],
        )
    }

    fn end_attempts(&self, ended: &[(Lease, AttemptResult<'_>)]) -> Result<()> {
        let [deliveries, destinations, numbers] = keys(ended);
        self.execute_for(
            ended,
            "UPDATE attempt SET duration_ms = new.duration_ms, status_code = new.status_code, error = new.error,
                                response_headers = new.headers, response_body = new.body
             FROM unnest($1::bigint[], $2::bigint[], $3::bigint[], $4::bigint[], $5::bigint[], $6::bytea[],
                 $7::bytea[], $8::bytea[])
                 new (delivery, destination, attempt, duration_ms, status_code, error, headers, body),
                 LATERAL (SELECT ctid AS place FROM attempt
                          WHERE (delivery_id, destination_id, number) = (new.delivery, new.destination, new.attempt)
                              OFFSET 0) found
             WHERE attempt.ctid = found.place",
            &[
                &deliveries,
                &destinations,
                &numbers,
                &column(ended, |(_, it)| it.duration_ms),
                &column(ended, |(_, it)| it.status_code),
                &column(ended, |(_, it)| it.error),
                &column(ended, |(_, it)| it.headers),
                &column(ended, |(_, it)| it.body),
            ],
        )
    }
}
