//! Random histories, with the store's promises checked after each step.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::fixture::*;

struct World {
    store: Fixture,
    random: StdRng,
    endpoint: Endpoint,
    /// Attempts that were started and not settled, the lost ones too.
    started: Vec<Claim>,
    /// Every forward that was made, until its delivery is deleted.
    owed: BTreeSet<(DeliveryId, DestinationId)>,
    last_start: HashMap<DestinationId, Time>,
}

impl World {
    fn destinations(&self) -> Vec<Destination> {
        self.store.read(|reader| reader.destinations(self.endpoint.key))
    }

    fn rows<T: rusqlite::types::FromSql>(&self, sql: &str) -> Vec<T> {
        self.store.read(|reader| reader.all(sql, [], |row| row.get(0)))
    }

    fn forwards(&self) -> BTreeSet<(DeliveryId, DestinationId)> {
        let sql = "SELECT delivery_id, destination_id FROM forward";
        self.store.read(|reader| reader.all(sql, [], |row| row.try_into())).into_iter().collect()
    }

    fn random_settings(&mut self) -> DestinationSettings {
        let random = &mut self.random;
        DestinationSettings {
            paused: random.random_bool(0.15),
            ordered: random.random_bool(0.3),
            max_concurrency: random.random_bool(0.4).then(|| random.random_range(1..4)),
            max_per_second: random.random_bool(0.3).then_some(2.0),
            retry: Some(RetryPolicy { max_attempts: 3, ..Default::default() }),
            shorthand: Shorthand { hold_when_down: random.random_bool(0.5), ..Default::default() },
            ..DestinationSettings::new(url("http://app"))
        }
    }

    fn step(&mut self) {
        let delivery = self.rows::<DeliveryId>("SELECT id FROM delivery").choose(&mut self.random).copied();
        let destination = self.destinations().choose(&mut self.random).cloned();
        let (key, settings) = (self.endpoint.key, self.random_settings());
        match (self.random.random_range(0..100), delivery, destination) {
            (_, _, None) | (0, ..) => {
                let name = self.random.random::<u32>().to_string();
                self.store.destination(&self.endpoint, &name, settings);
            }
            (1, _, Some(destination)) => self.store.write(|txn| txn.delete_destination(&destination)),
            (2..7, _, Some(destination)) => {
                self.store.write(|txn| txn.update_destination(&Destination { settings, ..destination }))
            }
            (7..9, Some(id), _) => {
                self.store.write(|txn| txn.delete_delivery(id));
                self.owed.retain(|(delivery, _)| *delivery != id);
                self.started.retain(|claim| claim.lease.delivery != id);
            }
            (9..11, Some(id), _) => _ = self.store.write(|txn| txn.replay(id, &ReplayTo::Destinations, None)),
            (11, ..) => self.store.write(|txn| BulkReplay::start(**txn, key, Selection::default())?.run(txn)),
            (12..14, ..) => self.store.pass(LEASE),
            (14..28, ..) => self.store.pass(Duration::from_millis(self.random.random_range(0..2000))),
            (28..42, ..) => {
                let id = self.store.receive(&self.endpoint, None);
                self.owed.extend(self.destinations().iter().map(|destination| (id, destination.id)));
            }
            (42..65, ..) => drop(self.claim()),
            _ if self.started.is_empty() => {}
            _ => {
                let claim = self.started.swap_remove(self.random.random_range(0..self.started.len()));
                let verdict = *[Verdict::Delivered, Verdict::Failed, RETRY, RETRY, RETRY, RETRY]
                    .choose(&mut self.random)
                    .unwrap();
                self.store.settle(claim.lease, verdict);
            }
        }
    }

