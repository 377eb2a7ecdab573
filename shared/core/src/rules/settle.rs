//! What the end of an attempt means for its forward and its destination.

use hookshelf_base::{Reason, Status, Time};

use super::rows::ForwardRow;
use crate::model::{AttemptReport, Destination, EndpointSettings, SettledForward, Verdict};
use crate::outbound::SIGNATURE_REFUSALS;

pub struct EndedAttempt<'a> {
    pub report: &'a AttemptReport,
    /// `None` while its settings or the destination's cannot be read.
    pub endpoint: Option<&'a EndpointSettings>,
    /// False while the destination has other attempts in flight.
    pub is_alone: bool,
    /// The destination has been given another URL since the attempt began.
    pub went_to_old_url: bool,
    /// Uniform in [0, 1].
    pub jitter: f64,
}

/// Whether the result goes to the circuit breaker and does not use up an attempt: the app seems to be down, and the
/// destination holds. Only then do `is_alone` and `went_to_old_url` matter.
pub fn is_held(report: &AttemptReport, destination: &Destination, endpoint: &EndpointSettings) -> bool {
    report.shows_app_down() && destination.settings.holds_when_down(endpoint)
}

/// A probe that fails changes nothing but the history.
fn settle_probe(
    report: &AttemptReport,
    forward: &mut ForwardRow,
    destination: &mut Destination,
) -> SettledForward {
    if report.verdict == Verdict::Delivered {
        destination.activity.note_attempt(true);
        destination.activity.faults = 0;
        forward.status = Status::Delivered;
    }
    forward.finish(forward.status);
    SettledForward::Finished(forward.status)
}

pub fn settle(
    attempt: &EndedAttempt<'_>,
    forward: &mut ForwardRow,
    destination: &mut Destination,
    now: Time,
) -> SettledForward {
    let &EndedAttempt { report, jitter, .. } = attempt;
    if report.verdict == Verdict::Cancelled {
        // The app was not asked, so if it is down, the next probe may go at once.
        destination.activity.next_probe_at = destination.activity.next_probe_at.min(now);
        forward.reason = Some(Reason::Cancelled);
        forward.finish(Status::Skipped);
        return SettledForward::Finished(Status::Skipped);
    }
    // Only a signature that can be made again for the app's own URL has such a refusal retried unasked.
    let needs_other_signature = matches!(report.verdict, Verdict::Retry { .. })
        && report.status_code.is_some_and(|code| {
            SIGNATURE_REFUSALS.contains(&code) && !destination.settings.retry_on.contains(&code)
        });
    if forward.is_probe() && needs_other_signature && !forward.is_replayed {
        (forward.is_leased, forward.next_attempt_at) = (false, Some(now));
        return SettledForward::DueAt(now);
    }
    if forward.is_probe() {
        return settle_probe(report, forward, destination);
    }
    let policy = destination.settings.retry.or(attempt.endpoint.map(|it| it.retry)).unwrap_or_default();
    // A wait of zero would spend every attempt at once, so it counts as no request to wait.
    let asked_wait = match report.verdict {
        Verdict::Retry { after } => after.filter(|wait| !wait.is_zero()),
        _ => None,
    };
    let is_held = attempt.endpoint.is_some_and(|endpoint| is_held(report, destination, endpoint));
    let activity = &mut destination.activity;
    // A request that a script or a filter stopped never reached the app. It says nothing about the app, so the fault
    // count stays and the next probe may go at once.
    let was_never_sent = report.status_code.is_none() && !report.shows_app_down();
    if !needs_other_signature {
        activity.note_attempt(report.verdict == Verdict::Delivered);
    }
    if was_never_sent {
        activity.next_probe_at = activity.next_probe_at.min(now);
    } else if !is_held {
        activity.faults = 0;
    } else if !attempt.went_to_old_url {
        activity.note_fault(attempt.is_alone, &policy, asked_wait, jitter, now);
    }

    // Without its policy, no one can say that its attempts have run out.
    let is_counted =
        !is_held && attempt.endpoint.is_some() && !needs_other_signature && !report.is_own_trouble();
    let failures = forward.failures + u32::from(is_counted);
    let settled = match (report.verdict, asked_wait) {
        (Verdict::Delivered, _) => SettledForward::Finished(Status::Delivered),
        _ if forward.is_in_last_attempt() => SettledForward::Finished(Status::Skipped),
        (Verdict::Failed, _) => SettledForward::Finished(Status::Failed),
        _ if destination.deleted => SettledForward::Finished(Status::Failed),
        _ if is_counted && failures >= policy.max_attempts => SettledForward::Finished(Status::Dead),
        _ if needs_other_signature => SettledForward::DueAt(now),
        (_, Some(wait)) => SettledForward::DueAt(now + wait),
        // The circuit breaker now sets the pace, so the forward needs no wait of its own.
        _ if activity.is_down() => SettledForward::DueAt(now),
        _ => SettledForward::DueAt(
            now + policy.wait(if is_counted { failures } else { forward.attempts }, jitter),
        ),
    };
    match settled {
        SettledForward::Finished(status) => forward.finish(status),
        SettledForward::DueAt(due_at) => {
            *forward = ForwardRow {
                is_leased: false,
                lost_in_a_row: 0,
                failures,
                next_attempt_at: Some(due_at),
                ..*forward
            };
        }
        SettledForward::Superseded => {}
    }
    settled
}

/// Gives back the lease of an attempt that was never started.
pub fn give_back(forward: &mut ForwardRow, now: Time) -> SettledForward {
    (forward.is_leased, forward.next_attempt_at) = (false, Some(now));
    forward.attempts -= 1;
    if forward.is_in_last_attempt() {
        forward.finish(Status::Skipped);
        return SettledForward::Finished(Status::Skipped);
    }
    SettledForward::DueAt(now)
}

/// Only the newest attempt may settle its forward, and only once.
pub fn may_settle(forward: &ForwardRow, attempt: u32) -> bool {
    forward.is_leased && forward.attempts == attempt
}
