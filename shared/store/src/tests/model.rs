//! Random histories, with the store's promises checked after each step: several endpoints, event ids,
//! subjects, turns, delays, debouncing, batches, listeners, replays, `autoReplay`, cancelling, dismissing, recovery,
//! deletion, erasure, retention, and a clock that sometimes goes back.

mod lines;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use hookshelf_core::rules::failures::missed_by;
use hookshelf_core::rules::lines::Lining;
use hookshelf_core::rules::rows::ForwardRow;
use hookshelf_core::rules::withdraw::Withdrawal;
use hookshelf_process::clock;
use hookshelf_process::settings::Settings;
use hookshelf_signature::OneOrMore;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::fixture::*;

const HOUR: Duration = Duration::from_secs(3600);
/// The default policy's longest wait, which is longer than a lease, a probe's and the rate's.
const LONGEST_WAIT: Duration = Duration::from_secs(300);
const DEDUPES: [Dedupe; 3] = [Dedupe::Always, Dedupe::UnlessFailed, Dedupe::Off];

const VERDICTS: [Verdict; 9] = {
    use Verdict::{Cancelled, Delivered, Failed};
    [Delivered, Delivered, Delivered, Cancelled, Failed, Failed, RETRY, RETRY, RETRY]
};

/// An endpoint, an event id and a query.
type EventName = (EndpointKey, String, String);

/// A request's two subject headers, its account and its event's time.
type SentLabels = ([Option<u8>; 2], Option<u8>, i64);

struct World {
    store: Fixture,
    settings: Settings,
    random: StdRng,
    endpoints: Vec<Endpoint>,
    /// The deliveries that exist, as of the last check.
    stored: BTreeMap<DeliveryId, DeliveryState>,
    /// Those that were deleted, as they stood then.
    deleted: Vec<DeliveryState>,
    erased: BTreeSet<DeliveryId>,
    /// By payload.
    queries: HashMap<DeliveryId, String>,
    /// By payload.
    labels: HashMap<DeliveryId, SentLabels>,
    /// Attempts that were started and not settled, the lost ones too.
    started: Vec<Claim>,
    last_start: HashMap<DestinationId, Time>,
    has_clock_stepped: bool,
    /// The dead letters that `autoReplay` has replayed.
    auto_replayed: BTreeSet<(DeliveryId, DestinationId)>,
}

fn header_selector(name: &str) -> Option<OneOrMore> {
    Some(OneOrMore::One(format!("header:{name}")))
}

impl World {
    fn new(seed: u64) -> Self {
        let mut store = Fixture::new();
        let endpoints = DEDUPES
            .map(|dedupe| {
                let [account, subject, event_time] = ["account", "subject0", "time"].map(header_selector);
                store.endpoint(EndpointSettings {
                    dedupe,
                    account,
                    subject,
                    event_time,
                    ..Default::default()
                })
            })
            .into();
        let settings =
            Settings { dedupe_ttl: HOUR * 100_000, retention: Some(LEASE * 3), ..Default::default() };
        let (stored, deleted, queries, started, last_start, has_clock_stepped) = Default::default();
        let random = StdRng::seed_from_u64(seed);
        Self {
            store,
            settings,
            random,
            endpoints,
            stored,
            deleted,
            queries,
            started,
            last_start,
            has_clock_stepped,
            auto_replayed: BTreeSet::new(),
            labels: HashMap::new(),
            erased: BTreeSet::new(),
        }
    }

    fn destinations(&self) -> Vec<Destination> {
        self.endpoints
            .iter()
            .flat_map(|endpoint| self.store.read(|reader| reader.destinations(endpoint.key)))
            .collect()
    }

    fn pending_at(&self, destination: DestinationId) -> impl Iterator<Item = &ForwardRow> {
        let forwards = self.stored.values().flat_map(|delivery| &delivery.forwards);
        forwards.filter(move |forward| forward.key.destination == destination && forward.is_pending())
    }

