use std::time::Duration;

use super::fixture::*;

fn deduping(dedupe: Dedupe) -> EndpointSettings {
    EndpointSettings { dedupe, ..Default::default() }
}

#[test]
fn an_event_id_is_remembered_per_endpoint_until_it_expires() {
    let mut store = Fixture::new();
    let (endpoint, _) = store.relay(deduping(Dedupe::Always));
    let (other, _) = store.relay(deduping(Dedupe::Always));
    let first = store.receive(&endpoint, Some("e"));
    let elsewhere = store.receive(&other, Some("e"));
    store.pass(TTL - Duration::from_millis(1));
    let repeat = store.receive(&endpoint, Some("e"));
    store.pass(Duration::from_millis(1));
    let late = store.receive(&endpoint, Some("e"));
    let repeat_of_late = store.receive(&endpoint, Some("e"));
    let links = [elsewhere, repeat, late, repeat_of_late].map(|id| store.summary(id).duplicate_of);
    assert_eq!(links, [None, Some(first), None, Some(late)]);
}

#[test]
fn an_event_id_outlives_its_delivery() {
    let mut store = Fixture::new();
    let (endpoint, _) = store.relay(deduping(Dedupe::Always));
    let first = store.receive(&endpoint, Some("e"));
    store.write(|txn| txn.remove_batch(&[first]));
    let repeat = store.receive(&endpoint, Some("e"));
    assert_eq!(store.summary(repeat).duplicate_of, Some(first));
    assert!(repeat > first);
    assert_eq!(store.claim(), []);
}

#[test]
fn unless_failed_forwards_one_repeat_and_resolves_the_first_copy() {
    let mut store = Fixture::new();
    let (endpoint, _) = store.relay(deduping(Dedupe::UnlessFailed));
    let first = store.receive(&endpoint, Some("e"));
    let while_pending = store.receive(&endpoint, Some("e"));
    let lease = store.claim()[0];
    store.settle(lease, Verdict::Failed);
    let [second, third] = [(); 2].map(|()| store.receive(&endpoint, Some("e")));
    let links = [while_pending, second, third].map(|id| store.summary(id).duplicate_of);
    assert_eq!(links, [Some(first), None, Some(second)]);
    assert!(!store.summary(first).unresolved);
}

#[test]
fn a_request_checked_against_old_settings_is_not_stored() {
    let mut store = Fixture::new();
    let endpoint = store.endpoint(Default::default());
    let arrival = store.arrival(&endpoint, None);
    store.write(|txn| txn.update_endpoint(endpoint.key, &deduping(Dedupe::Off)));
    assert_eq!(store.write(|txn| txn.record(&arrival, &SETTINGS)), Recorded::Stale);
    assert_eq!(store.rows("payload"), 0);
}

#[test]
fn order_is_that_of_commit_and_time_filters_hold_when_the_clock_goes_back() {
    let mut store = Fixture::new();
    let endpoint = store.endpoint(Default::default());
    let noon = store.now;
    let hour = Duration::from_secs(3600);
    let ids = [noon, noon + hour, noon - hour, noon].map(|now| {
        store.now = now;
        store.receive(&endpoint, None)
    });
    let list = |since, until| -> Vec<DeliveryId> {
        let page = store.read(|reader| reader.list(&Filter { since, until, ..Default::default() }, 10));
        page.deliveries.iter().map(|summary| summary.id).collect()
    };
    assert_eq!(list(None, None), [ids[3], ids[2], ids[1], ids[0]]);
    assert_eq!(list(None, Some(noon)), [ids[2]]);
    assert_eq!(list(Some(noon), Some(noon + hour)), [ids[3], ids[0]]);
}

#[test]
fn a_payload_goes_with_the_last_delivery_that_shares_it() {
    let mut store = Fixture::new();
    let (endpoint, _) = store.relay(Default::default());
    let first = store.receive(&endpoint, None);
    let copy = store.write(|txn| txn.replay(first, &ReplayTo::Destinations, None)).unwrap();
    store.write(|txn| txn.remove_batch(&[first]));
    assert_eq!(store.read(|reader| reader.payload(copy)).unwrap().body, "{}");
    store.write(|txn| txn.remove_batch(&[copy]));
    assert_eq!(store.rows("payload"), 0);
    assert_eq!(store.counts(&endpoint), Counts::default());
}

#[test]
fn a_deleted_endpoint_is_gone_at_once_and_leaves_no_row() {
    let mut store = Fixture::new();
    let (endpoint, _) = store.relay(Default::default());
    let ids: Vec<_> = (0..450).map(|n| store.receive(&endpoint, Some(&n.to_string()))).collect();
    store.write(|txn| txn.remove_batch(&ids[449..]));
    let in_flight = store.claim()[0];
    store.write(|txn| txn.delete_endpoint(endpoint.key));
    assert!(store.read(|reader| reader.summary(ids[0])).is_none());
    assert_eq!(store.claim(), []);
    assert_eq!(store.settle(in_flight, RETRY), Settled::Superseded);

    let mut batches = 0;
    while store.write(|txn| txn.purge_deleted()) {
        batches += 1;
    }
    assert!(batches >= 3);
    for table in ["destination", "payload", "delivery", "forward", "attempt", "seen", "tally"] {
        assert_eq!(store.rows(table), 0, "{table}");
    }
}

#[test]
fn a_reader_that_falls_behind_is_told_to_reload() {
    let mut store = Fixture::new();
    let endpoint = store.endpoint(Default::default());
    let cursor = store.read(|reader| reader.cursor());
    let arrival = store.arrival(&endpoint, None);
    store.write(|txn| (0..2500).try_for_each(|_| txn.record(&arrival, &SETTINGS).map(drop)));
    let (changes, cursor) = store.read(|reader| reader.changes(cursor, None));
    assert!(matches!(changes[..], [Change::Resync]));
    let id = store.record(&arrival);
    let (changes, _) = store.read(|reader| reader.changes(cursor, None));
    assert!(matches!(&changes[..], [Change::Delivery(summary)] if summary.id == id));
}
