//! A claim's cost must not grow with a backlog.

use std::time::Duration;

use rusqlite::StatementStatus;

use super::fixture::*;
use crate::store::claim::{DUE_DESTINATIONS, SOONEST_DESTINATIONS};
use crate::store::queue::*;

#[test]
fn each_query_of_a_claim_reads_the_front_of_one_index() {
    let store = Fixture::new();
    let plan = |sql: &str| {
        let explain = format!("EXPLAIN QUERY PLAN {}", sql.replace('?', "1"));
        store.read(|reader| reader.all(&explain, [], |row| row.get::<_, String>(3)))
    };
    for queue in [UNTRIED, LEASES_SOONEST, LEASES_LATEST, RETRIES_SOONEST, RETRIES_OLDEST] {
        assert!(
            matches!(&plan(queue)[..], [step] if step.starts_with("SEARCH forward USING INDEX")),
            "{:?}",
            plan(queue)
        );
    }
    for sql in [DUE_DESTINATIONS, SOONEST_DESTINATIONS] {
        assert!(
            plan(sql)[0].starts_with("SEARCH destination") && plan(sql)[0].contains("destination_due"),
            "{:?}",
            plan(sql)
        );
    }
}

#[test]
fn a_backlog_adds_no_step_to_a_claim() {
    let steps = |backlog: usize| {
        let mut store = Fixture::new();
        let (endpoint, _) = store.relay(EndpointSettings::default());
        let arrival = store.arrival(&endpoint, None);
        store.write(|txn| (0..backlog).try_for_each(|_| txn.record(&arrival, &SETTINGS).map(drop)));
        let count = |store: &Fixture| {
            store.read(|reader| {
                Ok(reader.connection.prepare_cached(UNTRIED)?.reset_status(StatementStatus::VmStep))
            })
        };
        count(&store);
        assert_eq!(store.claim().len(), 9);
        count(&store)
    };
    assert_eq!(steps(50), steps(5000));
}

#[test]
fn a_down_destination_is_probed_one_at_a_time_and_at_most_a_minute_apart() {
    let mut store = Fixture::new();
    let endpoint = store.endpoint(EndpointSettings {
        retry: RetryPolicy { max_attempts: 1, ..Default::default() },
        ..Default::default()
    });
    let shorthand = Shorthand { hold_when_down: true, ..Default::default() };
    store.destination(
        &endpoint,
        "app",
        DestinationSettings { shorthand, ..DestinationSettings::new(url("http://app")) },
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
    store.settle(probe, Verdict::Failed);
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
        store.write(|txn| {
            txn.chores(&SETTINGS, txn.now)?.into_iter().try_for_each(|chore| txn.work_on(chore).map(drop))
        });
        assert_eq!(store.summary(id).status, status);
    }
}