    fn random_settings(&mut self, kind: DestinationKind) -> DestinationSettings {
        let random = &mut self.random;
        let by = [OrderedBy::Subject, OrderedBy::Subject, OrderedBy::Account].map(Ordered::By);
        let ordered = if random.random_bool(0.35) {
            *by.choose(random).unwrap()
        } else {
            Ordered::All(random.random_bool(0.25))
        };
        DestinationSettings {
            fair: !ordered.is_one_at_a_time() && random.random_bool(0.25),
            delay_ms: random.random_bool(0.2).then_some(1500),
            debounce: random.random_bool(0.25).then_some(Debounce { wait_ms: 1000, max_wait_ms: Some(3000) }),
            url: (kind == DestinationKind::Push).then(|| url("http://app")),
            paused: random.random_bool(0.15),
            ordered,
            max_concurrency: random.random_bool(0.4).then(|| random.random_range(1..4)),
            max_per_second: random.random_bool(0.3).then_some(2.0),
            auto_replay: Some(random.random_bool(0.7)),
            retry: Some(RetryPolicy { max_attempts: 2, ..Default::default() }),
            hold_when_down: random.random_bool(0.4),
            ..Default::default()
        }
    }

    /// Gives what says whether a delivery may be gone after it.
    fn step(&mut self) -> Box<dyn Fn(&DeliveryState) -> bool> {
        let endpoint = self.endpoints.choose(&mut self.random).unwrap().clone();
        let delivery = Vec::from_iter(self.stored.keys().copied()).choose(&mut self.random).copied();
        let destination = self.destinations().choose(&mut self.random).cloned();
        match (self.random.random_range(0..200), delivery, destination) {
            (_, _, None) | (0..4, ..) => {
                let kind =
                    if self.random.random_bool(0.25) { DestinationKind::Pull } else { DestinationKind::Push };
                let (name, settings) = (self.random.random::<u32>().to_string(), self.random_settings(kind));
                self.store.destination(&endpoint, &name, settings);
            }
            (4, _, Some(destination)) => self.store.write(|txn| txn.delete_destination(&destination)),
            (5..12, _, Some(destination)) => {
                let settings = self.random_settings(destination.kind);
                self.store.save(&Destination { settings, ..destination });
            }
            (12..18, Some(id), _) => {
                self.store.delete(id);
                return Box::new(move |gone| gone.row.id == id);
            }
            (18, ..) => {
                self.store.write(|txn| {
                    let clearing = BulkDelete::new(endpoint.key, txn.last_delivery_id()?);
                    let batch = clearing.plan(**txn)?;
                    clearing.write(txn, &batch)
                });
                return Box::new(move |gone| {
                    gone.row.endpoint == endpoint.key && !gone.has_pending_forward()
                });
            }
            (19..22 | 190..200, ..) => {
                // Other chores may finish a delivery, but then it is too new for retention.
                self.do_chores();
                let before = self.store.now - LEASE * 3;
                return Box::new(move |gone| gone.row.finished_at.is_some_and(|at| at < before));
            }
            (22..27, Some(id), _) => _ = self.store.write(|txn| replay(txn, id, &ReplayTo::Destinations)),
            (27..29, ..) => drop(self.store.write(|txn| replay_missed(txn, endpoint.key))),
            (29..32 | 187..190, ..) => self.store.pass(LEASE),
            (32, ..) => self.step_clock_back(),
            (33..50, ..) => self.store.pass(Duration::from_millis(self.random.random_range(0..2000))),
            (182, Some(id), _) => {
                while self.store.write(|txn| txn.erase(&[id])) > 0 {}
                let left = Vec::from_iter(self.store.states().iter().map(|it| it.row.id));
                self.erased.extend(self.stored.keys().filter(|id| !left.contains(id)));
                // A refused request has no event id, and shares its payload with what was recovered of it.
                let rows = || self.stored.values().map(|it| &it.row);
                let erased = &self.stored[&id].row;
                let event =
                    rows().find_map(|it| it.event.id.as_ref().filter(|_| it.payload == erased.payload));
                let of_event = rows().filter(|it| {
                    it.endpoint == erased.endpoint && event.is_some() && it.event.id.as_ref() == event
                });
                let payloads = of_event.chain([erased]).flat_map(|it| [Some(it.payload), it.split_of]);
                let mut payloads = Vec::from_iter(payloads.flatten());
                payloads.extend(rows().filter(|it| it.id == erased.payload).filter_map(|it| it.split_of));
                return Box::new(move |gone| payloads.contains(&gone.row.payload));
            }
            (183, ..) => {
                let mut after = self.store.read(|reader| reader.usable_route(endpoint.key)).unwrap();
                let before = after.clone();
                after.endpoint.settings.subject =
                    header_selector(&format!("subject{}", self.random.random_range(0..2)));
                self.store.write(|txn| txn.save_routes(&[(Some(&before), &after)]));
            }
            (184..187, id, Some(destination)) => self.withdraw(&destination, id),
            (50..75, ..) => self.arrive(&endpoint, false),
            (75..80, ..) => self.arrive_in_batch(&endpoint),
            (80..84, ..) => self.arrive(&endpoint, true),
            (84..110, ..) => drop(self.claim()),
            (110..125, _, Some(destination)) => drop(self.pull(&destination)),
            _ if self.started.is_empty() => {}
            _ => {
                let claim = self.started.swap_remove(self.random.random_range(0..self.started.len()));
                let verdict = *VERDICTS.choose(&mut self.random).unwrap();
                self.store.settle(claim.lease, verdict);
            }
        }
        Box::new(|_| false)
    }

