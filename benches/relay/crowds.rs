//! What must stay bounded or linear among thousands of endpoints, senders or large bodies.

use std::time::{Duration, Instant};

use crate::bodies::Bodies;
use crate::harness::*;
use crate::load::{Load, Until};
use crate::relay::Relay;
use crate::report::{Samples, own_rounds_of};
use crate::subject::Subject;
use crate::usage::peak_memory;

type Measure = fn(&'static Subject) -> f64;

const MEASURES: [(&str, Measure); 5] = [
    ("ms for a transform beside 32 that loop", beside_looping_scripts),
    ("MB of a forwarder whose script makes 100 bodies of 10 MB", growing_bodies),
    ("MB of a receiver that waits on a search through 600 replays of 1 MiB", waiting_search),
    ("× the time to search by status through 2,000 endpoints, with 10 × the deliveries", search_by_status),
    ("removed for each stored, beside 1,000 senders", retention),
];

pub(crate) fn bounds() {
    let mut samples = Samples::default();
    for (name, measure) in MEASURES {
        own_rounds_of(1).for_each(|subject| samples.add(subject, name, measure(subject)));
        samples.print(name);
    }
}

fn set_script(relay: &Relay, statements: &str, mut fields: Value) {
    fields["transform"] = format!("function handler(webhook) {{ {statements}; return webhook }}").into();
    let id = relay.rig.read_endpoint(&relay.endpoint)["destinations"][0]["id"].clone();
    relay.rig.patch(&format!("/api/destinations/{}", id.text()), fields).expect(200);
}

fn beside_looping_scripts(subject: &'static Subject) -> f64 {
    let mut relay = Relay::new(subject);
    set_script(&relay, "", json!({}));
    let looping = relay.rig.endpoint(json!({}));
    for name in 0..32 {
        let fields = json!({ "name": name.to_string(), "url": NOWHERE, "transform": "function handler() { for (;;); }" });
        relay.rig.post(&format!("/api/endpoints/{looping}/destinations"), fields).expect(201);
    }
    relay.rig.flood(&looping, 8);
    relay.start_forwarders(1, None);
    (0..20).map(|_| relay.latency_ms()).fold(0.0, f64::max)
}

fn growing_bodies(subject: &'static Subject) -> f64 {
    let mut relay = Relay::with_slow_app(subject, Duration::from_millis(300));
    set_script(&relay, "webhook.body += '!'", json!({ "maxConcurrency": 100 }));
    let body = gzip(vec![b'a'; 10_000_000]);
    (0..100).for_each(|number| {
        drop(relay.rig.send(&github(&relay.endpoint, SECRET, &number.to_string(), &body)))
    });
    relay.start_forwarders(1, None);
    relay.rig.drained(&relay.endpoint).has(json!({ "delivered": 100 }));
    peak_memory(&relay.rig.forwarders[0]) as f64 / 1e6
}

fn waiting_search(subject: &'static Subject) -> f64 {
    let mut rig = Rig::of(subject.scratch(), &["receiver"]);
    let (endpoint, body) = (rig.endpoint(json!({})), random_bytes(1 << 20));
    (0..600).for_each(|_| drop(rig.deliver(&endpoint, &body)));
    rig.change(&endpoint, json!({ "forwardUrl": NOWHERE }));
    rig.restart_receiver(Signal::TERM);
    let mut waiting = Connection::open(rig.port);
    waiting.start(&Message::request("GET", "/api/deliveries?wait=5&status=pending&search=absent-word"));
    rig.post(&format!("/api/endpoints/{endpoint}/replay"), json!({ "status": "captured" })).expect(200);
    waiting.answer().unwrap().expect(200);
    peak_memory(&rig.receiver) as f64 / 1e6
}

fn search_by_status(subject: &'static Subject) -> f64 {
    let rig = Rig::of(subject.scratch(), &["receiver"]);
    let paths = Vec::from_iter((0..2000).map(|_| format!("/in/{}", rig.endpoint(json!({})))));
    let load = Load::to_many(rig.port, &paths);
    let [few, many] = [10_000, 90_000].map(|more| {
        load.run(Until::Sent(more));
        let (began, mut before) = (Instant::now(), String::new());
        while let Value::String(next) = &rig
            .get(&format!("/api/deliveries?status=captured&search=absent{before}"))
            .expect(200)["nextBefore"]
        {
            before = format!("&before={next}");
        }
        began.elapsed()
    });
    many.div_duration_f64(few)
}

fn retention(subject: &'static Subject) -> f64 {
    let rig = Rig::of(subject.scratch(), &["receiver"]);
    let endpoint = rig.endpoint(json!({ "retentionSeconds": 1 }));
    let mut load = Load::new(rig.port, &format!("/in/{endpoint}"), Bodies::SMALL);
    load.connections = 1000;
    let [(_, kept_before), (sent, kept)] = [4, 10].map(|seconds| {
        let sent = load.run(Until::Elapsed(Duration::from_secs(seconds))).acknowledged.len();
        (sent as f64, rig.counts(&endpoint)["captured"].as_f64().unwrap())
    });
    (sent + kept_before - kept) / sent
}
