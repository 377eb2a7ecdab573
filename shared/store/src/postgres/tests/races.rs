//! Two hosts at once. In each race the first has done its work and not yet committed when the second begins.

use std::sync::mpsc::channel;
use std::thread::scope;
use std::time::Duration;

use hookshelf_process::settings::Settings;

use crate::tests::fixture;
use crate::tests::fixture::*;

struct Hosts {
    store: Fixture,
    other: Writer,
    endpoint: Endpoint,
    destination: Destination,
}

impl Hosts {
    fn new(settings: DestinationSettings) -> Self {
        let mut store = Fixture::on_postgres();
        let endpoint = store.endpoint(Default::default());
        let destination = store.destination(&endpoint, "app", settings);
        let other = Writer::open(&store.database, Durability::Unsynced).unwrap();
        Self { endpoint: store.reread(&endpoint), store, other, destination }
    }

    /// The first commits once the second has either committed or come to wait for a lock.
    fn race<A, B: Send>(
        &mut self,
        first: impl FnOnce(&mut Txn<'_>) -> Result<A>,
        second: impl FnOnce(&mut Txn<'_>) -> Result<B> + Send,
    ) -> (A, B) {
        let Self { store: Fixture { writer, now, schema, .. }, other, .. } = self;
        let (schema, now, (start, started)) = (schema.as_ref().unwrap(), *now, channel());
        let waiting = format!(
            "SELECT 1 FROM pg_stat_activity WHERE application_name = '{}' AND wait_event_type = 'Lock'",
            schema.name
        );
        scope(|scope| {
            let rival = scope.spawn(move || {
                started.recv().unwrap();
                other.write(|txn| at(now, txn, second)).unwrap()
            });
            let won = writer.write(|txn| -> Result<A> {
                let result = at(now, txn, first)?;
                start.send(()).unwrap();
                // Each read keeps the server from ending the transaction as idle.
                until(|| {
                    txn.session_end(b"").is_err() || rival.is_finished() || !schema.run(&waiting).is_empty()
                });
                Ok(result)
            });
            drop(start);
            (won.unwrap(), rival.join().unwrap())
        })
    }

    fn receive(&mut self) -> DeliveryId {
        self.store.receive(&self.endpoint, None)
    }

    fn arrival(&self, event_id: Option<&str>) -> Arrival {
        self.store.arrival(&self.endpoint, event_id)
    }

    fn failed_delivery(&mut self) -> DeliveryId {
        self.receive();
        let lease = self.store.claim()[0];
        self.store.settle(lease, Verdict::Failed);
        lease.delivery
    }
}

fn at<T>(now: Time, txn: &mut Txn<'_>, work: impl FnOnce(&mut Txn<'_>) -> Result<T>) -> Result<T> {
    txn.now = now;
    work(txn)
}

fn app() -> DestinationSettings {
    DestinationSettings::new(url("http://app"))
}

fn record(arrival: &Arrival) -> impl Fn(&mut Txn<'_>) -> Result<Recorded> + Copy {
    move |txn| fixture::record(txn, arrival, &SETTINGS)
}

fn claim(txn: &mut Txn<'_>) -> Result<Vec<Lease>> {
    Ok(txn.claim(&Slots::new(10), LEASE)?.iter().map(|claim| claim.lease).collect())
}

fn settle(lease: Lease, verdict: Verdict) -> impl Fn(&mut Txn<'_>) -> Result<SettledForward> {
    move |txn| txn.settle(lease, &outcome(verdict), 1.0)
}

#[test]
#[ignore = "needs PostgreSQL"]
fn ids_are_in_order_of_commit_and_one_event_is_forwarded_once() {
    let mut hosts = Hosts::new(app());
    let arrival = hosts.arrival(Some("evt_1"));
    let sees_first = |txn: &mut Txn<'_>| {
        Ok((fixture::record(txn, &arrival, &SETTINGS)?, txn.list(&Filter::default(), 9)?.deliveries.len()))
    };
    let (Recorded::Stored { id: first, status: Status::Pending }, (Recorded::Stored { id, status }, listed)) =
        hosts.race(record(&arrival), sees_first)
    else {
        panic!("both are stored")
    };
    assert_eq!((id, status, listed), (first.next(), Status::Duplicate, 2));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_room_for_unverified_requests_is_not_given_out_twice() {
    let mut hosts = Hosts::new(app());
    let (refused, settings) = (
        hosts.store.refused(&hosts.endpoint, "e"),
        Settings { max_unverified_bytes: 400, ..Default::default() },
    );
    let record = |txn: &mut Txn<'_>| fixture::record(txn, &refused, &settings);
    assert!(matches!(hosts.race(record, record), (Recorded::Stored { .. }, Recorded::Dropped { .. })));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_forwarder_that_found_the_queue_empty_does_not_strand_an_arrival() {
    for arrival_is_first in [false, true] {
        let mut hosts = Hosts::new(app());
        hosts.receive();
        let (lease, arrival) = (hosts.store.claim()[0], hosts.arrival(None));
        if arrival_is_first {
            hosts.race(record(&arrival), settle(lease, Verdict::Delivered));
        } else {
            hosts.race(settle(lease, Verdict::Delivered), record(&arrival));
        }
        assert_eq!(hosts.store.claim().len(), 1);
        assert_eq!(
            hosts.store.counts(&hosts.endpoint),
            Counts { pending: 1, delivered: 1, ..Default::default() }
        );
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_arrival_does_not_rewind_a_rate_or_a_destinations_faults() {
    let mut hosts =
        Hosts::new(DestinationSettings { max_per_second: Some(1.0), hold_when_down: true, ..app() });
    hosts.receive();
    let arrival = hosts.arrival(None);
    let (_, leases) = hosts.race(record(&arrival), claim);
    assert_eq!((leases.len(), hosts.store.claim().len()), (1, 0));
    hosts.race(record(&arrival), settle(leases[0], RETRY));
    let destination = hosts.store.read(|reader| reader.destination(hosts.destination.id)).unwrap();
    assert_eq!((destination.activity.faults, destination.pending), (1, 3));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn two_forwarders_share_no_lease_and_break_no_limit() {
    let limited = DestinationSettings { max_concurrency: Some(2), ..app() };
    for (settings, allowed) in
        [(app(), 3), (limited, 2), (DestinationSettings { ordered: Ordered::All(true), ..app() }, 1)]
    {
        let mut hosts = Hosts::new(settings);
        (0..3).for_each(|_| _ = hosts.receive());
        let (first, second) = hosts.race(claim, claim);
        assert_eq!([first.len(), second.len(), hosts.store.claim().len()], [allowed, 0, 0]);
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn two_listeners_that_wait_for_the_lock_see_each_others_lease() {
    let mut hosts = Hosts::new(DestinationSettings::default());
    let (only, id) = (hosts.receive(), hosts.destination.id);
    let pull = |txn: &mut Txn<'_>| {
        Ok(txn.claim_pulled(id, url("http://laptop"), LEASE)?.map(|claim| claim.lease.delivery))
    };
    assert_eq!(hosts.race(pull, pull), (Some(only), None));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_late_settle_does_not_overwrite_a_takeover() {
    let mut hosts = Hosts::new(app());
    hosts.receive();
    let late = hosts.store.claim()[0];
    hosts.store.pass(LEASE);
    let (taken_over, settled) = hosts.race(claim, settle(late, Verdict::Failed));
    assert_eq!((taken_over[0].attempt, settled), (2, SettledForward::Superseded));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn two_destinations_that_finish_at_once_finish_their_delivery() {
    let mut hosts = Hosts::new(app());
    hosts.store.destination(&hosts.endpoint, "audit", app());
    hosts.endpoint = hosts.store.reread(&hosts.endpoint);
    let id = hosts.receive();
    let leases = hosts.store.claim();
    hosts.race(settle(leases[0], Verdict::Delivered), settle(leases[1], Verdict::Delivered));
    assert_eq!(hosts.store.summary(id).status, Status::Delivered);
    assert_eq!(hosts.store.counts(&hosts.endpoint), Counts { delivered: 1, ..Default::default() });
    assert_eq!(hosts.store.read(|reader| reader.attempt_totals()).by_result[0].1, 2);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn one_change_of_settings_does_not_undo_another() {
    let mut hosts = Hosts::new(app());
    let id = hosts.endpoint.id;
    let change = |edit: fn(&mut EndpointSettings)| {
        move |txn: &mut Txn<'_>| {
            txn.lock_configuration()?;
            let before = txn.route_of(txn.endpoint(id)?.unwrap())?;
            let mut after = before.clone();
            edit(&mut after.endpoint.settings);
            txn.save_routes(&[(Some(&before), &after)])
        }
    };
    hosts.race(
        change(|settings| settings.name = "renamed".into()),
        change(|settings| settings.dedupe = Dedupe::Off),
    );
    let settings = hosts.store.reread(&hosts.endpoint).settings;
    assert_eq!((settings.name.as_str(), settings.dedupe), ("renamed", Dedupe::Off));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn nothing_is_stored_for_an_endpoint_that_is_being_deleted() {
    let mut hosts = Hosts::new(app());
    let (key, arrival) = (hosts.endpoint.key, hosts.arrival(None));
    assert_eq!(hosts.race(|txn| txn.delete_endpoint(key), record(&arrival)).1, Recorded::Stale);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn two_bulk_replays_send_a_delivery_once() {
    let mut hosts = Hosts::new(app());
    hosts.failed_delivery();
    let key = hosts.endpoint.key;
    let replay = |txn: &mut Txn<'_>| replay_missed(txn, key);
    assert_eq!(hosts.race(replay, replay), (1, 0));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_payload_stays_for_a_new_replay_and_goes_with_its_last_two_sharers() {
    let mut hosts = Hosts::new(app());
    let original = hosts.failed_delivery();
    let replay_one = |id| move |txn: &mut Txn<'_>| Ok(replay(txn, id, &ReplayTo::Destinations)?.unwrap());
    let (copy, _) = hosts.race(replay_one(original), |txn| txn.delete_delivery(original));
    assert!(hosts.store.read(|reader| reader.payload(copy)).is_some());
    let second = hosts.store.write(replay_one(copy));
    hosts.race(|txn| txn.delete_delivery(copy), |txn| txn.delete_delivery(second));
    assert_eq!((hosts.store.rows("payload"), hosts.store.counts(&hosts.endpoint)), (0, Counts::default()));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_removal_counts_a_delivery_as_the_settle_before_it_left_it() {
    let mut hosts = Hosts::new(app());
    let id = hosts.receive();
    let lease = hosts.store.claim()[0];
    hosts.race(settle(lease, Verdict::Failed), |txn| txn.delete_delivery(id));
    assert_eq!(hosts.store.counts(&hosts.endpoint), Counts::default());
    assert_eq!(hosts.store.read(|reader| reader.destination(hosts.destination.id)).unwrap().pending, 0);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn two_housekeepers_remove_a_delivery_once() {
    let mut hosts = Hosts::new(app());
    hosts.receive();
    let lease = hosts.store.claim()[0];
    hosts.store.settle(lease, Verdict::Delivered);
    let settings =
        hookshelf_process::settings::Settings { retention: Some(Duration::ZERO), ..Default::default() };
    let later = hosts.store.now + Duration::from_secs(1);
    let expired =
        hosts.store.read(|reader| Retention::default().find_expired(reader, &settings, later)).remove(0);
    assert_eq!(hosts.race(|txn| txn.remove_expired(&expired), |txn| txn.remove_expired(&expired)), (1, 0));
    assert_eq!(hosts.store.counts(&hosts.endpoint), Counts::default());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_long_wait_for_a_lock_is_not_taken_for_a_step_of_the_clock() {
    let mut hosts = Hosts::new(app());
    (0..2).for_each(|_| _ = hosts.receive());
    let leases = hosts.store.claim();
    let lease_end = hosts.store.summary(leases[1].delivery).next_attempt_at;
    let waited = Duration::from_secs(3);
    hosts.store.now = hosts.store.now - waited;
    hosts.store.write(|txn| {
        txn.began -= waited;
        settle(leases[0], Verdict::Delivered)(txn)
    });
    assert_eq!(hosts.store.summary(leases[1].delivery).next_attempt_at, lease_end);
}