    /// Works as two receivers that both saw the same chores, and checks what they replayed.
    fn do_chores(&mut self) {
        let seen = self.store.read(|reader| reader.chores(&self.settings, self.store.now));
        self.store.do_chores(&self.settings);
        seen.into_iter().for_each(|chore| _ = self.store.write(|txn| txn.work_on(chore)));
        let destinations = self.destinations();
        for copy in self.store.states().iter().filter(|it| !self.stored.contains_key(&it.row.id)) {
            let ([forward], Some(original)) = (&copy.forwards[..], copy.row.replay_of) else {
                panic!("{copy:?}")
            };
            let id = forward.key.destination;
            let before = self.stored[&original].forwards.iter().find(|it| it.key.destination == id).unwrap();
            assert!(before.is_dead_letter() && before.status == Status::Dead, "{before:?}");
            assert!(self.auto_replayed.insert((original, id)), "it was replayed twice");
            let settings = &destinations.iter().find(|it| it.id == id).unwrap().settings;
            assert!(settings.auto_replay != Some(false) && !settings.ordered.is_on());
        }
    }

    /// Cancels or dismisses at one destination or all, one delivery or all.
    fn withdraw(&mut self, destination: &Destination, id: Option<DeliveryId>) {
        let kind = *[Withdrawal::Cancel, Withdrawal::Dismiss].choose(&mut self.random).unwrap();
        let only = self.random.random_bool(0.7).then_some(destination.id);
        let ids = id.filter(|_| self.random.random_bool(0.3)).map(|id| vec![id]);
        let filter = Filter { ids: ids.clone(), ..Filter::default() };
        let mut job =
            self.store.read(|reader| BulkWithdrawal::start(reader, kind, destination.endpoint, only, filter));
        while !job.is_done() {
            let batch = self.store.read(|reader| job.plan(reader, self.store.now));
            job = self.store.write(|txn| job.write(txn, &batch));
        }
        for after in self.store.states() {
            let DeliveryState { row, forwards } = &self.stored[&after.row.id];
            let is_selected =
                row.endpoint == destination.endpoint && ids.as_ref().is_none_or(|ids| ids.contains(&row.id));
            for (old, new) in forwards.iter().zip(&after.forwards) {
                let is_asked = is_selected && only.is_none_or(|only| only == old.key.destination);
                match kind {
                    Withdrawal::Cancel if is_asked && old.is_pending() => {
                        assert!(
                            new.reason == Some(Reason::Cancelled)
                                && (new.status == Status::Skipped || new.is_leased)
                        )
                    }
                    Withdrawal::Dismiss if is_asked && old.is_dead_letter() => {
                        assert!(!new.is_dead_letter() || (old.role.is_pull && !row.is_unresolved))
                    }
                    _ => assert_eq!(
                        (old.status, old.reason, old.is_replayed),
                        (new.status, new.reason, new.is_replayed)
                    ),
                }
            }
        }
    }

