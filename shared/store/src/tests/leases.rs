use std::time::Duration;

use super::fixture::*;

const MS: Duration = Duration::from_millis(1);

fn with_attempts(max_attempts: u32) -> EndpointSettings {
    EndpointSettings { retry: RetryPolicy { max_attempts, ..Default::default() }, ..Default::default() }
}

#[test]
fn a_claim_hides_its_row_until_the_lease_ends() {
    let mut store = Fixture::new();
    let (endpoint, _) = store.relay(Default::default());
    let id = store.receive(&endpoint, None);
    let first = store.claim()[0];
    store.pass(LEASE - MS);
    assert_eq!(store.claim(), []);
    store.pass(MS);
    let second = store.claim()[0];
    assert_eq!((first.attempt, second.attempt), (1, 2));

    assert_eq!(store.settle(first, Verdict::Failed), SettledForward::Superseded);
    assert_eq!(store.settle(second, Verdict::Delivered), SettledForward::Finished(Status::Delivered));
    assert_eq!(store.settle(second, Verdict::Failed), SettledForward::Superseded);
    let history = store.read(|reader| reader.details(id)).unwrap().attempt_history;
    assert!(history[0].error.as_ref().unwrap().contains("lost") && history[1].error.is_none());
    assert_eq!(store.counts(&endpoint), Counts { delivered: 1, ..Default::default() });
}

#[test]
fn retries_back_off_and_end_dead() {
    let mut store = Fixture::new();
    let (endpoint, _) = store.relay(with_attempts(3));
    store.receive(&endpoint, None);
    for wait in [1, 5].map(Duration::from_secs) {
        let lease = store.claim()[0];
        assert_eq!(store.settle(lease, RETRY), SettledForward::DueAt(store.now + wait));
        assert_eq!(store.read(|reader| reader.next_due(&Slots::new(1))), Some(store.now + wait));
        store.pass(wait);
    }
    let lease = store.claim()[0];
    assert_eq!(store.settle(lease, RETRY), SettledForward::Finished(Status::Dead));
    assert_eq!(store.counts(&endpoint), Counts { dead: 1, unresolved: 1, ..Default::default() });
    assert_eq!(store.read(|reader| reader.next_due(&Slots::new(1))), None);
}

#[test]
fn lost_attempts_spend_nothing_but_three_in_a_row_are_the_end() {
    let mut store = Fixture::new();
    let (endpoint, _) = store.relay(with_attempts(2));
    let id = store.receive(&endpoint, None);
    let lose = |store: &mut Fixture, times| {
        for _ in 0..times {
            assert_eq!(store.claim().len(), 1);
            store.pass(LEASE);
        }
    };
    lose(&mut store, 2);
    let lease = store.claim()[0];
    assert!(matches!(store.settle(lease, RETRY), SettledForward::DueAt(_)));
    store.pass(LEASE);
    lose(&mut store, 3);
    assert_eq!(store.claim(), []);
    assert_eq!((store.summary(id).status, store.summary(id).attempts), (Status::Dead, 6));
}

#[test]
fn an_attempt_that_never_started_leaves_no_trace() {
    let mut store = Fixture::new();
    let (endpoint, _) = store.relay(Default::default());
    store.receive(&endpoint, None);
    let lease = store.claim()[0];
    store.write(|txn| txn.settle(lease, &LeaseOutcome::NotStarted, 0.0));
    assert_eq!(store.rows("attempt"), 0);
    assert_eq!(store.claim(), [lease]);
}

#[test]
fn busy_destinations_leave_a_slot_for_the_others() {
    let mut store = Fixture::new();
    let relays = [(); 3].map(|()| store.relay(Default::default()));
    for _ in 0..20 {
        store.receive(&relays[0].0, None);
        store.receive(&relays[1].0, None);
    }
    let mut slots = Slots::new(7);
    let claims = store.claim_into(&mut slots);
    let of_first = claims.iter().filter(|claim| claim.lease.destination == relays[0].1.id).count();
    assert_eq!((claims.len(), of_first), (6, 3));
    assert_eq!(store.read(|reader| reader.next_due(&slots)), None);

    let id = store.receive(&relays[2].0, None);
    assert_eq!(store.read(|reader| reader.next_due(&slots)), Some(store.now));
    assert_eq!(
        store.claim_into(&mut slots).iter().map(|claim| claim.lease.delivery).collect::<Vec<_>>(),
        [id]
    );
}

