use super::fixture::*;

#[test]
fn a_reader_that_falls_behind_is_told_to_reload() {
    let mut store = Fixture::new();
    let endpoint = store.endpoint(Default::default());
    let cursor = store.read_feed(|reader| reader.cursor());
    let arrival = store.arrival(&endpoint, None);
    store.write(|txn| (0..2500).try_for_each(|_| record(txn, &arrival, &SETTINGS).map(drop)));
    let (changes, cursor) = store.read_feed(|reader| reader.changes(cursor, None));
    assert!(matches!(changes[..], [Change::Resync]));
    let id = store.record(&arrival);
    let (changes, _) = store.read_feed(|reader| reader.changes(cursor, None));
    assert!(matches!(&changes[..], [Change::Delivery(summary)] if summary.id == id));
}

#[test]
fn a_busy_endpoint_makes_only_its_own_readers_reload() {
    let mut store = Fixture::new();
    let [busy, quiet] = [(); 2].map(|()| store.endpoint(Default::default()));
    let cursor = store.read_feed(|reader| reader.cursor());
    (0..2600).for_each(|_| store.rename(&busy));
    let id = store.receive(&quiet, None);
    let changes = |only| store.read_feed(|reader| reader.changes(cursor, only)).0;
    assert!(matches!(&changes(Some(quiet.key))[..], [Change::Delivery(summary)] if summary.id == id));
    assert!([Some(busy.key), None].iter().all(|only| matches!(changes(*only)[..], [Change::Resync])));
    let new_matches = |endpoint| {
        store.read_feed(|reader| reader.new_matches(&Filter { endpoint, ..Default::default() }, cursor, 9))
    };
    assert_eq!([busy.key, quiet.key].map(|key| new_matches(Some(key)).page.is_some()), [false, true]);
}

#[test]
fn new_matches_are_what_arrived_or_changed_and_nothing_older() {
    let mut store = Fixture::new();
    let endpoint = store.endpoint(Default::default());
    store.receive(&endpoint, None);
    let refused = store.record(&store.refused(&endpoint, "e"));
    let filter = Filter { refused: Some(false), status: Some(Status::Captured), ..Default::default() };
    let mut cursor = store.read_feed(|reader| reader.cursor());
    let mut look = |store: &Fixture| -> Vec<DeliveryId> {
        let found = store.read_feed(|reader| reader.new_matches(&filter, cursor, 9));
        cursor = found.cursor;
        found.page.unwrap().deliveries.iter().map(|summary| summary.id).collect()
    };
    assert_eq!(look(&store), []);
    store.recover(&endpoint, TTL, false);
    assert_eq!(look(&store), [store.states()[2].row.id, refused]);
    assert_eq!(look(&store), []);
}