    fn step_clock_back(&mut self) {
        self.store.now = self.store.now - HOUR;
        self.started.iter_mut().for_each(|claim| claim.until = claim.until - HOUR);
        self.last_start.values_mut().for_each(|start| *start = *start - HOUR);
        self.has_clock_stepped = true;
        self.store.write(|txn| txn.follow_clock());
    }

    /// Where an event must go, judged from every delivery that it ever had. `None` if it is a duplicate.
    fn expected_recipients(&self, endpoint: &Endpoint, event: &EventName) -> Option<Vec<DestinationId>> {
        let is_of_event = |it: &&DeliveryState| {
            (it.row.endpoint, it.row.event.id.as_ref(), &self.queries[&it.row.payload])
                == (event.0, Some(&event.1), &event.2)
        };
        let (live, deleted) =
            (self.stored.values().filter(is_of_event), self.deleted.iter().filter(is_of_event));
        let owner =
            live.clone().chain(deleted.clone()).filter(|it| it.row.owns_event).max_by_key(|it| it.row.id);
        let all = self.store.read(|reader| reader.destinations(endpoint.key)).into_iter().map(|it| it.id);
        match (endpoint.settings.dedupe, owner) {
            (Dedupe::Off, _) | (_, None) => Some(all.collect()),
            (Dedupe::UnlessFailed, Some(owner)) if !self.erased.contains(&owner.row.id) => {
                let awaited =
                    live.clone().flat_map(|it| &it.forwards).filter(|it| it.is_pending() || it.is_leased);
                let accepted = live
                    .chain(deleted)
                    .flat_map(|it| &it.forwards)
                    .filter(|it| matches!(it.status, Status::Delivered | Status::Skipped));
                let served: BTreeSet<DestinationId> =
                    awaited.chain(accepted).map(|it| it.key.destination).collect();
                Some(all.filter(|id| !served.contains(id)).collect::<Vec<_>>())
                    .filter(|missed| !missed.is_empty())
            }
            _ => None,
        }
    }

    /// Gives the request a query and labels at random.
    fn vary(&mut self, payload: &mut Payload) -> (String, SentLabels) {
        let query = self.random.random_range(0..2).to_string();
        payload.target.0 += &format!("?{query}");
        let [first, second, account] =
            [(); 3].map(|()| self.random.random_bool(0.85).then(|| self.random.random_range(0..2u8)));
        let time = self.random.random_range(0..50);
        for (name, value) in
            [("subject0", first), ("subject1", second), ("account", account), ("time", Some(time))]
        {
            value.into_iter().for_each(|value| payload.headers.set(name, value.to_string().as_bytes()));
        }
        (query, ([first, second], account, time.into()))
    }

    fn note_sent(&mut self, id: DeliveryId, (query, labels): (String, SentLabels)) {
        self.queries.insert(id, query);
        self.labels.insert(id, labels);
    }

