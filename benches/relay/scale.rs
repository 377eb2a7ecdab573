//! What a large store, a large backlog or many endpoints cost.

use std::time::{Duration, Instant};

use crate::bodies::Bodies;
use crate::harness::*;
use crate::load::{Load, Until};
use crate::relay::Relay;
use crate::report::{MANY_ROUNDS, Samples, rounds, rounds_of};
use crate::subject::{self, Subject};

const MILLION: usize = 1_000_000;
/// Reads are timed briefly and often, so that the two sides of a ratio meet the same machine.
const READ_ROUNDS: usize = 31;
const BACKLOG: Until = Until::Sent(10_000);

fn requests_a_second(rig: &Rig, targets: &[String]) -> f64 {
    let (mut connection, started) = (Connection::open(rig.port), Instant::now());
    let answered = targets.iter().cycle().take_while(|_| started.elapsed() < Duration::from_millis(100));
    let count = answered
        .map(|target| assert_eq!(connection.send(&Message::request("GET", target)).unwrap().status(), 200))
        .count();
    count as f64 / started.elapsed().as_secs_f64()
}

/// A relay that has stored and forwarded this many, and some of their ids.
fn filled(subject: &'static Subject, count: usize) -> (Relay, Vec<String>) {
    let mut relay = Relay::new(subject);
    let ids = relay.ingest(Bodies::SMALL, Until::Sent(count)).acknowledged;
    relay.drain(1, Some(256));
    (relay, (0..5000).map(|_| ids[rand::random_range(0..ids.len())].to_string()).collect())
}

/// Starts this build on the other's database.
fn time_upgrade(Relay { mut rig, endpoint, .. }: Relay) {
    rig.scratch.program = Subject::ThisBuild.scratch().program;
    let (counts, stopped) = (rig.counts(&endpoint), Instant::now());
    rig.restart_receiver(Signal::TERM);
    rig.get("/readyz").expect(200);
    println!(
        "  {:.2} s from stopping the other build until this one is ready",
        stopped.elapsed().as_secs_f64()
    );
    assert_eq!(rig.counts(&endpoint), counts);
}

pub(crate) fn a_million_stored() {
    let sizes = [("100,000", MILLION / 10), ("1,000,000", MILLION)];
    let mut stores: Vec<_> = subject::all()
        .iter()
        .map(|subject| sizes.map(|(label, count)| (label, filled(subject, count))))
        .collect();
    let mut samples = Samples::default();
    for (place, subject) in rounds_of(READ_ROUNDS) {
        for (label, (relay, ids)) in &stores[place] {
            let list = format!("/api/endpoints/{}/deliveries", relay.endpoint);
            let filters = [
                "status=dead",
                "status=delivered",
                "eventType=push",
                "eventType=absent",
                "eventId=absent",
                "unresolved=true",
            ];
            // Each round starts elsewhere, so that it does not find the last round's rows in the cache.
            let ids = || ids.iter().cycle().skip(rand::random_range(0..ids.len())).take(ids.len());
            let reads: [(&str, Vec<String>); 3] = [
                ("list", ids().map(|id| format!("{list}?before={id}")).collect()),
                ("filter", filters.iter().map(|filter| format!("{list}?{filter}")).collect()),
                ("detail", ids().map(|id| format!("/api/deliveries/{id}")).collect()),
            ];
            for (name, targets) in reads {
                samples.add(
                    subject,
                    &format!("{name}/s at {label}"),
                    requests_a_second(&relay.rig, &targets),
                );
            }
        }
    }
    for (place, subject) in rounds_of(MANY_ROUNDS) {
        for (label, (relay, _)) in &mut stores[place] {
            samples.add(
                subject,
                &format!("ingest/s at {label}"),
                relay.ingest(Bodies::SMALL, BACKLOG).rate(),
            );
            samples.add(subject, &format!("claim/s at {label}"), relay.drain(1, None));
        }
    }
    for name in ["ingest", "list", "filter", "detail", "claim"] {
        samples.print(&format!("{name}/s at 1,000,000"));
        samples.print_ratio(&format!("{name}/s at 1,000,000"), &format!("{name}/s at 100,000"));
    }
    for [(_, (mut healthy, _)), (_, (large, _))] in stores {
        match large.subject {
            Subject::OtherBuild(_) => time_upgrade(large),
            _ => during_an_incident(large, &mut healthy),
        }
    }
}

/// Adds 100,000 unresolved deliveries, whose errors are all different.
fn during_an_incident(mut relay: Relay, healthy: &mut Relay) {
    let word = || (0..8).map(|_| rand::random_range('g'..='z')).collect::<String>();
    let app = App::new(move |_| answer_with(400, "", &format!("no {}", word())));
    let (failing, subject) = (relay.rig.relay(&app), relay.subject);
    Load::new(relay.rig.port, &format!("/in/{failing}"), Bodies::SMALL).run(Until::Sent(MILLION / 10));
    relay.start_forwarders(1, Some(64));
    while relay.rig.counts(&failing)["pending"] != 0 {
        std::thread::sleep(Duration::from_millis(500));
    }
    relay.finish();

    let routes = ["deliveries", "failures", "stats?range=30d", "stats", "alerts"];
    let mut samples = Samples::default();
    for _ in 0..MANY_ROUNDS {
        for route in routes {
            samples.add(subject, route, requests_a_second(&relay.rig, &[format!("/api/{route}")]));
        }
        for (name, relay) in [("ingest/s in the incident", &mut relay), ("ingest/s without", &mut *healthy)] {
            samples.add(subject, name, relay.ingest(Bodies::SMALL, BACKLOG).rate());
            relay.drain(1, None);
        }
    }
    routes[1..].iter().for_each(|route| samples.print_ratio(route, routes[0]));
    samples.print_ratio("ingest/s in the incident", "ingest/s without");
}

pub(crate) fn beside_backlogs() {
    let subject = &Subject::ThisBuild;
    let [alone, crowded, backed_up] = [(); 3].map(|()| Relay::new(subject));
    (0..1000).for_each(|_| drop(crowded.rig.relay_to(NOWHERE)));
    let waiting = backed_up.rig.endpoint(json!({}));
    let fields = json!({ "name": "waiting", "url": NOWHERE, "paused": true, "holdWhenDown": true });
    let destination =
        backed_up.rig.post(&format!("/api/endpoints/{waiting}/destinations"), fields).expect(201);
    Load::new(backed_up.rig.port, &format!("/in/{waiting}"), Bodies::Json(128)).run(Until::Sent(MILLION));

    let mut relays = [alone, crowded, backed_up];
    let cases = [
        ("drained/s alone", 0),
        ("beside 1,000 idle endpoints", 1),
        ("beside a million paused", 2),
        ("beside a million down", 2),
    ];
    let mut samples = Samples::default();
    for _ in rounds().filter(|(_, turn)| *turn == subject) {
        for (name, at) in cases {
            let path = format!("/api/destinations/{}", destination["id"].text());
            relays[2].rig.patch(&path, json!({ "paused": !name.ends_with("down") })).expect(200);
            relays[at].ingest(Bodies::SMALL, BACKLOG);
            samples.add(subject, name, relays[at].drain(1, None));
        }
    }
    relays[2].rig.read_endpoint(&waiting)["destinations"][0]
        .has(json!({ "state": "down", "pending": MILLION }));
    cases[1..].iter().for_each(|(name, _)| samples.print_ratio(name, cases[0].0));
}
