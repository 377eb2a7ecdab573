//! What the end of an attempt means for its forward and its destination.

use super::rows::ForwardRow;
use crate::model::{Destination, Report, RetryPolicy, Settled, Status, Time, Verdict};

pub struct EndedAttempt<'a> {
    pub report: &'a Report,
    /// The endpoint's; `None` while its settings or the destination's cannot be read.
    pub policy: Option<RetryPolicy>,
    /// False while the destination has other attempts in flight.
    pub is_alone: bool,
    /// The destination has been given another URL since the attempt began.
    pub went_to_old_url: bool,
    /// Uniform in [0, 1].
    pub jitter: f64,
}

/// Whether the result goes to the circuit breaker and does not use up an attempt: the app seems to be down, and the
/// destination has `holdWhenDown`. Only then do `is_alone` and `went_to_old_url` matter.
pub fn is_held(report: &Report, destination: &Destination) -> bool {
    report.shows_app_down() && destination.settings.shorthand.hold_when_down
}

pub fn settle(
    attempt: &EndedAttempt<'_>,
    forward: &mut ForwardRow,
    destination: &mut Destination,
    now: Time,
) -> Settled {
    let &EndedAttempt { report, jitter, .. } = attempt;
    let policy = destination.settings.retry.or(attempt.policy).unwrap_or_default();
    // A wait of zero would spend every attempt at once, so it counts as no request to wait.
    let asked_wait = match report.verdict {
        Verdict::Retry { after } => after.filter(|wait| !wait.is_zero()),
        _ => None,
    };
    let is_held = is_held(report, destination);
    let progress = &mut destination.progress;
    // A request that the script cancelled or failed on never reached the app. It says nothing about the app, so the
    // fault count stays and the next probe may go at once.
    let was_stopped_by_script =
        destination.settings.transform.is_some() && report.status_code.is_none() && !report.shows_app_down();
    progress.note_attempt(report.verdict == Verdict::Delivered);
    if was_stopped_by_script {
        progress.next_probe_at = progress.next_probe_at.min(now);
    } else if !is_held {
        progress.faults = 0;
    } else if !attempt.went_to_old_url {
        progress.note_fault(attempt.is_alone, &policy, asked_wait, jitter, now);
    }

    // Without its policy, no one can say that its attempts have run out.
    let is_counted = !is_held && attempt.policy.is_some();
    let failures = forward.failures + u32::from(is_counted);
    let settled = match (report.verdict, asked_wait) {
        (Verdict::Delivered, _) => Settled::Finished(Status::Delivered),
        (Verdict::Failed, _) => Settled::Finished(Status::Failed),
        _ if destination.deleted => Settled::Finished(Status::Failed),
        _ if is_counted && failures >= policy.max_attempts => Settled::Finished(Status::Dead),
        (_, Some(wait)) => Settled::DueAt(now + wait),
        // The circuit breaker now sets the pace, so the forward needs no wait of its own.
        _ if progress.is_down() => Settled::DueAt(now),
        _ => Settled::DueAt(now + policy.wait(if is_counted { failures } else { forward.attempts }, jitter)),
    };
    match settled {
        Settled::Finished(status) => forward.finish(status),
        Settled::DueAt(due_at) => {
            *forward = ForwardRow {
                is_leased: false,
                lost_in_a_row: 0,
                failures,
                next_attempt_at: Some(due_at),
                ..*forward
            };
        }
        Settled::Superseded => {}
    }
    settled
}

/// Gives back the lease of an attempt that was never started.
pub fn cancel(forward: &mut ForwardRow, now: Time) -> Settled {
    (forward.is_leased, forward.next_attempt_at) = (false, Some(now));
    forward.attempts -= 1;
    Settled::DueAt(now)
}

/// Only the newest attempt may settle its forward, and only once.
pub fn may_settle(forward: &ForwardRow, attempt: u32) -> bool {
    forward.is_leased && forward.attempts == attempt
}