    /// An event arrives, or is refused and then recovered. Either way the same rule must admit it.
    fn arrive(&mut self, endpoint: &Endpoint, is_recovered: bool) {
        let id = self.random.random_range(0..8).to_string();
        let mut arrival = if is_recovered {
            self.store.refused(endpoint, &id)
        } else {
            self.store.arrival(endpoint, Some(&id))
        };
        let sent = self.vary(&mut arrival.payload);
        let expected = self.expected_recipients(endpoint, &(endpoint.key, id, sent.0.clone()));
        let Recorded::Stored { id, .. } = self.store.write(|txn| record(txn, &arrival, &self.settings))
        else {
            panic!()
        };
        self.note_sent(id, sent);
        if is_recovered {
            self.store.recover(endpoint, self.settings.dedupe_ttl, false);
        }
        assert_eq!(
            recipients(&self.store.states().pop().unwrap()),
            expected,
            "{:?}",
            endpoint.settings.dedupe
        );
    }

    /// Each item must be admitted as if it had come alone.
    fn arrive_in_batch(&mut self, endpoint: &Endpoint) {
        let (mut batch, mut expected) = (self.store.arrival(endpoint, None), Vec::new());
        let first = self.random.random_range(0..6);
        for id in (first..first + 3).map(|id| id.to_string()) {
            let Arrival { mut payload, event, .. } = self.store.arrival(endpoint, Some(&id));
            let sent = self.vary(&mut payload);
            expected.push((self.expected_recipients(endpoint, &(endpoint.key, id, sent.0.clone())), sent));
            batch.items.push(Item { payload, event, filtered_out: Vec::new() });
        }
        let sent = self.vary(&mut batch.payload);
        let Recorded::Stored { id, .. } = self.store.write(|txn| record(txn, &batch, &self.settings)) else {
            panic!()
        };
        self.note_sent(id, sent);
        let items = Vec::from_iter(self.store.states().into_iter().filter(|it| it.row.split_of == Some(id)));
        assert_eq!(items.len(), expected.len());
        for (item, (expected, sent)) in items.iter().zip(expected) {
            assert_eq!(recipients(item), expected);
            self.note_sent(item.row.id, sent);
        }
    }

    /// Claims as one more forwarder would.
    fn claim(&mut self) -> Vec<Lease> {
        let (destinations, now) = (self.destinations(), self.store.now);
        let is_due = |store: &Fixture| {
            store.read(|reader| reader.next_due(&Slots::new(10))).is_some_and(|due| due <= now)
        };
        let could_go = |destination: &&Destination| {
            destination.kind == DestinationKind::Push
                && self.store.read(|reader| reader.due_at(destination, now)).is_some_and(|due| due <= now)
        };
        let was_due = is_due(&self.store);
        assert!(
            was_due || destinations.iter().find(could_go).is_none(),
            "a forwarder would sleep through due work"
        );
        let places = |world: &Self| {
            let of = |it: &Destination| {
                world
                    .store
                    .read(|reader| reader.rows.places(it.id, &Vec::from_iter(world.stored.keys().copied())))
            };
            Vec::from_iter(world.destinations().iter().map(|it| (it.activity.lining, of(it))))
        };
        let before = places(self);
        let claims = self.store.claim_into(&mut Slots::new(10));
        let has_worked = !self.store.states().iter().eq(self.stored.values()) || places(self) != before;
        assert!(was_due || !has_worked);
        // After a step of the clock, one claim may be needed just to put a due time right.
        assert!(
            has_worked || !if self.has_clock_stepped { is_due(&self.store) } else { was_due },
            "a forwarder would spin"
        );
        claims.iter().for_each(|claim| self.check_start(claim, &destinations, DestinationKind::Push));
        claims.iter().map(|claim| claim.lease).collect()
    }

    fn pull(&mut self, destination: &Destination) -> Option<Lease> {
        if destination.kind != DestinationKind::Pull {
            return None;
        }
        let claim = self.store.write(|txn| txn.claim_pulled(destination.id, url("http://laptop"), LEASE))?;
        self.check_start(&claim, std::slice::from_ref(destination), DestinationKind::Pull);
        Some(claim.lease)
    }