    /// Claims as one more forwarder would, and checks each start against its destination's limits.
    fn claim(&mut self) -> Vec<Lease> {
        let (before, now) = (self.destinations(), self.store.now);
        let promised =
            self.store.read(|reader| reader.next_due(&Slots::new(10))).is_some_and(|due| due <= now);
        let pending = self.rows::<i64>("SELECT count(*) FROM forward WHERE status = 'pending'");
        let claims = self.store.claim_into(&mut Slots::new(10));
        let some_died = pending != self.rows::<i64>("SELECT count(*) FROM forward WHERE status = 'pending'");
        assert_eq!(
            promised,
            !claims.is_empty() || some_died,
            "the due time must be true, or a forwarder sleeps or spins"
        );
        for claim in &claims {
            let Lease { delivery, destination: id, .. } = claim.lease;
            let destination =
                before.iter().find(|destination| destination.id == id).expect("it is not deleted");
            let running: Vec<_> =
                self.started.iter().filter(|it| it.lease.destination == id && it.until > now).collect();
            assert!(!destination.settings.paused);
            assert!(running.iter().all(|other| other.lease.delivery != delivery));
            assert!(running.len() < destination.concurrency().unwrap_or(usize::MAX));
            let sql = format!(
                "SELECT min(delivery_id) FROM forward WHERE destination_id = {} AND status = 'pending'",
                id.0
            );
            assert!(!destination.settings.ordered || self.rows::<DeliveryId>(&sql) == [delivery]);
            if destination.settings.max_per_second.is_some() {
                assert!(
                    self.last_start
                        .insert(id, now)
                        .is_none_or(|last| now.since(last) >= Duration::from_millis(500))
                );
            }
            self.started.push(claim.clone());
        }
        claims.iter().map(|claim| claim.lease).collect()
    }

    fn check(&mut self) {
        self.endpoint = self.store.read(|reader| reader.endpoint(self.endpoint.id)).unwrap();
        let forwards = self.forwards();
        assert!(self.owed.is_subset(&forwards), "a forward was lost");
        self.owed = forwards;
        for (promise, breaches) in [
            ("tallies", "SELECT name FROM tally WHERE count != (SELECT count(*) FROM delivery
                 WHERE status = name OR (name = 'unresolved' AND unresolved))"),
            ("backlogs", "SELECT name FROM destination
                 WHERE pending != (SELECT count(*) FROM forward WHERE destination_id = id AND status = 'pending')"),
            ("statuses", "SELECT status FROM delivery WHERE status != (SELECT status FROM forward WHERE delivery_id = id
                 ORDER BY instr('delivered failed dead pending', status) DESC)"),
            ("due times", "SELECT status FROM forward WHERE (status = 'pending') != (next_attempt_at IS NOT NULL)"),
            ("retention", "SELECT status FROM delivery WHERE (finished_at IS NULL) != (status = 'pending' OR unresolved)"),
        ] {
            assert_eq!(self.rows::<String>(breaches), [""; 0], "{promise}");
        }
    }

    fn drain(&mut self) {
        for mut destination in self.destinations() {
            destination.settings.paused = false;
            self.store.write(|txn| txn.update_destination(&destination));
        }
        for _ in 0..1000 {
            self.store.pass(LEASE * 10);
            self.store.write(|txn| txn.fail_abandoned());
            self.claim().into_iter().for_each(|lease| _ = self.store.settle(lease, Verdict::Delivered));
            if self.store.counts(&self.endpoint).pending == 0 {
                return self.check();
            }
        }
        panic!("something stays pending");
    }
}

#[test]
fn no_forward_is_lost_no_limit_is_broken_and_the_counts_are_true() {
    for seed in 0..12 {
        println!("seed {seed}");
        let mut store = Fixture::new();
        let endpoint = store.endpoint(EndpointSettings::default());
        let (started, owed, last_start) = Default::default();
        let mut world =
            World { store, random: StdRng::seed_from_u64(seed), endpoint, started, owed, last_start };
        for _ in 0..500 {
            world.step();
            world.check();
        }
        world.drain();
    }
}
