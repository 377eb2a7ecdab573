//! How fast deliveries leave, and how soon.

use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::bodies::Bodies;
use crate::load::Until;
use crate::relay::{Relay, SPAN};
use crate::report::{MANY_ROUNDS, Samples, rounds, rounds_of};
use crate::sink::Sink;
use crate::subject;
use crate::usage::cpu_time;

const END_TO_END: &str = "end to end/s at BATCH_SIZE=256";

pub(crate) fn throughput() {
    let mut samples = Samples::default();
    for (name, bodies) in [("drained/s", Bodies::SMALL), ("realistic bodies drained/s", Bodies::Realistic)] {
        for (_, subject) in rounds_of(MANY_ROUNDS) {
            let mut relay = Relay::new(subject);
            relay.ingest(bodies, Until::Sent(10_000));
            samples.add(subject, name, relay.drain(1, None));
        }
    }
    for (_, subject) in rounds() {
        let mut relay = Relay::new(subject);
        relay.ingest(Bodies::SMALL, Until::Sent(2000));
        samples.add(subject, "ingest/s", relay.ingest(Bodies::SMALL, SPAN).rate());
        relay.drain(1, Some(256));

        // Timed until the last one is at the sink, so a growing backlog counts against it.
        let mut relay = Relay::new(subject);
        relay.start_forwarders(1, Some(256));
        let started = Instant::now();
        let run = relay.ingest(Bodies::SMALL, Until::Elapsed(Duration::from_secs(4)));
        let ended = Instant::now();
        let arrivals = relay.finish();
        let took = *arrivals.iter().max().unwrap() - started;
        samples.add(subject, END_TO_END, arrivals.len() as f64 / took.as_secs_f64());
        samples.add(subject, "backlog at the end", arrivals.iter().filter(|at| **at > ended).count() as f64);
        samples.add(subject, "sent", run.acknowledged.len() as f64);
    }
    ["ingest/s", "drained/s", "realistic bodies drained/s", END_TO_END]
        .into_iter()
        .for_each(|name| samples.print(name));
    samples.print_ratio(END_TO_END, "ingest/s");
    samples.print_ratio("backlog at the end", "sent");
}

/// At default settings, to apps that take time.
pub(crate) fn to_slow_apps() {
    const NAMES: [&str; 3] =
        ["drained/s to a roomy app of 50 ms", "drained/s to 4 workers of 10 ms", "most at once at those"];
    let mut samples = Samples::default();
    for (_, subject) in rounds_of(3) {
        let mut relay = Relay::with_slow_app(subject, Duration::from_millis(50));
        relay.ingest(Bodies::SMALL, Until::Sent(4000));
        samples.add(subject, NAMES[0], relay.drain(1, None));
        let mut relay =
            Relay::to(subject, subject.scratch(), Sink::with_workers(Duration::from_millis(10), 4));
        relay.ingest(Bodies::SMALL, Until::Sent(1500));
        samples.add(subject, NAMES[1], relay.drain(1, None));
        samples.add(subject, NAMES[2], relay.sink.most_at_once() as f64);
    }
    NAMES.into_iter().for_each(|name| samples.print(name));
}

pub(crate) fn latency_and_idling() {
    const LATENCY: &str = "ms from arrival to the app";
    const IDLE: Duration = Duration::from_secs(10);
    let mut relays: Vec<Relay> = subject::all().iter().map(Relay::new).collect();
    relays.iter_mut().for_each(|relay| relay.start_forwarders(1, None));
    let mut samples = Samples::default();
    for (place, subject) in rounds_of(MANY_ROUNDS) {
        let latency = |_| {
            sleep(Duration::from_micros(rand::random_range(50_000..150_000)));
            relays[place].latency_ms()
        };
        samples.add_median(subject, LATENCY, (0..21).map(latency));
    }
    samples.print(LATENCY);

    let roles = ["% of a core, idle receiver", "% of a core, idle forwarder"];
    for (mut relay, subject) in relays.into_iter().zip(subject::all()) {
        let processes = [&relay.rig.receiver, &relay.rig.forwarders[0]];
        sleep(Duration::from_secs(1));
        let before = processes.map(cpu_time);
        sleep(IDLE);
        for (at, role) in roles.into_iter().enumerate() {
            let used = cpu_time(processes[at]).saturating_sub(before[at]);
            samples.add(subject, role, used.div_duration_f64(IDLE) * 100.0);
        }
        relay.finish();
    }
    roles.into_iter().for_each(|role| samples.print(role));
}