    /// Checks an attempt against its destination's limits.
    fn check_start(&mut self, claim: &Claim, destinations: &[Destination], kind: DestinationKind) {
        let (Lease { delivery, destination: id, .. }, now) = (claim.lease, self.store.now);
        let destination =
            destinations.iter().find(|destination| destination.id == id).expect("it is not deleted");
        let running: Vec<_> =
            self.started.iter().filter(|it| it.lease.destination == id && it.until > now).collect();
        assert!(!destination.settings.paused && destination.kind == kind);
        assert!(running.iter().all(|other| other.lease.delivery != delivery));
        let stored = self.stored[&delivery].forwards.iter().find(|it| it.key.destination == id).unwrap();
        assert_eq!(stored.reason, None, "it was cancelled or dismissed");
        assert!(running.len() < destination.concurrency().unwrap_or(usize::MAX));
        self.check_order(destination, delivery, &Vec::from_iter(running.iter().map(|it| it.lease.delivery)));
        if destination.settings.max_per_second.is_some() {
            assert!(
                self.last_start
                    .insert(id, now)
                    .is_none_or(|last| now.since(last) >= Duration::from_millis(500))
            );
        }
        self.started.push(claim.clone());
    }

    fn check(&mut self, may_be_gone: &dyn Fn(&DeliveryState) -> bool) {
        self.endpoints = self.store.read(|reader| reader.endpoints());
        let present = self.store.states().into_iter().map(|delivery| (delivery.row.id, delivery)).collect();
        let earlier = std::mem::replace(&mut self.stored, present);
        self.check_superseded(&earlier);
        for (id, before) in earlier {
            match self.stored.get(&id) {
                Some(after) => assert!(
                    after.forwards.iter().map(|it| it.key).eq(before.forwards.iter().map(|it| it.key))
                ),
                None => {
                    assert!(may_be_gone(&before), "a delivery was lost: {before:?}");
                    self.started.retain(|claim| claim.lease.delivery != id);
                    self.deleted.push(before);
                }
            }
        }
        self.stored.values().for_each(check_status);
        let payloads: BTreeSet<DeliveryId> =
            self.stored.values().map(|delivery| delivery.row.payload).collect();
        assert_eq!(self.store.rows("payload"), payloads.len() as i64);
        self.endpoints.iter().for_each(|endpoint| self.check_counts(endpoint));
        for destination in self.destinations() {
            assert_eq!(destination.pending, self.pending_at(destination.id).count() as i64);
            let due_at = self.store.read(|reader| reader.due_at(&destination, self.store.now));
            let forwards = self.stored.values().flat_map(|delivery| &delivery.forwards);
            let has_queue = forwards
                .into_iter()
                .any(|it| it.key.destination == destination.id && (it.is_queued() || it.is_parked()));
            let has_queue = has_queue || destination.activity.lining.is_changing();
            self.check_places(&destination);
            assert_eq!(due_at.is_some(), has_queue && !destination.settings.paused);
            assert!(due_at <= Some(self.store.now + LONGEST_WAIT), "it waits too long: {destination:?}");
        }
    }

