//! When the clock goes back, nothing waits for longer than it was meant to.

use std::time::Duration;

use super::fixture::*;

const HOUR: Duration = Duration::from_secs(3600);

/// Sets the clock back, does what a forwarder does, and gives how long it must then wait.
fn wait_after_step(store: &mut Fixture) -> Duration {
    store.now = store.now - HOUR;
    assert!(store.read(|reader| reader.has_clock_gone_back(store.now)));
    store.write(|txn| txn.follow_clock());
    assert!(!store.read(|reader| reader.has_clock_gone_back(store.now)));
    store.read(|reader| reader.next_due(&Slots::new(10))).unwrap().since(store.now)
}

fn relay_with(settings: DestinationSettings, deliveries: usize) -> (Fixture, Endpoint, Destination) {
    let mut store = Fixture::new();
    let endpoint = store.endpoint(Default::default());
    let destination = store.destination(&endpoint, "app", settings);
    let endpoint = store.reread(&endpoint);
    (0..deliveries).for_each(|_| _ = store.receive(&endpoint, None));
    (store, endpoint, destination)
}

fn app() -> DestinationSettings {
    DestinationSettings::new(url("http://app"))
}

#[test]
fn an_arrival_a_lease_and_a_retry() {
    let (mut store, ..) = relay_with(app(), 1);
    assert_eq!(wait_after_step(&mut store), Duration::ZERO);
    let lease = store.claim()[0];
    assert_eq!(wait_after_step(&mut store), LEASE);
    store.settle(lease, RETRY);
    assert_eq!(wait_after_step(&mut store), Duration::from_secs(1));
}

#[test]
fn a_rate_whether_or_not_anything_waits() {
    let (mut store, endpoint, _) = relay_with(DestinationSettings { max_per_second: Some(2.0), ..app() }, 2);
    let first = store.claim()[0];
    assert_eq!(wait_after_step(&mut store), Duration::from_millis(500));
    store.pass(Duration::from_millis(500));
    for lease in [first, store.claim()[0]] {
        store.settle(lease, Verdict::Delivered);
    }
    store.now = store.now - HOUR;
    store.receive(&endpoint, None);
    assert_eq!(store.claim(), []);
    store.pass(Duration::from_millis(500));
    assert_eq!(store.claim().len(), 1);
}

#[test]
fn the_probe_of_a_destination_that_is_down() {
    let (mut store, ..) = relay_with(DestinationSettings { hold_when_down: true, ..app() }, 5);
    store.claim().into_iter().for_each(|lease| _ = store.settle(lease, RETRY));
    assert_eq!(wait_after_step(&mut store), Duration::from_secs(1));
}

#[test]
fn a_listeners_retry() {
    let (mut store, _, laptop) = relay_with(DestinationSettings::default(), 1);
    let pull = |store: &mut Fixture| store.write(|txn| txn.claim_pulled(laptop.id, url("http://app"), LEASE));
    let due_at = |store: &Fixture| {
        store.read(|reader| reader.due_at(&reader.destination(laptop.id)?.unwrap(), store.now))
    };
    let lease = pull(&mut store).unwrap().lease;
    store.settle(lease, RETRY);
    store.now = store.now - HOUR;
    assert_eq!(due_at(&store), Some(store.now));
    assert!(pull(&mut store).is_none());
    assert_eq!(due_at(&store), Some(store.now + Duration::from_secs(1)));
}

#[test]
fn a_forwarder_that_died_before_the_step_is_not_alive_after_it() {
    let mut store = Fixture::new();
    store.write(|txn| txn.forwarder_seen("a", 0, &Default::default()));
    let alive = |now| store.read(|reader| reader.status(now)).forwarders.len();
    assert_eq!([store.now, store.now - HOUR].map(alive), [1, 0]);
}
