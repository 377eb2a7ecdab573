//! Records how an attempt ended, and decides what becomes of its forward.

use std::time::Duration;

use super::changes::Notice;
use super::destinations::DELETED;
use super::{Lease, Result, Txn};
use crate::model::{Destination, Headers, Status, Time};

/// What the destination's answer, or the lack of one, calls for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Delivered,
    Failed,
    /// `after` is the wait that the destination asked for.
    Retry {
        after: Option<Duration>,
    },
}

#[derive(Clone, Debug)]
pub struct Report {
    pub verdict: Verdict,
    pub duration: Duration,
    pub status_code: Option<u16>,
    pub error: Option<String>,
    pub response_headers: Headers,
    pub response_body: Option<Vec<u8>>,
}

#[derive(Clone, Debug)]
pub enum Outcome {
    Attempted(Report),
    /// Nothing was sent, so the attempt is struck out and the forward is due again.
    NotStarted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Settled {
    Finished(Status),
    DueAt(Time),
    /// A newer attempt exists, or the delivery is gone. Nothing was changed.
    Superseded,
}

impl Txn<'_> {
    /// `jitter` is uniform in [0, 1].
    pub fn settle(&mut self, lease: Lease, outcome: &Outcome, jitter: f64) -> Result<Settled> {
        let key = (lease.delivery, lease.destination, lease.attempt);
        let failures: Option<u32> = self.value(
            "SELECT failures FROM forward WHERE delivery_id = ? AND destination_id = ? AND attempts = ? AND leased",
            key,
        )?;
        let Some(failures) = failures else { return Ok(Settled::Superseded) };
        let Some(destination) = self.any_destination(lease.destination)? else {
            return Ok(Settled::Superseded);
        };
        self.ledger.touch(destination.id, 0);
        self.ledger.notices.insert(Notice::Delivery(destination.endpoint, lease.delivery));
        match outcome {
            Outcome::Attempted(report) => {
                self.settle_attempt(lease, &destination, report, failures + 1, jitter)
            }
            Outcome::NotStarted => {
                self.run(
                    "DELETE FROM attempt WHERE delivery_id = ? AND destination_id = ? AND number = ?",
                    key,
                )?;
                self.run(
                    "UPDATE forward SET leased = 0, attempts = attempts - 1, next_attempt_at = ?
                     WHERE delivery_id = ? AND destination_id = ?",
                    (self.now, lease.delivery, lease.destination),
                )?;
                Ok(Settled::DueAt(self.now))
            }
        }
    }

    fn settle_attempt(
        &mut self,
        lease: Lease,
        destination: &Destination,
        report: &Report,
        failures: u32,
        jitter: f64,
    ) -> Result<Settled> {
        let Some(route) = self.route(destination.endpoint)? else { return Ok(Settled::Superseded) };
        let policy = route.endpoint.settings.retry;
        let mut error = report.error.clone();
        let settled = match report.verdict {
            Verdict::Delivered => Settled::Finished(Status::Delivered),
            Verdict::Failed => Settled::Finished(Status::Failed),
            Verdict::Retry { .. } if destination.deleted => {
                error = Some(format!("{} {DELETED}", error.unwrap_or_default()));
                Settled::Finished(Status::Failed)
            }
            Verdict::Retry { .. } if failures >= policy.max_attempts => Settled::Finished(Status::Dead),
            Verdict::Retry { after } => {
                Settled::DueAt(self.now + after.unwrap_or(policy.wait(failures, jitter)))
            }
        };
        self.run(
            "UPDATE attempt SET duration_ms = ?, status_code = ?, error = ?, response_headers = ?, response_body = ?
             WHERE delivery_id = ? AND destination_id = ? AND number = ?",
            (
                report.duration.as_millis() as i64,
                report.status_code,
                error,
                &report.response_headers,
                &report.response_body,
                lease.delivery,
                lease.destination,
                lease.attempt,
            ),
        )?;
        match settled {
            Settled::Finished(status) => self.finish_forward(lease.forward(), status)?,
            Settled::DueAt(due_at) => {
                self.run(
                    "UPDATE forward SET leased = 0, lost_in_a_row = 0, failures = ?, next_attempt_at = ?
                     WHERE delivery_id = ? AND destination_id = ?",
                    (failures, due_at, lease.delivery, lease.destination),
                )?;
            }
            Settled::Superseded => {}
        }
        Ok(settled)
    }
}
