//! The history of attempts. A lease names an attempt: its delivery, its destination and its number.

use std::time::Duration;

use hookshelf_base::Time;
use hookshelf_core::model::{ForwardKey, Lease};

use crate::Result;
use crate::backend::Rows;
use crate::compression::{AttemptResponse, BaseResponse, StoredResponse};
use crate::sql::{Change, Named, Row, Table, values};

pub(crate) struct AttemptRow {
    pub lease: Lease,
    /// The destination's at the time, with its secret masked.
    pub url: String,
    pub started_at: Time,
    pub duration_ms: Option<i64>,
    pub status_code: Option<u16>,
    pub error: Option<String>,
}

/// What a list shows of a forward's newest attempt.
#[derive(Default)]
pub(crate) struct LastAttempt {
    pub status_code: Option<u16>,
    pub duration_ms: Option<i64>,
}

pub enum AttemptChange {
    /// Adds an attempt. With an `error`, the row is only a last line in the history that says why no
    /// attempt was made.
    Start {
        url: String,
        error: Option<&'static str>,
    },
    Lose {
        error: &'static str,
    },
    Finish {
        duration: Duration,
        status_code: Option<u16>,
        error: Option<String>,
        response: StoredResponse,
    },
    Remove,
}

fn attempt(row: &Row<'_>) -> Result<AttemptRow> {
    Ok(AttemptRow {
        lease: Lease {
            delivery: row.get("delivery_id")?,
            destination: row.get("destination_id")?,
            attempt: row.get("number")?,
        },
        url: row.get("url")?,
        started_at: row.get("started_at")?,
        duration_ms: row.get("duration_ms")?,
        status_code: row.get("status_code")?,
        error: row.get("error")?,
    })
}

fn forward_key(key: &ForwardKey) -> [Named<'static>; 2] {
    values![delivery_id: key.delivery, destination_id: key.destination]
}

impl dyn Rows + '_ {
    /// For each forward the newest `limit`, newest first.
    pub(crate) fn attempts(&self, forwards: &[ForwardKey], limit: usize) -> Result<Vec<Vec<AttemptRow>>> {
        let sql = "SELECT delivery_id, destination_id, number, url, started_at, duration_ms, status_code, error FROM attempt
                   WHERE delivery_id = :delivery_id AND destination_id = :destination_id ORDER BY number DESC LIMIT :limit";
        let keys = forwards
            .iter()
            .map(|it| values![delivery_id: it.delivery, destination_id: it.destination, limit]);
        self.each(Table::Attempt, sql, keys, attempt)
    }

    /// For each forward; `None` if it has no attempt.
    pub(crate) fn last_attempts(&self, forwards: &[ForwardKey]) -> Result<Vec<Option<LastAttempt>>> {
        let sql = "SELECT status_code, duration_ms FROM attempt
                   WHERE delivery_id = :delivery_id AND destination_id = :destination_id ORDER BY number DESC LIMIT 1";
        self.one_each(Table::Attempt, sql, forwards.iter().map(forward_key), |row| {
            Ok(LastAttempt { status_code: row.get("status_code")?, duration_ms: row.get("duration_ms")? })
        })
    }

    pub(crate) fn responses(&self, attempts: &[Lease]) -> Result<Vec<Option<StoredResponse>>> {
        let sql = "SELECT response_headers AS headers, response_body AS bytes, NULL AS base FROM attempt
                   WHERE delivery_id = :delivery_id AND destination_id = :destination_id AND number = :number
                       AND response_headers IS NOT NULL
                   UNION ALL SELECT NULL, bytes, base FROM response
                   WHERE delivery_id = :delivery_id AND destination_id = :destination_id AND number = :number
                   LIMIT 1";
        self.one_each(Table::Attempt, sql, attempts.iter().map(|it| attempt_values!(it)), |row| {
            Ok(match row.get("headers")? {
                Some(headers) => StoredResponse::Plain(AttemptResponse { headers, body: row.get("bytes")? }),
                None => StoredResponse::Compressed { bytes: row.get("bytes")?, base: row.get("base")? },
            })
        })
    }

    /// For each forward, the newest response that can serve as a compression dictionary.
    pub(crate) fn base_responses(&self, forwards: &[ForwardKey]) -> Result<Vec<Option<BaseResponse>>> {
        let sql = "SELECT number, bytes FROM response
                   WHERE delivery_id = :delivery_id AND destination_id = :destination_id AND number = (
                       SELECT coalesce(base, number) FROM response
                       WHERE delivery_id = :delivery_id AND destination_id = :destination_id ORDER BY number DESC LIMIT 1)";
        self.one_each(Table::Response, sql, forwards.iter().map(forward_key), |row| {
            Ok(BaseResponse { attempt: row.get("number")?, bytes: row.get("bytes")? })
        })
    }

    /// An operation changes each attempt once at most, so the kinds of change can be written apart.
    pub(crate) fn write_attempts(&self, changes: &[(Lease, AttemptChange)], now: Time) -> Result<()> {
        let (mut started, mut lost, mut finished) = (Vec::new(), Vec::new(), Vec::new());
        let (mut large_responses, mut removed) = (Vec::new(), Vec::new());
        for (lease, change) in changes {
            match change {
                AttemptChange::Start { url, error } => {
                    started.push(attempt_values!(lease, url, started_at: now, error: *error))
                }
                AttemptChange::Lose { error } => lost.push(attempt_values!(lease, error: *error)),
                AttemptChange::Remove => removed.push(attempt_values!(lease)),
                AttemptChange::Finish { duration, status_code, error, response } => {
                    let small = match response {
                        StoredResponse::Plain(small) => Some(small),
                        // In SQLite, an attempt's row of over about 1 KB would take a whole page more.
                        StoredResponse::Compressed { bytes, base } => {
                            large_responses.push(attempt_values!(lease, base: *base, bytes));
                            None
                        }
                    };
                    finished.push(attempt_values!(
                        lease,
                        duration_ms: duration.as_millis() as i64,
                        status_code: *status_code,
                        error,
                        response_headers: small.map(|it| &it.headers.0),
                        response_body: small.and_then(|it| it.body.as_ref())
                    ));
                }
            }
        }
        // A probe takes the number of the last line that said why no attempt was made.
        self.change(Table::Attempt, Change::InsertOrReplace, started)?;
        self.change(Table::Attempt, Change::Update, lost)?;
        self.change(Table::Attempt, Change::Update, finished)?;
        self.change(Table::Response, Change::Insert, large_responses)?;
        self.change(Table::Attempt, Change::Delete, removed)
    }
}
