//! Destinations that are down, and pull destinations.

use std::time::Duration;

use super::fixture::*;

#[test]
fn a_down_destination_is_probed_one_at_a_time_and_at_most_a_minute_apart() {
    let mut store = Fixture::new();
    let endpoint = store.endpoint(EndpointSettings {
        retry: RetryPolicy { max_attempts: 1, ..Default::default() },
        ..Default::default()
    });
    store.destination(
        &endpoint,
        "app",
        DestinationSettings { hold_when_down: true, ..DestinationSettings::new(url("http://app")) },
    );
    let endpoint = store.read(|reader| reader.endpoint(endpoint.id)).unwrap();
    (0..6).for_each(|_| _ = store.receive(&endpoint, None));
    store.claim().into_iter().for_each(|lease| _ = store.settle(lease, RETRY));
    let mut probed = std::collections::BTreeSet::new();
    for _ in 0..6 {
        assert_eq!(store.claim(), []);
        store.pass(Duration::from_secs(60));
        let [probe] = store.claim()[..] else { panic!("one probe is due") };
        assert_eq!(store.claim(), []);
        store.settle(probe, RETRY);
        probed.insert(probe.delivery);
    }
    assert_eq!((probed.len(), store.counts(&endpoint).pending), (6, 6));
    store.pass(Duration::from_secs(60));
    let probe = store.claim()[0];
    let LeaseOutcome::Attempted(failed) = outcome(Verdict::Failed) else { panic!() };
    store.write(|txn| {
        txn.settle(
            probe,
            &LeaseOutcome::Attempted(AttemptReport { status_code: Some(400), ..failed.clone() }),
            1.0,
        )
    });
    assert_eq!(store.claim().len(), 5);
}

#[test]
fn a_pulled_forward_is_no_forwarders_and_dies_after_seven_days() {
    let mut store = Fixture::new();
    let endpoint = store.endpoint(EndpointSettings::default());
    store.destination(&endpoint, "laptop", DestinationSettings::default());
    let endpoint = store.read(|reader| reader.endpoint(endpoint.id)).unwrap();
    let id = store.receive(&endpoint, None);
    assert_eq!(store.claim(), []);
    for (wait, status) in [(7 * 86_400 - 1, Status::Pending), (2, Status::Dead)] {
        store.pass(Duration::from_secs(wait));
        store.do_chores(&SETTINGS);
        assert_eq!(store.summary(id).status, status);
    }
}
