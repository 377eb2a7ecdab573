//! How fast deliveries leave, and how soon.

use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::harness::*;
use crate::load::Until;
use crate::relay::{Relay, SPAN};
use crate::report::{ROUNDS, Samples};
use crate::usage::cpu_time;

const DEFAULT_BATCH_SIZE: usize = 10;
const POLL_INTERVAL_MS: f64 = 1000.0;

pub fn throughput() {
    let mut samples = Samples::default();
    for _ in 0..ROUNDS {
        let mut relay = Relay::new(Duration::ZERO);
        relay.ingest(1024, Until::Sent(2000));
        samples.add("ingest/s", relay.ingest(1024, SPAN).rate());
        samples.add("drained/s at the default batch size", relay.drain(1, DEFAULT_BATCH_SIZE));

        // Timed until the last one is at the sink, so a growing backlog counts against it.
        let mut relay = Relay::new(Duration::ZERO);
        relay.start_forwarders(1, 256);
        let started = Instant::now();
        let run = relay.ingest(1024, Until::Elapsed(Duration::from_secs(4)));
        let ended = Instant::now();
        let arrivals = relay.finish();
        samples.add(
            "end to end/s at BATCH_SIZE=256",
            arrivals.len() as f64 / (*arrivals.iter().max().unwrap() - started).as_secs_f64(),
        );
        samples.add("backlog at the end", arrivals.iter().filter(|at| **at > ended).count() as f64);
        samples.add("sent", run.acknowledged.len() as f64);

        let mut relay = Relay::new(Duration::from_millis(50));
        for forwarders in [1, 2, 4] {
            relay.ingest(1024, Until::Sent(320 * forwarders));
            samples.add(&format!("{forwarders} forwarders/s"), relay.drain(forwarders, DEFAULT_BATCH_SIZE));
        }
    }
    samples.print_ratio("end to end/s at BATCH_SIZE=256", "ingest/s");
    samples.print_ratio("backlog at the end", "sent");
    samples.print_ratio("drained/s at the default batch size", "ingest/s");
    samples.print_ratio("2 forwarders/s", "1 forwarders/s");
    samples.print_ratio("4 forwarders/s", "1 forwarders/s");
}

pub fn latency_and_idling() {
    let mut relay = Relay::new(Duration::ZERO);
    relay.start_forwarders(1, DEFAULT_BATCH_SIZE);
    let mut samples = Samples::default();
    for number in 0..101 {
        sleep(Duration::from_micros(rand::random_range(50_000..150_000)));
        let sent = Instant::now();
        let id = relay.rig.send(&github(&relay.endpoint, SECRET, &number.to_string(), "{}")).id();
        let arrived = relay.sink.arrivals_of(&[id.parse().unwrap()])[0];
        samples.add("latency", (arrived - sent).as_secs_f64() * 1000.0);
    }
    let latency = samples.median("latency");
    println!(
        "  1/{:.0} of the poll interval from arrival to destination (p50 {latency:.1} ms)",
        POLL_INTERVAL_MS / latency
    );

    let (processes, idle) = ([&relay.rig.receiver, &relay.rig.forwarders[0]], Duration::from_secs(10));
    sleep(Duration::from_secs(1));
    let before = processes.map(cpu_time);
    sleep(idle);
    let [receiver, forwarder] =
        [0, 1].map(|at| cpu_time(processes[at]).saturating_sub(before[at]).div_duration_f64(idle) * 100.0);
    println!("  idle: receiver {receiver:.2}% of a core, forwarder {forwarder:.2}%");
    relay.finish();
}
