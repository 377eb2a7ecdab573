use super::*;
use crate::rules::settle::*;

const POLICY: Option<RetryPolicy> =
    Some(RetryPolicy { max_attempts: 3, base_ms: 1000, factor: 2.0, max_delay_ms: 9000 });

/// Settles this many attempts in a row that get this status and this `Retry-After`.
fn fail<const N: usize>(
    to: &mut Destination,
    policy: Option<RetryPolicy>,
    status: u16,
    after: Option<Duration>,
) -> [SettledForward; N] {
    let (response_headers, verdict) = (Headers::default(), Verdict::Retry { after });
    let report = AttemptReport {
        verdict,
        duration: SECOND,
        status_code: Some(status),
        error: None,
        response_headers,
        response_body: None,
    };
    let endpoint = policy.map(|retry| EndpointSettings { retry, ..Default::default() });
    let mut forward = forward(A, Status::Pending);
    [(); N].map(|()| {
        crate::rules::schedule::lease(&mut forward, NOW);
        assert!(may_settle(&forward, forward.attempts) && !may_settle(&forward, forward.attempts - 1));
        let attempt = EndedAttempt {
            report: &report,
            endpoint: endpoint.as_ref(),
            is_alone: true,
            went_to_old_url: false,
            jitter: 1.0,
        };
        settle(&attempt, &mut forward, to, NOW)
    })
}

fn after(seconds: u32) -> SettledForward {
    SettledForward::DueAt(NOW + SECOND * seconds)
}

#[test]
fn the_apps_wait_wins_unless_it_is_zero() {
    let (dead, mut to) = (SettledForward::Finished(Status::Dead), destination(A, |_| {}));
    assert_eq!(fail(&mut to, POLICY, 503, Some(SECOND * 7)), [after(7), after(7), dead]);
    assert_eq!(fail(&mut to, POLICY, 503, Some(Duration::ZERO)), [after(1), after(2), dead]);
    assert_eq!(fail(&mut to, POLICY, 503, None), [after(1), after(2), dead]);
}

#[test]
fn a_held_destination_spends_no_attempts_and_goes_down_at_the_fifth_fault() {
    let mut held = destination(A, |it| it.hold_when_down = true);
    assert_eq!(fail(&mut held, POLICY, 503, None), [after(1), after(2), after(4), after(8), after(0)]);
    assert_eq!(held.state(), DestinationState::Down);
    assert_eq!(fail(&mut held, POLICY, 500, None), [after(1)]);
    assert_eq!(held.state(), DestinationState::Active);
}

#[test]
fn nothing_dies_while_its_policy_cannot_be_read() {
    let settled: [SettledForward; 20] = fail(&mut destination(A, |_| {}), None, 500, None);
    assert_eq!(settled[19], after(300));
}

#[test]
fn a_transform_that_cannot_be_run_does_not_count_as_an_outage() {
    let held = destination(A, |it| it.hold_when_down = true);
    assert!(!is_held(
        &AttemptReport::unsent(Verdict::RETRY_UNSENT, None),
        &held,
        &EndpointSettings::default()
    ));
    assert!(is_held(
        &AttemptReport::unsent(Verdict::Retry { after: None }, None),
        &held,
        &EndpointSettings::default()
    ));
}
