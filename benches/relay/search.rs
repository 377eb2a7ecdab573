//! Reading every body of a large store.

use std::fs::File;
use std::process::Stdio;
use std::time::Instant;

use rustix::fs::{Advice, fadvise};

use crate::bodies::Bodies;
use crate::harness::*;
use crate::load::Until;
use crate::relay::Relay;
use crate::report::{Samples, rounds};
use crate::subject::{self, Subject};

const STORED: usize = 200_000;
const COLD: &str = "searched/s, cold";
const WARM: &str = "searched/s, warm";
const BY_TERMS: &str = "the same with `search` in place of `q`";
const EXPORTED: &str = "exported/s";

/// It finds nothing, so it reads everything.
fn searched_a_second(relay: &Relay, parameter: &str) -> f64 {
    let search = format!("/api/endpoints/{}/deliveries?{parameter}=absent-text", relay.endpoint);
    let (mut connection, mut target, started) =
        (Connection::open(relay.rig.port), search.clone(), Instant::now());
    loop {
        let page = connection.send(&Message::request("GET", &target)).unwrap().expect(200);
        assert_eq!(page["deliveries"], json!([]));
        let Some(before) = page["nextBefore"].as_str() else {
            return STORED as f64 / started.elapsed().as_secs_f64();
        };
        target = format!("{search}&before={before}");
    }
}

fn exported_a_second(relay: &Relay) -> f64 {
    let started = Instant::now();
    let mut command = relay.rig.client_command(&format!("export {}", relay.endpoint));
    let mut export = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let lines =
        std::process::Command::new("wc").arg("-l").stdin(export.stdout.take().unwrap()).output().unwrap();
    assert!(export.wait().unwrap().success());
    assert_eq!(String::from_utf8(lines.stdout).unwrap().trim(), STORED.to_string());
    STORED as f64 / started.elapsed().as_secs_f64()
}

/// A server keeps its own.
fn empty_the_cache(relay: &Relay) {
    if relay.rig.scratch.schema.is_some() {
        return;
    }
    let file = File::open(relay.rig.scratch.path("data/hookshelf.sqlite")).unwrap();
    file.sync_all().unwrap();
    fadvise(file, 0, None, Advice::DontNeed).unwrap();
}

pub(crate) fn search_and_export() {
    let mut relays: Vec<Relay> = subject::all().iter().map(Relay::new).collect();
    for relay in &mut relays {
        relay.ingest(Bodies::Realistic, Until::Sent(STORED));
        relay.drain(1, Some(256));
    }
    let mut samples = Samples::default();
    // Fewer rounds, since a slow build takes minutes for each.
    for (place, subject) in rounds().take(3 * relays.len()) {
        empty_the_cache(&relays[place]);
        samples.add(subject, COLD, searched_a_second(&relays[place], "q"));
        samples.add(subject, WARM, searched_a_second(&relays[place], "q"));
        if !matches!(subject, Subject::OtherBuild(_)) {
            samples.add(subject, BY_TERMS, searched_a_second(&relays[place], "search"));
        }
    }
    relays.iter().for_each(|relay| samples.add(relay.subject, EXPORTED, exported_a_second(relay)));
    [COLD, WARM, EXPORTED].into_iter().for_each(|name| samples.print(name));
    samples.print_ratio(BY_TERMS, WARM);
}
