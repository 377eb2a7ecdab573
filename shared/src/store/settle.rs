//! Records how an attempt ended, and decides what becomes of its forward.

use std::time::Duration;

use super::changes::Notice;
use super::delivery_ids::ID_TIME_SHIFT;
use super::destinations::DELETED;
use super::queue::LEASES_SOONEST;
use super::{Lease, Result, Route, Txn};
use crate::model::{EndpointKey, Headers, Status, Time};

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

impl Report {
    /// How much of an answer's body, and of its headers, the history keeps.
    pub const KEPT_BODY_BYTES: usize = 8 << 10;

    /// A connection fault, a timeout, or a proxy's word that nothing is behind it.
    fn shows_app_down(&self) -> bool {
        matches!((self.verdict, self.status_code), (Verdict::Retry { .. }, None | Some(502..=504)))
    }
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
        let Some(endpoint) =
            self.working_destination(lease.destination)?.map(|destination| destination.endpoint)
        else {
            return Ok(Settled::Superseded);
        };
        self.ledger.notices.insert(Notice::Delivery(endpoint, lease.delivery));
        match outcome {
            Outcome::Attempted(report) => self.settle_attempt(lease, endpoint, report, failures, jitter),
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

    /// Updates the destination's progress, and gives what the report means for the forward, with its
    /// new number of failures.
    fn decide(
        &mut self,
        lease: Lease,
        route: &Route,
        report: &Report,
        failures: u32,
        jitter: f64,
    ) -> Result<(Settled, u32)> {
        let (now, is_fault) = (self.now, report.shows_app_down());
        let is_alone = is_fault && self.front(LEASES_SOONEST, lease.destination, 2)?.len() == 1;
        let sent_to = if is_fault { self.attempt_url(lease)? } else { None };
        let Some(destination) = self.working_destination(lease.destination)? else {
            return Ok((Settled::Superseded, failures));
        };
        let policy = destination.settings.retry.unwrap_or(route.endpoint.settings.retry);
        let is_held = is_fault && destination.settings.shorthand.hold_when_down;
        let is_repointed =
            destination.settings.url.is_some() && sent_to.is_some_and(|url| url != destination.shown_url());
        let (was_down, progress) = (destination.progress.is_down(), &mut destination.progress);
        progress.note_attempt(report.verdict == Verdict::Delivered);
        match report.verdict {
            Verdict::Retry { .. } if is_held && is_repointed => {}
            Verdict::Retry { after } if is_held => progress.note_fault(is_alone, &policy, after, jitter, now),
            _ => progress.faults = 0,
        }
        let (is_down, failures) = (progress.is_down(), failures + u32::from(!is_held));
        let settled = match report.verdict {
            Verdict::Delivered => Settled::Finished(Status::Delivered),
            Verdict::Failed => Settled::Finished(Status::Failed),
            Verdict::Retry { .. } if destination.deleted => Settled::Finished(Status::Failed),
            Verdict::Retry { .. } if !is_held && failures >= policy.max_attempts => {
                Settled::Finished(Status::Dead)
            }
            Verdict::Retry { after: Some(after) } => Settled::DueAt(now + after),
            // It goes to the back, and waits only for the app to return.
            Verdict::Retry { .. } if is_down => Settled::DueAt(now),
            Verdict::Retry { .. } => {
                Settled::DueAt(now + policy.wait(if is_held { lease.attempt } else { failures }, jitter))
            }
        };
        if is_down != was_down {
            self.ledger.notices.insert(Notice::Endpoint(route.endpoint.key));
        }
        Ok((settled, failures))
    }

    fn attempt_url(&self, lease: Lease) -> Result<Option<String>> {
        self.value(
            "SELECT url FROM attempt WHERE delivery_id = ? AND destination_id = ? AND number = ?",
            (lease.delivery, lease.destination, lease.attempt),
        )
    }

    fn settle_attempt(
        &mut self,
        lease: Lease,
        endpoint: EndpointKey,
        report: &Report,
        failures: u32,
        jitter: f64,
    ) -> Result<Settled> {
        let Some(route) = self.route(endpoint)? else { return Ok(Settled::Superseded) };
        let (settled, failures) = self.decide(lease, &route, report, failures, jitter)?;
        self.count_attempt(report, self.now.since(Time(lease.delivery.0 >> ID_TIME_SHIFT)));
        let mut error = report.error.clone();
        if settled == Settled::Finished(Status::Failed) && report.verdict != Verdict::Failed {
            error = Some(format!("{} {DELETED}", error.unwrap_or_default()));
        }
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
