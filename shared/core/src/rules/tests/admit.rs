use super::*;
use crate::rules::admit::*;

const TTL: Duration = Duration::from_secs(100);
const OWNER: EventOwner =
    EventOwner { id: DeliveryId(7), first_received_at: NOW, received_at: NOW, is_open: false };
const DUPLICATE: Admission = Admission::DuplicateOf(OWNER.id);

fn candidate(dedupe: Dedupe, arrived_at: Time) -> Candidate<'static> {
    Candidate { arrived_at, dedupe, destinations: &[A, B], filtered_out: &[] }
}

#[test]
fn a_new_event_goes_wherever_it_is_not_filtered_out() {
    let admission = |destinations, filtered_out| {
        admit(&Candidate { destinations, filtered_out, ..candidate(Dedupe::Always, NOW) }, None, TTL, NOW)
            .admission
    };
    assert_eq!(admission(&[A, B], &[A]), Admission::Forwarded(vec![B]));
    assert_eq!(admission(&[A], &[A]), Admission::Captured(Reason::Filtered));
    assert_eq!(admission(&[], &[]), Admission::Captured(Reason::NoDestination));
}

#[test]
fn a_repeat_goes_by_the_endpoints_setting() {
    let decide = |dedupe, is_open, served: &[DestinationId]| {
        let history = EventHistory {
            owner: Some(EventOwner { is_open, ..OWNER }),
            served: served.into(),
            missed: vec![OWNER.id],
        };
        let decision = admit(&candidate(dedupe, NOW), Some(&history), TTL, NOW);
        (decision.admission, decision.resolves.first().copied())
    };
    assert_eq!(decide(Dedupe::Always, true, &[]), (DUPLICATE, None));
    assert_eq!(decide(Dedupe::Off, false, &[A]), (Admission::Forwarded(vec![A, B]), None));
    assert_eq!(decide(Dedupe::UnlessFailed, false, &[]), (DUPLICATE, None));
    assert_eq!(decide(Dedupe::UnlessFailed, true, &[A]), (Admission::Forwarded(vec![B]), Some(OWNER.id)));
    assert_eq!(decide(Dedupe::UnlessFailed, true, &[A, B]), (DUPLICATE, None));
}

#[test]
fn an_id_is_held_from_its_arrival_and_again_from_its_recovery() {
    let recovered_at = NOW + TTL * 10;
    let history =
        EventHistory { owner: Some(EventOwner { received_at: recovered_at, ..OWNER }), ..Default::default() };
    let is_duplicate = |at: Time, now| {
        admit(&candidate(Dedupe::Always, at), Some(&history), TTL, now).admission == DUPLICATE
    };
    let times = [NOW - TTL * 5, NOW + (TTL - SECOND), NOW + TTL, recovered_at, recovered_at + TTL];
    assert_eq!(times.map(|at| is_duplicate(at, recovered_at + TTL)), [true, true, false, true, false]);
    // The clock has gone back by more than the time to live.
    assert!(!is_duplicate(NOW, NOW));
}

#[test]
fn no_part_of_an_events_hash_can_pass_for_another() {
    let hash = |id, rest: &str| EventHash::new(id, &Target(format!("/in/ID{rest}")));
    let all = [hash("e", "/a"), hash("e/a", ""), hash("e", "?/a"), hash("e", "/a?")];
    assert!(all[0] != all[1] && all[0] != all[2] && all[1] != all[2] && all[0] == all[3]);
}
