//! What order for each subject, fair turns and splitting cost.

use std::time::{Duration, Instant};

use crate::bodies::Bodies;
use crate::harness::*;
use crate::load::{Load, Until};
use crate::relay::{Relay, SPAN};
use crate::report::{Samples, own_rounds_of};
use crate::sink::POISON;

const ROUNDS: usize = 3;
const MANY_SUBJECTS: Bodies = Bodies::Issues(20_000);
const BACKLOG: usize = 200_000;
const BLOCKED: usize = 1_000_000;
const FLOOD: usize = 100_000;
const ITEMS_IN_BATCH: usize = 100;
const APP_TIME: Duration = Duration::from_millis(50);

const ORDER_RATIOS: [(&str, &str); 3] = [
    ("ingest/s by subject", "ingest/s unordered"),
    ("drained/s by subject", "drained/s unordered"),
    ("drained/s by subject, once sorted", "drained/s unordered, from the first"),
];
const RATIOS: [(&str, &str); 3] = [
    ("drained/s beside a blocked subject", "drained/s with none blocked"),
    ("ms for a quiet account beside a flood", "ms for it alone"),
    ("items of batches stored/s", "single requests stored/s"),
];

fn set(relay: &Relay, fields: Value) {
    let id = relay.rig.read_endpoint(&relay.endpoint)["destinations"][0]["id"].clone();
    relay.rig.patch(&format!("/api/destinations/{}", id.text()), fields).expect(200);
}

/// Stores this many copies of an item, which no one waits for. Batches are the quickest way.
fn store_many(relay: &Relay, item: Value, count: usize) {
    relay.rig.change(&relay.endpoint, json!({ "split": "lines" }));
    let batch = format!("{item}\n").repeat(10_000);
    for _ in 0..count / 10_000 {
        relay
            .rig
            .send(&github(&relay.endpoint, SECRET, &rand::random::<u64>().to_string(), &batch))
            .expect(200);
    }
    relay.rig.change(&relay.endpoint, json!({ "split": false }));
}

/// The rates from the forwarder's start and from the first attempt. Between the two, the backlog is sorted.
fn drain(relay: &mut Relay, count: usize) -> [f64; 2] {
    let ids = relay.ingest(MANY_SUBJECTS, Until::Sent(count)).acknowledged;
    let started = Instant::now();
    relay.start_forwarders(1, None);
    let arrivals = relay.sink.arrivals_of(&ids);
    let (first, last) = (*arrivals.iter().min().unwrap(), *arrivals.iter().max().unwrap());
    relay.rig.forwarders.clear();
    [started, first].map(|since| ids.len() as f64 / (last - since).as_secs_f64())
}

fn median_latency(relay: &mut Relay) -> f64 {
    let mut all: Vec<f64> = (0..21).map(|_| relay.latency_ms()).collect();
    all.sort_by(f64::total_cmp);
    all[all.len() / 2]
}

pub(crate) fn order_by_subject() {
    let mut samples = Samples::default();
    for subject in own_rounds_of(ROUNDS) {
        for (ordered, [ingest, drained, sorted]) in
            [(json!(false), ORDER_RATIOS.map(|it| it.1)), (json!("subject"), ORDER_RATIOS.map(|it| it.0))]
        {
            let new_relay =
                || Some(Relay::new(subject)).inspect(|it| set(it, json!({ "ordered": ordered }))).unwrap();
            samples.add(subject, ingest, new_relay().ingest(MANY_SUBJECTS, SPAN).rate());
            let [from_start, from_first] = drain(&mut new_relay(), BACKLOG);
            samples.add(subject, drained, from_start);
            samples.add(subject, sorted, from_first);
        }
    }
    ORDER_RATIOS.into_iter().for_each(|(name, base)| samples.print_ratio(name, base));
}

pub(crate) fn costs() {
    let mut samples = Samples::default();
    let [blocked, quiet, split] = RATIOS;
    for subject in own_rounds_of(ROUNDS) {
        let mut relay = Relay::with_slow_app(subject, APP_TIME);
        set(&relay, json!({ "fair": true }));
        relay.start_forwarders(1, None);
        samples.add(subject, quiet.1, median_latency(&mut relay));
        store_many(&relay, json!({ "repository": { "id": 1 } }), FLOOD);
        samples.add(subject, quiet.0, median_latency(&mut relay));

        samples.add(subject, split.1, Relay::new(subject).ingest(Bodies::SMALL, SPAN).rate());
        let relay = Relay::new(subject);
        relay.rig.change(&relay.endpoint, json!({ "split": "" }));
        let batches =
            Load::new(relay.rig.port, &format!("/in/{}", relay.endpoint), Bodies::Batches(ITEMS_IN_BATCH));
        samples.add(subject, split.0, batches.run(SPAN).rate() * ITEMS_IN_BATCH as f64);
    }
    // A million take too long to store for each round, so one database serves them all.
    for subject in own_rounds_of(1) {
        let mut relays = [(); 2].map(|()| Relay::new(subject));
        relays.iter().for_each(|relay| set(relay, json!({ "ordered": "subject" })));
        let poison = format!(r#"{{"issue":{{"id":"stuck"}},"kind":{POISON}"#);
        relays[0].rig.send(&github(&relays[0].endpoint, SECRET, "poison", poison)).expect(200);
        store_many(&relays[0], json!({ "issue": { "id": "stuck" } }), BLOCKED);
        drain(&mut relays[0], 1);
        for _ in 0..ROUNDS {
            for (relay, name) in relays.iter_mut().zip([blocked.0, blocked.1]) {
                samples.add(subject, name, drain(relay, BACKLOG / 10)[0]);
            }
        }
    }
    RATIOS.into_iter().for_each(|(name, base)| samples.print_ratio(name, base));
}
