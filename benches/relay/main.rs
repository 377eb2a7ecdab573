//! The benchmark. Each figure is a ratio of medians from interleaved runs, and every run checks that
//! what was acknowledged was stored and forwarded. Name sections to run only those:
//! `cargo bench -- ingest forwarding latency scale neighbours`.

mod forwarding;
#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../../tests/harness/mod.rs"]
mod harness;
mod ingest;
mod load;
mod relay;
mod report;
mod scale;
mod sink;
mod usage;
mod wire;

const SECTIONS: [(&str, fn()); 5] = [
    ("ingest", ingest::against_peers),
    ("forwarding", forwarding::throughput),
    ("latency", forwarding::latency_and_idling),
    ("scale", scale::a_million_stored),
    ("neighbours", scale::beside_backlogs),
];

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    if arguments == [ingest::BARE] {
        return ingest::serve_bare();
    }
    let names = SECTIONS.map(|(name, _)| name);
    assert!(arguments.iter().all(|name| names.contains(&name.as_str())), "the sections are {names:?}");
    for (name, section) in SECTIONS {
        if arguments.is_empty() || arguments.iter().any(|wanted| wanted == name) {
            println!("\n{name}");
            section();
            usage::report_peaks();
        }
    }
}
