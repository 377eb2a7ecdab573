//! The spool's invariants, where a crash or a lost connection falls between two steps.

use super::fixture::*;

fn open(store: &Fixture, name: &str) -> SpoolFile {
    SpoolFile::open(&store.folder.path().join(name), 1 << 20, &store.database).unwrap()
}

fn add(store: &Fixture, spool: &mut SpoolFile, endpoint: &Endpoint, tickets: std::ops::Range<i64>) {
    let request = |ticket| {
        SpooledRequest::new(store.arrival(endpoint, None).payload, ticket, store.now, Reception::Acknowledged)
    };
    assert!(
        spool.add(&Vec::from_iter(&Vec::from_iter(tickets.map(request)))).unwrap().iter().all(|fits| *fits)
    );
}

fn tickets(spool: &mut SpoolFile) -> Vec<i64> {
    spool.batch_after(0).unwrap().iter().map(|(mark, _)| mark.ticket).collect()
}

fn store_all(
    store: &mut Fixture,
    spool: &mut SpoolFile,
    endpoint: &Endpoint,
    maybe: Option<DeliveryId>,
) -> bool {
    let drained = |(mark, _): (SpoolMark, SpooledRequest)| DrainedRequest {
        arrival: PreparedArrival::new(store.arrival(endpoint, None)),
        mark,
        maybe_stored_as: maybe,
    };
    let batch = Vec::from_iter(spool.batch_after(0).unwrap().into_iter().map(drained));
    store.write(|txn| txn.store_spooled(&spool.id, &batch, batch.last().unwrap().mark, &SETTINGS)).is_some()
}

#[test]
fn the_mark_tells_what_was_stored_before_a_crash_and_misleads_no_copy_of_the_spool() {
    let mut store = Fixture::new();
    let endpoint = store.endpoint(Default::default());
    drop(open(&store, "spool"));
    std::fs::copy(store.folder.path().join("spool"), store.folder.path().join("copy")).unwrap();
    let (mut spool, mut copy) = (open(&store, "spool"), open(&store, "copy"));
    add(&store, &mut spool, &endpoint, 0..3);
    add(&store, &mut copy, &endpoint, 10..14);
    assert!(
        store_all(&mut store, &mut spool, &endpoint, None)
            && store_all(&mut store, &mut spool, &endpoint, None)
    );
    assert_eq!(store.counts(&endpoint).captured, 3);
    add(&store, &mut spool, &endpoint, 3..4);
    drop(spool);

    let mut spool = open(&store, "spool");
    let mark = store.write(|txn| txn.spool_mark(&spool.id)).unwrap();
    spool.remove_through(mark).and(copy.remove_through(mark)).unwrap();
    assert_eq!((tickets(&mut spool), spool.usage.requests), (vec![3], 1));
    assert_eq!(tickets(&mut copy), [10, 11, 12, 13]);
}

#[test]
fn a_commit_of_unknown_result_is_told_by_its_ticket_even_among_equal_requests() {
    let mut store = Fixture::new();
    let (endpoint, mut spool) = (store.endpoint(Default::default()), open(&store, "spool"));
    let mut arrival = store.arrival(&endpoint, None);
    arrival.payload.target.set_ticket(1);
    let id = store.record(&arrival);
    add(&store, &mut spool, &endpoint, 0..3);
    assert!(store_all(&mut store, &mut spool, &endpoint, Some(id)));
    assert_eq!(store.counts(&endpoint).captured, 3);
}

#[test]
fn a_batch_that_was_judged_by_old_settings_moves_nothing() {
    let mut store = Fixture::new();
    let (endpoint, mut spool) = (store.endpoint(Default::default()), open(&store, "spool"));
    add(&store, &mut spool, &endpoint, 0..3);
    store.rename(&endpoint);
    assert!(!store_all(&mut store, &mut spool, &endpoint, None));
    assert_eq!(store.write(|txn| txn.spool_mark(&spool.id)), None);
}

#[test]
fn those_that_are_set_aside_outlast_the_mark_and_come_back_in_order() {
    let mut store = Fixture::new();
    let (endpoint, mut spool) = (store.endpoint(Default::default()), open(&store, "spool"));
    add(&store, &mut spool, &endpoint, 0..5);
    let marks = Vec::from_iter(spool.batch_after(0).unwrap().into_iter().map(|(mark, _)| mark));
    spool.set_aside(&[marks[1], marks[4]]).and(spool.remove_through(marks[3])).and(spool.wipe()).unwrap();
    drop(spool);
    let mut spool = open(&store, "spool");
    assert_eq!((spool.usage.requests, spool.usage.queued()), (2, 0));
    add(&store, &mut spool, &endpoint, 5..6);
    spool.requeue().unwrap();
    add(&store, &mut spool, &endpoint, 6..7);
    assert_eq!(tickets(&mut spool), [5, 1, 4, 6]);
}

#[test]
fn a_database_that_was_rebuilt_with_the_same_ids_takes_the_spool_and_an_older_twin_does_not() {
    let mut store = Fixture::new();
    let (endpoint, mut spool) = (store.endpoint(Default::default()), open(&store, "spool"));
    spool.save_endpoints(&store.read(|reader| reader.known_endpoints())).unwrap();
    store.pass(TTL);
    add(&store, &mut spool, &endpoint, 0..1);
    let belongs = |created_at| spool.belongs_with(&[(endpoint.id, created_at)]).unwrap();
    assert!(belongs(endpoint.created_at) && belongs(store.now + LEASE) && !belongs(store.now - LEASE));
}
