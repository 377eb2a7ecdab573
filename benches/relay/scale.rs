//! What a large store, a large backlog or many endpoints cost.

use std::time::{Duration, Instant};

use crate::harness::*;
use crate::load::{Load, Until};
use crate::relay::Relay;
use crate::report::{ROUNDS, Samples};

const MILLION: usize = 1_000_000;
const BACKLOG: Until = Until::Sent(10_000);

fn requests_a_second(rig: &Rig, targets: &[String]) -> f64 {
    let (mut connection, started) = (Connection::open(rig.port), Instant::now());
    let answered = targets.iter().cycle().take_while(|_| started.elapsed() < Duration::from_millis(400));
    let count = answered
        .map(|target| assert_eq!(connection.send(&Message::request("GET", target)).unwrap().status(), 200))
        .count();
    count as f64 / started.elapsed().as_secs_f64()
}

pub fn a_million_stored() {
    let mut stores = [("100,000", MILLION / 10), ("1,000,000", MILLION)].map(|(label, count)| {
        let mut relay = Relay::new(Duration::ZERO);
        let ids = relay.ingest(1024, Until::Sent(count)).acknowledged;
        relay.drain(1, 256);
        let spread: Vec<String> =
            (0..5000).map(|_| ids[rand::random_range(0..ids.len())].to_string()).collect();
        (label, relay, spread)
    });
    let mut samples = Samples::default();
    for _ in 0..ROUNDS {
        for (label, relay, ids) in &mut stores {
            let list = format!("/api/endpoints/{}/deliveries", relay.endpoint);
            let filters = [
                "status=dead",
                "status=delivered",
                "eventType=push",
                "eventType=absent",
                "eventId=absent",
                "unresolved=true",
            ];
            let reads: [(&str, Vec<String>); 3] = [
                ("list", ids.iter().map(|id| format!("{list}?before={id}")).collect()),
                ("filter", filters.iter().map(|filter| format!("{list}?{filter}")).collect()),
                ("detail", ids.iter().map(|id| format!("/api/deliveries/{id}")).collect()),
            ];
            for (name, targets) in reads {
                samples.add(&format!("{name}/s at {label}"), requests_a_second(&relay.rig, &targets));
            }
            samples.add(&format!("ingest/s at {label}"), relay.ingest(1024, BACKLOG).rate());
            samples.add(&format!("claim/s at {label}"), relay.drain(1, 10));
        }
    }
    for name in ["ingest", "list", "filter", "detail", "claim"] {
        samples.print_ratio(&format!("{name}/s at 1,000,000"), &format!("{name}/s at 100,000"));
    }
}

pub fn beside_backlogs() {
    let [alone, crowded, backed_up] = [(); 3].map(|()| Relay::new(Duration::ZERO));
    (0..1000).for_each(|_| drop(crowded.rig.relay_to(NOWHERE)));
    let waiting = backed_up.rig.endpoint(json!({}));
    let fields = json!({ "name": "waiting", "url": NOWHERE, "paused": true, "holdWhenDown": true });
    let destination =
        backed_up.rig.post(&format!("/api/endpoints/{waiting}/destinations"), fields).expect(201);
    Load::new(backed_up.rig.port, &format!("/in/{waiting}"), 128).run(Until::Sent(MILLION));

    let mut relays = [alone, crowded, backed_up];
    let cases = [
        ("drained/s alone", 0),
        ("beside 1,000 idle endpoints", 1),
        ("beside a million paused", 2),
        ("beside a million down", 2),
    ];
    let mut samples = Samples::default();
    for _ in 0..ROUNDS {
        for (name, at) in cases {
            let path = format!("/api/destinations/{}", destination["id"].text());
            relays[2].rig.patch(&path, json!({ "paused": !name.ends_with("down") })).expect(200);
            relays[at].ingest(1024, BACKLOG);
            samples.add(name, relays[at].drain(1, 10));
        }
    }
    relays[2].rig.read_endpoint(&waiting)["destinations"][0]
        .has(json!({ "state": "down", "pending": MILLION }));
    cases[1..].iter().for_each(|(name, _)| samples.print_ratio(name, cases[0].0));
}
