//! What tokens, encryption and erasure cost.

use std::time::{Duration, Instant};

use crate::bodies::Bodies;
use crate::harness::*;
use crate::load::{Load, Until};
use crate::relay::Relay;
use crate::report::{MANY_ROUNDS, Samples, own_rounds, own_rounds_of};
use crate::subject::Subject;

const ADMIN: &str = "made-up-admin-token-for-the-benchmark";

pub(crate) fn costs() {
    let mut samples = Samples::default();
    for subject in own_rounds_of(MANY_ROUNDS) {
        for (name, key) in [("ingest/s without a key", ""), ("ingest/s with a key", ADMIN)] {
            let mut scratch = subject.scratch();
            scratch.set("ENCRYPTION_KEY", key);
            let mut relay = Relay::on(subject, scratch, Duration::ZERO);
            relay.ingest(Bodies::SMALL, Until::Sent(2000));
            samples.add(subject, name, relay.ingest(Bodies::SMALL, Until::Sent(8000)).rate());
            relay.drain(1, Some(256));
        }
    }
    for subject in own_rounds() {
        lists(subject, &mut samples);
        erasure(subject, &mut samples);
    }
    samples.print_ratio("µs a list, named token", "µs a list, no token");
    samples.print_ratio("µs a list, token with endpoints", "µs a list, no token");
    samples.print_ratio("ingest/s with a key", "ingest/s without a key");
    samples.print("seconds to erase 10,000 of 30,000");
    samples.print_ratio("ingest/s beside it", "ingest/s");
    samples.print("slowest request beside it, ms");
}

/// Two receivers serve one database, and take turns request by request.
fn lists(subject: &'static Subject, samples: &mut Samples) {
    let mut rig = Rig::of(subject.scratch(), &["receiver"]);
    let endpoint = rig.endpoint(json!({}));
    rig.flood(&endpoint, 100);
    rig.scratch.set("ADMIN_TOKEN", ADMIN);
    let mut locked = rig.scratch.run(&["receiver"]);
    let port = locked.port(LISTENING);
    let list = Message::request("GET", &format!("/api/endpoints/{endpoint}/deliveries"));
    let with_token = |name: &str, endpoints: Value| {
        let fields = json!({ "name": name, "role": "viewer", "endpoints": endpoints });
        let create = Message::request("POST", "/api/tokens").bearer(ADMIN).body(fields.to_string());
        list.clone().bearer(Connection::open(port).send(&create).unwrap().expect(201)["token"].text())
    };
    let mut ways = [
        ("µs a list, no token", Connection::open(rig.port), list.clone()),
        ("µs a list, named token", Connection::open(port), with_token("all", Value::Null)),
        ("µs a list, token with endpoints", Connection::open(port), with_token("one", json!([endpoint]))),
    ];
    for _ in 0..500 {
        for (name, connection, request) in &mut ways {
            let sent = Instant::now();
            assert_eq!(connection.send(request).unwrap().status(), 200);
            samples.add(subject, name, sent.elapsed().as_secs_f64() * 1e6);
        }
    }
}

fn erasure(subject: &'static Subject, samples: &mut Samples) {
    let mut relay = Relay::new(subject);
    samples.add(subject, "ingest/s", relay.ingest(Bodies::SMALL, Until::Sent(20_000)).rate());
    let erased = relay.rig.endpoint(json!({}));
    Load::new(relay.rig.port, &format!("/in/{erased}/person"), Bodies::SMALL).run(Until::Sent(10_000));
    let erase = Message::request("POST", "/api/erase").body(json!({ "q": "/person" }).to_string());
    let (port, started) = (relay.rig.port, Instant::now());
    let erasing = std::thread::spawn(move || {
        (Connection::open(port).send(&erase).unwrap().expect(200), started.elapsed())
    });
    let mut runs = Vec::new();
    while !erasing.is_finished() {
        runs.push(relay.ingest(Bodies::SMALL, Until::Elapsed(Duration::from_millis(500))));
    }
    let (counts, took) = erasing.join().unwrap();
    assert!(counts["erased"].as_u64() >= Some(10_000));
    let slowest = runs.iter().filter_map(|run| run.latencies.last()).max().unwrap();
    samples.add(subject, "seconds to erase 10,000 of 30,000", took.as_secs_f64());
    samples.add(
        subject,
        "ingest/s beside it",
        runs.iter().map(|run| run.rate()).sum::<f64>() / runs.len() as f64,
    );
    samples.add(subject, "slowest request beside it, ms", slowest.as_secs_f64() * 1000.0);
}