    fn check_counts(&self, endpoint: &Endpoint) {
        let rows =
            || self.stored.values().map(|delivery| &delivery.row).filter(|row| row.endpoint == endpoint.key);
        let with = |status: Status| rows().filter(|row| row.status == status).count() as i64;
        let counted = Counts {
            captured: with(Status::Captured),
            pending: with(Status::Pending),
            duplicate: with(Status::Duplicate),
            delivered: with(Status::Delivered),
            failed: with(Status::Failed),
            dead: with(Status::Dead),
            unresolved: rows().filter(|row| row.is_unresolved).count() as i64,
            refused: rows().filter(|row| row.is_refused).count() as i64,
            dropped: 0,
        };
        assert_eq!(self.store.counts(endpoint), counted);
        let own = self.stored.values().filter(|delivery| delivery.row.endpoint == endpoint.key);
        let groups = self.store.read(|reader| reader.failures(Some(endpoint.key), clock::now()));
        let probes =
            own.clone().flat_map(|it| &it.forwards).filter(|it| it.is_probe() && it.is_dead_letter());
        for probe in probes.clone() {
            let id = probe.key.destination;
            let causes = groups.iter().filter(|it| it.destination_id == id).count();
            let at_once = probes.clone().filter(|it| it.key.destination == id).count();
            assert!(at_once <= causes.max(1), "a group has two probes");
        }
        assert_eq!(groups.iter().map(|it| it.count as usize).sum::<usize>(), own.flat_map(missed_by).count());
    }

    fn drain(&mut self) {
        self.settings.retention = None;
        for mut destination in self.destinations() {
            destination.settings.paused = false;
            self.store.save(&destination);
        }
        for _ in 0..1000 {
            self.store.pass(LEASE * 10);
            self.do_chores();
            self.check(&|_| false);
            if !self.stored.values().any(DeliveryState::has_pending_forward) {
                return;
            }
            let mut leases = self.claim();
            leases.extend(self.destinations().iter().filter_map(|destination| self.pull(destination)));
            leases.into_iter().for_each(|lease| _ = self.store.settle(lease, Verdict::Delivered));
        }
        panic!("something stays pending");
    }
}

/// `None` for a duplicate.
fn recipients(DeliveryState { row, forwards }: &DeliveryState) -> Option<Vec<DestinationId>> {
    row.owns_event.then(|| forwards.iter().map(|it| it.key.destination).collect())
}

fn check_status(DeliveryState { row, forwards }: &DeliveryState) {
    let (pulled, pushed): (Vec<&ForwardRow>, Vec<_>) =
        forwards.iter().partition(|forward| forward.role.is_pull);
    let deciding = if pushed.is_empty() { pulled } else { pushed };
    let worst = [Status::Pending, Status::Dead, Status::Failed, Status::Delivered]
        .into_iter()
        .find(|status| deciding.iter().any(|forward| forward.status == *status));
    assert!(forwards.is_empty() || row.status == worst.unwrap_or(Status::Captured), "{row:?}");
    let is_dead_letter = deciding.iter().any(|forward| forward.status.is_missed() && !forward.is_replayed);
    assert_eq!(row.is_unresolved, row.status.is_missed() && is_dead_letter);
    assert!(forwards.iter().all(|it| !it.is_probe() || it.status.is_missed()));
    assert_eq!(row.finished_at.is_none(), row.is_unresolved || forwards.iter().any(ForwardRow::is_pending));
}

/// `MODEL_SEEDS` makes the run longer.
#[test]
fn nothing_is_lost_or_repeated_no_limit_is_broken_and_the_counts_are_true() {
    // Each step takes many round trips on a server.
    let usual = if Fixture::new().schema.is_some() { 3 } else { 10 };
    let (mut auto_replayed, mut superseded) = (0, 0);
    for seed in 0..std::env::var("MODEL_SEEDS").map_or(usual, |seeds| seeds.parse().unwrap()) {
        println!("seed {seed}");
        let mut world = World::new(seed);
        for _ in 0..700 {
            let may_be_gone = world.step();
            world.check(&*may_be_gone);
        }
        world.drain();
        auto_replayed += world.auto_replayed.len();
        let forwards = world.stored.values().chain(&world.deleted).flat_map(|it| &it.forwards);
        superseded += forwards.filter(|it| it.reason == Some(Reason::Superseded)).count();
    }
    assert!(superseded > 0, "no history came to debouncing");
    assert!(auto_replayed > 0, "no history came to an automatic replay");
}
