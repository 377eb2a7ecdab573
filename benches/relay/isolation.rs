//! What trouble at one endpoint or destination costs the others, and what huge input costs in memory.

use std::net::TcpListener;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{scope, sleep};
use std::time::Duration;

use crate::harness::*;
use crate::relay::Relay;
use crate::report::{Samples, rounds};
use crate::sink::Sink;
use crate::subject::{self, Subject};
use crate::usage::peak_memory;

const LARGE_BODIES: &str = "67108864";

/// Sets trouble up, and gives the request that keeps it going.
type Trouble = fn(&Rig, &Apps) -> Message;
const TROUBLES: [(&str, Trouble); 3] = [
    ("beside 2,000 destinations that hang", hanging),
    ("beside 25 MB on its way to 32 destinations", fanned_out),
    ("beside 3,200 filter conditions on 120 KB", filtered),
];

struct Apps {
    /// It never accepts, so whoever connects waits.
    hanging: TcpListener,
    quick: Sink,
}

fn add_destinations(rig: &Rig, endpoint: &str, fields: &Value) {
    for number in 0..32 {
        let mut fields = fields.clone();
        fields["name"] = number.to_string().into();
        rig.post(&format!("/api/endpoints/{endpoint}/destinations"), fields).expect(201);
    }
}

fn hanging(rig: &Rig, apps: &Apps) -> Message {
    let url = format!("http://{}/", apps.hanging.local_addr().unwrap());
    let endpoints: Vec<String> = (0..2000).map(|_| rig.endpoint(json!({ "forwardUrl": url }))).collect();
    endpoints.iter().for_each(|endpoint| drop(rig.deliver(endpoint, "a")));
    inbound(&endpoints[0])
}

fn fanned_out(rig: &Rig, apps: &Apps) -> Message {
    let endpoint = rig.endpoint(json!({ "maxBodyBytes": 25_000_000 }));
    add_destinations(rig, &endpoint, &json!({ "url": apps.quick.url }));
    inbound(&endpoint).body(random_bytes(25_000_000))
}

fn filtered(rig: &Rig, apps: &Apps) -> Message {
    let endpoint = rig.endpoint(json!({}));
    let conditions: serde_json::Map<String, Value> =
        (0..100).map(|key| (format!("/{key}"), json!(key / 99))).collect();
    add_destinations(rig, &endpoint, &json!({ "url": apps.quick.url, "filter": { "body": conditions } }));
    inbound(&endpoint).body(many_members(120_000))
}

/// `{"0":0,"1":0,…}`, of about this length.
fn many_members(length: usize) -> String {
    let mut body = String::from("{");
    for key in 0.. {
        if body.len() > length {
            break;
        }
        body += &format!("\"{key}\":0,");
    }
    body + "\"end\":0}"
}

fn alone_before(trouble: &str) -> String {
    format!("ms alone, before {trouble:?}")
}

fn sample_latency(relay: &mut Relay, name: &str, samples: &mut Samples) {
    let subject = relay.subject;
    let latency = |_| {
        sleep(Duration::from_micros(rand::random_range(20_000..60_000)));
        relay.latency_ms()
    };
    samples.add_median(subject, name, (0..31).map(latency));
}

/// Only this build is measured: one that lets destinations starve each other would take hours.
pub(crate) fn latency_beside_trouble() {
    let mut samples = Samples::default();
    for (_, subject) in rounds().filter(|(_, subject)| !matches!(subject, Subject::OtherBuild(_))) {
        for (name, trouble) in TROUBLES {
            let apps = Apps {
                hanging: TcpListener::bind("127.0.0.1:0").unwrap(),
                quick: Sink::start(Duration::ZERO),
            };
            let mut relay = Relay::new(subject);
            relay.start_forwarders(1, None);
            sample_latency(&mut relay, &alone_before(name), &mut samples);
            let (request, port, is_over) =
                (trouble(&relay.rig, &apps), relay.rig.port, AtomicBool::new(false));
            scope(|scope| {
                scope.spawn(|| {
                    while !is_over.load(Ordering::Relaxed) {
                        Connection::open(port).send(&request).unwrap().expect(200);
                        sleep(Duration::from_millis(if request.body.len() > 1 << 20 { 1000 } else { 10 }));
                    }
                });
                sample_latency(&mut relay, name, &mut samples);
                is_over.store(true, Ordering::Relaxed);
            });
            crate::usage::note_memory(subject, "forwarder", &relay.rig.forwarders[0]);
        }
    }
    TROUBLES.iter().for_each(|(name, _)| samples.print_ratio(name, &alone_before(name)));
}

type HugeInput = fn(&mut Rig);

fn unsigned_json(rig: &mut Rig) {
    let endpoint = rig.endpoint(json!({ "provider": "mailgun", "secret": SECRET }));
    let (request, port) = (inbound(&endpoint).body(many_members(24_000_000)), rig.port);
    scope(|scope| (0..8).for_each(|_| drop(scope.spawn(|| Connection::open(port).send(&request)))));
}

fn unfinished_headers(rig: &mut Rig) {
    let start = format!("POST /in/x HTTP/1.1\r\nX-Long: {}", "a".repeat(120_000));
    let mut connections: Vec<Connection> = (0..4000).map(|_| Connection::open(rig.port)).collect();
    connections.iter_mut().for_each(|connection| connection.write(start.as_bytes()));
    rig.get("/readyz").expect(200);
}

fn showing_zeros(rig: &mut Rig) {
    let id = rig.deliver(&rig.endpoint(json!({})), vec![0; 25 << 20]);
    rig.restart_receiver(Signal::TERM);
    download(rig, &format!("/api/deliveries/{id}"));
}

fn showing_attempts(rig: &mut Rig) {
    let page = data_encoding::HEXLOWER.encode(&random_bytes(4096));
    let app = App::new(move |_| answer_with(500, "", &page));
    let retry = json!({ "maxAttempts": 100_000, "baseMs": 0, "maxDelayMs": 0 });
    let id = rig.deliver(&rig.endpoint(json!({ "forwardUrl": app.url("/"), "retry": retry })), "a");
    rig.add_forwarder();
    while app.count() < 100_000 {
        sleep(Duration::from_millis(100));
    }
    download(rig, &format!("/api/deliveries/{id}"));
}

fn download(rig: &Rig, target: &str) {
    let mut connection = Connection::open(rig.port);
    connection.start(&Message::request("GET", target).with("Connection", "close"));
    assert_eq!(Message::read_head(&mut connection.stream).unwrap().status(), 200);
    std::io::copy(&mut connection.stream, &mut std::io::sink()).unwrap();
}

pub(crate) fn memory_for_huge_input() {
    let cases: [(&str, HugeInput); 4] = [
        ("MB for eight unsigned JSON bodies of 24 MB", unsigned_json),
        ("MB for 4,000 requests with unfinished headers", unfinished_headers),
        ("MB to show 25 MiB of zero bytes", showing_zeros),
        ("MB to show a delivery with 100,000 attempts", showing_attempts),
    ];
    let mut samples = Samples::default();
    for (name, case) in cases {
        for subject in subject::all() {
            let mut scratch = subject.scratch();
            scratch.set("MAX_BODY_BYTES", LARGE_BODIES);
            let mut rig = Rig::of(scratch, &["receiver"]);
            case(&mut rig);
            samples.add(subject, name, peak_memory(&rig.receiver) as f64 / 1e6);
        }
        samples.print(name);
    }
}
