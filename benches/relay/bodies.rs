//! Made-up bodies. They are seeded, so every run sends the same.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Map, Value, json};

const VARIANTS: usize = 64;
const WORDS: [&str; 24] = [
    "account",
    "archive",
    "branch",
    "comment",
    "commit",
    "content",
    "deploy",
    "event",
    "follower",
    "fork",
    "hook",
    "issue",
    "label",
    "language",
    "merge",
    "milestone",
    "notice",
    "release",
    "review",
    "star",
    "status",
    "subscriber",
    "tag",
    "team",
];

#[derive(Clone, Copy)]
pub(crate) enum Bodies {
    /// JSON of 2 to 25 KB that compresses about as well as GitHub's example payloads.
    Realistic,
    /// JSON of about 1 KiB, about one of this many of GitHub's issues in one repository.
    Issues(usize),
    /// An array of this many items of 1 KiB.
    Batches(usize),
    /// JSON of this length, mostly hexadecimal digits.
    Json(usize),
    /// This many bytes that do not compress.
    Random(usize),
}

impl Bodies {
    pub(crate) const SMALL: Self = Self::Json(1024);

    pub(crate) fn make(self) -> Vec<Vec<u8>> {
        let mut random = StdRng::seed_from_u64(1);
        let body = |number: usize| match self {
            Self::Issues(_) => {
                let about = format!(r#"{{"issue":{{"id":{number}}},"repository":{{"id":1}},"#);
                flat_json(&mut random, 1024 - about.len()).replacen('{', &about, 1).into()
            }
            Self::Batches(items) => {
                format!("[{}]", Vec::from_iter((0..items).map(|_| flat_json(&mut random, 1024))).join(","))
                    .into()
            }
            Self::Realistic => realistic(&mut random).into(),
            Self::Json(size) => flat_json(&mut random, size).into(),
            Self::Random(size) => (0..size).map(|_| random.random::<u8>()).collect(),
        };
        (0..if let Self::Issues(count) = self { count } else { VARIANTS }).map(body).collect()
    }

    pub(crate) fn description(self) -> String {
        let bodies = self.make();
        let bytes: usize = bodies.iter().map(Vec::len).sum();
        let compressed: usize = bodies.iter().map(|body| lz4_flex::block::compress(body).len()).sum();
        format!(
            "{} bytes on average, which LZ4 shrinks {:.1} ×",
            bytes / VARIANTS,
            bytes as f64 / compressed as f64
        )
    }
}

fn flat_json(random: &mut StdRng, size: usize) -> String {
    let mut body = String::from("{");
    while body.len() + 64 < size {
        body += &format!(r#""field_{}":"{:032x}","#, body.len(), random.random::<u128>());
    }
    format!(r#"{body}"rest":"{}"}}"#, "x".repeat(size - body.len() - 10))
}

/// Like a real payload, it has records of the same shape, with long URLs that differ in little.
fn realistic(random: &mut StdRng) -> String {
    // Short ones are the more common.
    let size = 2000 + (random.random::<f64>().powf(1.8) * 22_000.0) as usize;
    let (owner, mut event) = (format!("{}-{}", word(random), random.random::<u16>()), Map::new());
    while serde_json::to_string(&event).unwrap().len() < size {
        event.insert(format!("{}_{}", word(random), event.len()), record(random, &owner));
    }
    Value::Object(event).to_string()
}

fn record(random: &mut StdRng, owner: &str) -> Value {
    let (id, month, second): (u32, u8, u8) =
        (random.random(), random.random_range(1..10), random.random_range(10..60));
    let mut record = json!({
        "id": id,
        "node_id": format!("{:016x}", random.random::<u64>()),
        "title": (0..4).map(|_| word(random)).collect::<Vec<_>>().join(" "),
        "private": random.random_bool(0.5),
        "updated_at": format!("2026-0{month}-14T09:26:{second}Z"),
    });
    for name in WORDS.sample(random, 11) {
        record[format!("{name}s_url")] =
            format!("https://api.example.com/projects/{owner}/{id}/{name}s{{/id}}").into();
    }
    record
}

fn word(random: &mut StdRng) -> &'static str {
    WORDS.choose(random).unwrap()
}
