//! What transforms, and passing an app's response back, cost.

use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::bodies::Bodies;
use crate::harness::*;
use crate::load::Until;
use crate::relay::Relay;
use crate::report::{Samples, own_rounds, rounds};
use crate::subject::Subject;
use crate::usage::cpu_time;

const APP_TIME: Duration = Duration::from_millis(20);
const SCRIPT: &str =
    "function handler(webhook) { webhook.payload = { was: webhook.payload }; return webhook }";
const ADDED: &str = "ms that respondFrom adds to the app's own time";
const WAITING: &str = "% of a core, receiver with 1,000 waiting senders";

pub(crate) fn transforms() {
    let mut samples = Samples::default();
    for (_, subject) in rounds() {
        let mut relay = Relay::new(subject);
        let destination = relay.rig.read_endpoint(&relay.endpoint)["destinations"][0]["id"].clone();
        for (name, script) in [("drained/s", None), ("drained/s with a script", Some(SCRIPT))] {
            relay
                .rig
                .patch(&format!("/api/destinations/{}", destination.text()), json!({ "transform": script }))
                .expect(200);
            relay.ingest(Bodies::SMALL, Until::Sent(10_000));
            samples.add(subject, name, relay.drain(1, None));
        }
    }
    samples.print("drained/s with a script");
    samples.print_ratio("drained/s with a script", "drained/s");
}

pub(crate) fn costs() {
    let mut samples = Samples::default();
    for subject in own_rounds() {
        added_time(subject, &mut samples);
        waiting_senders(subject, &mut samples);
    }
    [ADDED, WAITING].into_iter().for_each(|name| samples.print(name));
}

fn responding(subject: &'static Subject, app_time: Duration) -> Relay {
    let mut relay = Relay::with_slow_app(subject, app_time);
    relay
        .rig
        .change(&relay.endpoint, json!({ "respondFrom": { "destination": "default", "withinMs": 30_000 } }));
    relay.start_forwarders(1, None);
    relay
}

fn added_time(subject: &'static Subject, samples: &mut Samples) {
    let relay = responding(subject, APP_TIME);
    let added = |number: usize| {
        sleep(Duration::from_micros(rand::random_range(20_000..60_000)));
        let (request, sent) = (github(&relay.endpoint, SECRET, &number.to_string(), "{}"), Instant::now());
        assert!(relay.rig.send(&request).body.is_empty(), "it is not the app's response");
        (sent.elapsed() - APP_TIME).as_secs_f64() * 1000.0
    };
    samples.add_median(subject, ADDED, (0..41).map(added));
}

fn waiting_senders(subject: &'static Subject, samples: &mut Samples) {
    const SPAN: Duration = Duration::from_secs(3);
    let relay = responding(subject, Duration::from_secs(60));
    let send = |number: usize| {
        let mut connection = Connection::open(relay.rig.port);
        connection.start(&github(&relay.endpoint, SECRET, &number.to_string(), "{}"));
        connection
    };
    let _senders: Vec<Connection> = (0..1000).map(send).collect();
    until("all to be stored", || relay.rig.counts(&relay.endpoint)["pending"] == 1000);
    let before = cpu_time(&relay.rig.receiver);
    sleep(SPAN);
    samples.add(subject, WAITING, (cpu_time(&relay.rig.receiver) - before).div_duration_f64(SPAN) * 100.0);
}
