use std::time::Duration;

use super::fixture::*;

#[test]
fn a_request_checked_against_old_settings_is_not_stored() {
    let mut store = Fixture::new();
    let endpoint = store.endpoint(Default::default());
    let arrival = store.arrival(&endpoint, None);
    store.rename(&endpoint);
    assert_eq!(store.write(|txn| record(txn, &arrival, &SETTINGS)), Recorded::Stale);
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
    let copy = store.write(|txn| replay(txn, first, &ReplayTo::Destinations)).unwrap();
    store.delete(first);
    assert_eq!(store.read(|reader| reader.payload(copy)).unwrap().body, "{}");
    store.delete(copy);
    assert_eq!(store.rows("payload"), 0);
    assert_eq!(store.counts(&endpoint), Counts::default());
}

#[test]
fn a_deleted_endpoint_is_gone_at_once_and_leaves_no_row() {
    let mut store = Fixture::new();
    let (endpoint, _) = store.relay(Default::default());
    let ids: Vec<_> = (0..450).map(|n| store.receive(&endpoint, Some(&n.to_string()))).collect();
    store.delete(ids[449]);
    let in_flight = store.claim()[0];
    store.write(|txn| txn.delete_endpoint(endpoint.key));
    assert!(store.read(|reader| reader.summary(ids[0])).is_none());
    assert_eq!(store.claim(), []);
    assert_eq!(store.settle(in_flight, RETRY), SettledForward::Superseded);

    assert!(store.do_chores(&SETTINGS) >= 3);
    for table in ["destination", "payload", "delivery", "forward", "attempt", "remembered_event", "tally"] {
        assert_eq!(store.rows(table), 0, "{table}");
    }
}

#[test]
fn a_one_off_url_goes_with_its_last_delivery() {
    let mut store = Fixture::new();
    let endpoint = store.endpoint(Default::default());
    let (id, to) = (store.receive(&endpoint, None), ReplayTo::Url(url("http://user:password@app")));
    let copies = [(); 2].map(|()| store.write(|txn| replay(txn, id, &to)).unwrap());
    for (copy, left) in copies.into_iter().zip([1, 0]) {
        store.delete(copy);
        assert_eq!(store.rows("destination"), left);
    }
}

#[test]
fn a_clearing_passes_what_a_listener_pins_only_once() {
    let mut store = Fixture::new();
    let (endpoint, _) = store.relay(Default::default());
    let laptop = store.destination(&endpoint, "laptop", DestinationSettings::default());
    let mut arrival = store.arrival(&store.reread(&endpoint), None);
    for filtered_out in [vec![], vec![laptop.id]] {
        arrival.filtered_out = filtered_out;
        (0..300).for_each(|_| _ = store.record(&arrival));
    }
    for claim in store.claim_into(&mut Slots::new(1000)) {
        store.settle(claim.lease, Verdict::Delivered);
    }
    let mut clearing = BulkDelete::new(endpoint.key, store.read(|reader| reader.last_delivery_id()));
    let mut left = Vec::new();
    while !clearing.is_done() {
        let batch = store.read(|reader| clearing.plan(reader));
        clearing = store.write(|txn| clearing.write(txn, &batch));
        left.push(store.counts(&endpoint).delivered);
    }
    assert_eq!(left, [600, 500, 300]);
}

#[test]
fn a_plan_that_was_made_under_old_settings_is_not_carried_out() {
    let mut store = Fixture::new();
    let (endpoint, _) = store.relay(Default::default());
    let id = store.receive(&endpoint, None);
    let lease = store.claim()[0];
    store.settle(lease, Verdict::Failed);
    let single = store.read(|reader| reader.plan_replay(id, &ReplayTo::Destinations, None, None)).unwrap();
    let mut bulk =
        store.read(|reader| BulkReplay::start(reader, endpoint.key, Selection::default(), Filter::default()));
    let batch = store.read(|reader| bulk.plan(reader, store.now)).unwrap();
    store.rename(&endpoint);
    assert_eq!(store.write(|txn| txn.replay_as_planned(&single)), PlannedReplay::Outdated);
    store.write(|txn| bulk.write(txn, &batch));
    assert!(!bulk.is_done() && store.summary(id).unresolved);

    // Another call does the work between this one's plan and its write.
    let batch = store.read(|reader| bulk.plan(reader, store.now)).unwrap();
    store.write(|txn| replay(txn, id, &ReplayTo::Destinations)).unwrap();
    store.write(|txn| bulk.write(txn, &batch));
    assert_eq!((bulk.is_done(), bulk.counts.queued, store.rows("delivery")), (true, 0, 2));
}

#[test]
fn a_search_goes_by_the_bytes_that_arrived_and_pages_through_every_match() {
    let mut store = Fixture::new();
    let endpoints = [(); 3].map(|()| store.endpoint(Default::default()));
    let mut expected = Vec::new();
    for number in 0..600 {
        let mut arrival = store.arrival(&endpoints[number % 3], None);
        arrival.payload.body = format!("{} <{}>", "compressible ".repeat(50), number % 7).into();
        let id = store.record(&arrival);
        expected.extend((number % 7 == 3).then_some(id));
    }
    let (mut filter, mut found) =
        (Filter { text: Some("compressible  <3>".into()), ..Default::default() }, Vec::new());
    loop {
        let page = store.read(|reader| reader.list(&filter, 20));
        assert!(page.deliveries.iter().all(|summary| summary.size == 654));
        found.extend(page.deliveries.iter().map(|summary| summary.id));
        let Some(before) = page.next_before else { break };
        filter.before = Some(before);
    }
    found.reverse();
    assert_eq!(found, expected);
}

#[test]
fn a_failed_transaction_leaves_nothing() {
    let mut store = Fixture::new();
    let (endpoint, _) = store.relay(Default::default());
    let arrival = store.arrival(&endpoint, Some("e"));
    let failed =
        store.writer.write(|txn| record(txn, &arrival, &SETTINGS).and(Err::<(), _>(StoreError::Full)));
    assert_eq!(failed, Err(StoreError::Full));
    let id = store.record(&arrival);
    assert_eq!(store.summary(id).status, Status::Pending);
    assert_eq!(store.counts(&endpoint), Counts { pending: 1, ..Default::default() });
}
