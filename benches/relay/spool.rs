//! What the spool costs while it is unused, and how fast it fills and drains.

use std::time::{Duration, Instant};

use crate::bodies::Bodies;
use crate::harness::*;
use crate::load::{Load, Until};
use crate::relay::{Relay, SPAN};
use crate::report::{Samples, own_rounds_of};

const ROUNDS: usize = 7;

fn spooled(relay: &Relay) -> f64 {
    let metrics = relay.rig.get("/metrics").text();
    metrics.lines().find_map(|line| line.strip_prefix("hookshelf_spooled_requests ")?.parse().ok()).unwrap()
}

pub(crate) fn costs() {
    let mut samples = Samples::default();
    for subject in own_rounds_of(ROUNDS) {
        let mut relays = ["", "spool"].map(|path| {
            let mut scratch = subject.scratch();
            scratch.set("SPOOL_PATH", path);
            Relay::on(subject, scratch, Duration::ZERO)
        });
        for (relay, name) in relays.iter_mut().zip(["ingest/s", "ingest/s with an unused spool"]) {
            relay.ingest(Bodies::Realistic, Until::Sent(2000));
            samples.add(subject, name, relay.ingest(Bodies::Realistic, SPAN).rate());
        }
        let [_, relay] = &relays;
        let load = Load::new(relay.rig.port, &format!("/in/{}", relay.endpoint), Bodies::Realistic);
        let (stored, lock) = (relay.rig.rows("delivery"), relay.rig.scratch.hold_write_lock());
        // The first requests wait for the database.
        let (first, run) = (load.run(Until::Sent(2000)), load.run(SPAN));
        samples.add(subject, "spooled/s", run.rate());
        drop(lock);
        let waiting = (first.latencies.len() + run.latencies.len()) as f64;
        let (left, started) =
            eventually("the draining", || Some((spooled(relay), Instant::now())).filter(|it| it.0 < waiting));
        while spooled(relay) > 0.0 {
            std::thread::sleep(Duration::from_millis(20));
        }
        samples.add(subject, "drained from the spool/s", left / started.elapsed().as_secs_f64());
        assert_eq!(relay.rig.rows("delivery") - stored, waiting as i64);
    }
    for name in ["ingest/s with an unused spool", "spooled/s", "drained from the spool/s"] {
        samples.print_ratio(name, "ingest/s");
    }
}
