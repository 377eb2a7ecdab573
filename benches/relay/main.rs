//! The benchmark. Each figure is a median of interleaved rounds, and every round checks that what was
//! acknowledged was stored and forwarded.
//!
//! Name sections to run only those, and another binary to compare with it:
//! `cargo bench -- ingest search --against /path/to/hookshelf`.

mod bodies;
mod crowds;
mod delay;
mod forwarding;
#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../../tests/harness/mod.rs"]
mod harness;
mod https;
mod ingest;
mod isolation;
mod load;
mod relay;
mod report;
mod responses;
mod scale;
mod search;
mod sink;
mod soak;
mod spool;
mod subject;
mod team;
mod tenants;
mod usage;
mod wire;

use std::path::PathBuf;

use clap::Parser;
use subject::Subject;

const SECTIONS: [(&str, fn()); 17] = [
    ("ingest", ingest::against_peers),
    ("forwarding", forwarding::throughput),
    ("apps", forwarding::to_slow_apps),
    ("latency", forwarding::latency_and_idling),
    ("scale", scale::a_million_stored),
    ("neighbours", scale::beside_backlogs),
    ("search", search::search_and_export),
    ("isolation", isolation::latency_beside_trouble),
    ("memory", isolation::memory_for_huge_input),
    ("crowds", crowds::bounds),
    ("team", team::costs),
    ("subjects", tenants::order_by_subject),
    ("tenants", tenants::costs),
    ("spool", spool::costs),
    ("https", https::cost),
    ("transforms", responses::transforms),
    ("responses", responses::costs),
];

#[derive(Parser)]
struct Args {
    /// The sections to run [default: all]
    #[arg(value_parser = SECTIONS.map(|(name, _)| name))]
    sections: Vec<String>,
    /// Another hookshelf binary to measure in the same rounds
    #[arg(long, value_name = "PATH")]
    against: Option<PathBuf>,
    /// Measure on the PostgreSQL server that TEST_POSTGRES_URL names too
    #[arg(long)]
    postgres: bool,
    /// The same, with 1 ms added to each round trip
    #[arg(long)]
    distant_postgres: bool,
    /// Run this build and the other on that server, in place of SQLite
    #[arg(long, value_parser = ["postgres", "distant-postgres"], conflicts_with_all = ["postgres", "distant_postgres"])]
    all_on: Option<String>,
    /// Instead, run each build for this long with retention on
    #[arg(long, value_name = "MINUTES", requires = "all_on")]
    soak: Option<u64>,
    /// Be the bare HTTP server that ingest is compared with
    #[arg(long, hide = true)]
    bare: bool,
    /// Cargo passes it
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() {
    let args = Args::parse();
    if args.bare {
        return ingest::serve_bare();
    }
    let other_build = args.against.map(|path| Subject::OtherBuild(path.canonicalize().unwrap()));
    if let Some(place) = args.all_on {
        subject::put_builds_on(if place == "postgres" {
            Subject::Postgres
        } else {
            Subject::DistantPostgres
        });
    }
    let servers = [
        args.postgres.then_some(Subject::Postgres),
        args.distant_postgres.then_some(Subject::DistantPostgres),
    ];
    subject::compare_with(other_build.into_iter().chain(servers.into_iter().flatten()));
    if let Some(minutes) = args.soak {
        return subject::all().iter().for_each(|subject| soak::with_retention(subject, minutes));
    }
    for (name, section) in SECTIONS {
        if args.sections.is_empty() || args.sections.iter().any(|wanted| wanted == name) {
            println!("\n{name}");
            section();
            usage::report_peaks();
        }
    }
}
