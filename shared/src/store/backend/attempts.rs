//! The history of attempts. A lease names an attempt: its delivery, its destination and its number.

use std::time::Duration;

use crate::model::{ForwardKey, Lease, Time};
use crate::store::Result;
use crate::store::compression::{BaseResponse, StoredResponse};

pub struct AttemptRow {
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
pub struct LastAttempt {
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

pub trait AttemptRows {
    /// For each forward the newest `limit`, newest first.
    fn attempts(&self, forwards: &[ForwardKey], limit: usize) -> Result<Vec<Vec<AttemptRow>>>;
    /// For each forward; `None` if it has no attempt.
    fn last_attempts(&self, forwards: &[ForwardKey]) -> Result<Vec<Option<LastAttempt>>>;
    fn responses(&self, attempts: &[Lease]) -> Result<Vec<Option<StoredResponse>>>;
    /// For each forward, the newest response that can serve as a compression dictionary.
    fn base_responses(&self, forwards: &[ForwardKey]) -> Result<Vec<Option<BaseResponse>>>;

    /// In order.
    fn write_attempts(&self, changes: &[(Lease, AttemptChange)], now: Time) -> Result<()>;
}
