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
    store.delete(first);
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
fn an_event_id_is_a_repeat_only_at_the_same_sub_path_and_query() {
    for is_deleted in [false, true] {
        let mut store = Fixture::new();
        let (endpoint, _) = store.relay(deduping(Dedupe::Always));
        let send = |store: &mut Fixture, rest: &str| {
            let mut arrival = store.arrival(&endpoint, Some("e"));
            arrival.payload.target.0 += rest;
            let id = store.record(&arrival);
            let duplicate_of = store.summary(id).duplicate_of;
            if is_deleted {
                store.delete(id);
            }
            (id, duplicate_of)
        };
        let urls = ["", "?version=a", "?version=b", "/a", "/a?b", "/ab"];
        let firsts = urls.map(|rest| send(&mut store, rest));
        assert_eq!(firsts.map(|(_, duplicate_of)| duplicate_of), [None; 6]);
        assert_eq!(urls.map(|rest| send(&mut store, rest).1), firsts.map(|(id, _)| Some(id)));
    }
}

#[test]
fn repeats_within_one_batch_are_found() {
    let mut store = Fixture::new();
    let (endpoint, _) = store.relay(deduping(Dedupe::Always));
    let batch = ["a", "b", "a"].map(|id| PreparedArrival::new(store.arrival(&endpoint, Some(id))));
    store.write(|txn| txn.record_all(&batch.each_ref(), &SETTINGS));
    let states = store.states();
    assert_eq!(
        states.iter().map(|it| it.row.duplicate_of).collect::<Vec<_>>(),
        [None, None, Some(states[0].row.id)]
    );
}

#[test]
fn who_has_had_an_event_is_remembered_in_whatever_order_its_deliveries_go() {
    for (is_replayed, is_copy_first) in [(true, false), (true, true), (false, false)] {
        let mut store = Fixture::new();
        let (endpoint, _) = store.relay(deduping(Dedupe::UnlessFailed));
        let failing = store.destination(&endpoint, "b", DestinationSettings::new(url("http://b"))).id;
        let endpoint = store.reread(&endpoint);
        let mut ids = vec![store.receive(&endpoint, Some("e"))];
        for lease in store.claim() {
            store.settle(
                lease,
                if lease.destination == failing { Verdict::Failed } else { Verdict::Delivered },
            );
        }
        if is_replayed {
            ids.push(store.write(|txn| replay(txn, ids[0], &ReplayTo::Destination(failing))).unwrap());
            let lease = store.claim()[0];
            store.settle(lease, Verdict::Delivered);
        }
        ids.rotate_left(usize::from(is_copy_first));
        ids.into_iter().for_each(|id| store.delete(id));
        store.receive(&endpoint, Some("e"));
        let sent_to: Vec<_> = store.claim().iter().map(|lease| lease.destination).collect();
        assert_eq!(sent_to, if is_replayed { vec![] } else { vec![failing] });
    }
}

#[test]
fn recovery_follows_the_endpoints_dedupe_and_the_time_to_live_as_of_arrival() {
    for (dedupe, apart, released) in
        [(Dedupe::Off, TTL / 2, 2), (Dedupe::Always, TTL / 2, 1), (Dedupe::Always, TTL, 2)]
    {
        let mut store = Fixture::new();
        let (endpoint, _) = store.relay(deduping(dedupe));
        let (first_arrival, first) = (store.now, store.record(&store.refused(&endpoint, "e")));
        store.pass(apart);
        store.record(&store.refused(&endpoint, "e"));
        store.pass(TTL * 5);
        for is_dry_run in [true, false] {
            let counts = store.recover(&endpoint, TTL, is_dry_run);
            assert_eq!((counts.released, counts.duplicates), (released, 2 - released), "{dedupe:?}");
        }
        let copy = store.read(|reader| reader.details(first)).unwrap().replays[0];
        store.delete(first);
        let copy = store.summary(copy);
        assert_eq!((copy.first_received_at, copy.received_at), (first_arrival, store.now));
    }
}
