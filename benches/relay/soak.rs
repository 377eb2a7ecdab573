//! Whether PostgreSQL slows down as the rows that retention deletes pile up.

use std::time::{Duration, Instant};

use crate::bodies::Bodies;
use crate::load::Until;
use crate::relay::Relay;
use crate::subject::Subject;

/// Each minute's figure counts only what has been stored, sent and settled.
pub(crate) fn with_retention(subject: &'static Subject, minutes: u64) {
    println!("{}", subject.label());
    let mut scratch = subject.scratch();
    scratch.set("RETENTION_SECONDS", "10");
    let mut relay = Relay::on(subject, scratch, Duration::ZERO);
    relay.start_forwarders(1, Some(256));
    let mut rates = Vec::new();
    for minute in 1..=minutes {
        let (started, mut relayed) = (Instant::now(), 0);
        while started.elapsed() < Duration::from_secs(60) {
            let ids = relay.ingest(Bodies::SMALL, Until::Sent(2000)).acknowledged;
            relayed += relay.sink.arrivals_of(&ids).len();
        }
        let rate = *rates.push_mut(relayed as f64 / started.elapsed().as_secs_f64());
        let (stored, megabytes) = (relay.rig.rows("delivery"), relay.database_bytes() / 1e6);
        println!(
            "  minute {minute}: {rate:.0}/s, {:.2} × the first; {stored} stored in {megabytes:.0} MB",
            rate / rates[0]
        );
    }
    relay.finish();
}