#[test]
fn a_single_slot_goes_round_however_old_a_backlog_is() {
    let mut store = Fixture::new();
    let (old, _) = store.relay(Default::default());
    let (new, _) = store.relay(Default::default());
    let backlog = [(); 5].map(|()| store.receive(&old, None));
    store.pass(LEASE);
    let fresh = store.receive(&new, None);
    let turns = [(); 3].map(|()| {
        store.pass(MS);
        store.claim_into(&mut Slots::new(1))[0].lease.delivery
    });
    assert_eq!(turns, [backlog[0], fresh, backlog[1]]);
}

#[test]
fn deleting_a_destination_fails_what_waits_and_lets_attempts_end() {
    let mut store = Fixture::new();
    let (endpoint, destination) = store.relay(Default::default());
    (0..3).for_each(|_| _ = store.receive(&endpoint, None));
    let leases = store.claim();
    let waiting: Vec<_> = (0..250).map(|_| store.receive(&endpoint, None)).collect();
    store.write(|txn| txn.delete_destination(&destination));
    store.do_chores(&SETTINGS);
    assert_eq!(store.counts(&endpoint).pending, 3);
    assert_eq!(store.claim(), []);

    assert_eq!(store.settle(leases[0], Verdict::Delivered), SettledForward::Finished(Status::Delivered));
    assert_eq!(store.settle(leases[1], RETRY), SettledForward::Finished(Status::Failed));
    store.pass(LEASE);
    assert_eq!(store.do_chores(&SETTINGS), 1);
    assert_eq!(
        store.counts(&endpoint),
        Counts { delivered: 1, failed: 252, unresolved: 252, ..Default::default() }
    );
    let forwards = store.read(|reader| reader.details(waiting[249])).unwrap().forwards;
    assert!(forwards[0].error.as_ref().unwrap().contains("destination was deleted"));
    assert!(!store.read(|reader| Ok(!reader.chores(&SETTINGS, store.now)?.is_empty())));
}

#[test]
fn a_hundred_destinations_that_hang_leave_a_healthy_one_its_nine_slots() {
    let mut store = Fixture::new();
    let (hanging, mut slots) = (store.endpoint(Default::default()), Slots::automatic());
    for number in 0..100 {
        store.destination(
            &hanging,
            &number.to_string(),
            DestinationSettings::new(url(&format!("http://{number}.test"))),
        );
    }
    let (hanging, (healthy, _)) = (store.reread(&hanging), store.relay(Default::default()));
    (0..12).for_each(|_| _ = store.receive(&hanging, None));
    assert_eq!(store.claim_into(&mut slots).len(), 900);
    assert_eq!(store.read(|reader| reader.next_due(&slots)), None);
    (0..12).for_each(|_| _ = store.receive(&healthy, None));
    assert_eq!(store.claim_into(&mut slots).len(), 9);
}

#[test]
fn a_higher_limit_takes_effect_while_attempts_hang() {
    let mut store = Fixture::new();
    let ((endpoint, mut destination), mut slots) = (store.relay(Default::default()), Slots::automatic());
    (0..30).for_each(|_| _ = store.receive(&endpoint, None));
    assert_eq!(store.claim_into(&mut slots).len(), 9);
    for (limit, more) in [(None, 0), (Some(20), 11)] {
        destination.settings.max_concurrency = limit;
        store.save(&destination);
        assert_eq!(store.read(|reader| reader.next_due(&slots)).is_some(), more > 0);
        assert_eq!(store.claim_into(&mut slots).len(), more);
    }
}

#[test]
fn when_memory_is_short_small_bodies_pass_and_large_ones_wait_without_a_spin() {
    let mut store = Fixture::new();
    let (mut slots, relays) = (Slots::automatic(), [(); 4].map(|()| store.relay(Default::default()).0));
    for (endpoint, size) in relays.iter().zip([60 << 20, 60 << 20, 60 << 20, 10]) {
        let mut arrival = store.arrival(endpoint, None);
        arrival.payload.body = vec![0; size].into();
        store.record(&arrival);
    }
    let claims = store.claim_into(&mut slots);
    assert_eq!(claims.iter().map(|claim| claim.size).collect::<Vec<_>>(), [60 << 20, 60 << 20, 10]);
    assert_eq!(store.read(|reader| reader.next_due(&slots)), Some(store.now + LEASE));
    slots.release(&claims[0]);
    assert_eq!(store.claim_into(&mut slots).len(), 1);
}
