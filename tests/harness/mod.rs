//! Real hookshelf processes on a scratch database, a plain HTTP client, and a scripted app.

mod app;
mod cli;
mod http;
mod process;
mod rig;
mod schema;
mod scratch;
mod signing;

use std::time::{Duration, Instant};

pub(crate) use app::*;
pub(crate) use http::*;
pub(crate) use process::*;
pub(crate) use rig::*;
pub(crate) use rustix::process::Signal;
pub(crate) use schema::*;
pub(crate) use scratch::*;
pub(crate) use serde_json::{Value, json};
pub(crate) use signing::*;

pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

/// Waits until `look` gives something.
#[track_caller]
pub(crate) fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let since = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(since.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

#[track_caller]
pub(crate) fn until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(what, || holds().then_some(()));
}

/// They do not compress, so they take their full room on the disk.
/// The first byte is zero, so that they never pass for JSON or gzip by chance.
pub(crate) fn random_bytes(count: usize) -> Vec<u8> {
    let mut bytes = vec![0; count];
    rand::fill(&mut bytes[count.min(1)..]);
    bytes
}

pub(crate) trait JsonExt {
    fn text(&self) -> &str;
    fn list(&self) -> &[Value];
    /// One field of each item of a list.
    fn each(&self, field: &str) -> Value;
    fn millis(&self) -> i64;
    /// Asserts that it has these fields, whatever else it has.
    fn has(&self, fields: Value);
    fn mentions(&self, words: &str);
}

impl JsonExt for Value {
    #[track_caller]
    fn text(&self) -> &str {
        self.as_str().unwrap_or_else(|| panic!("not text: {self}"))
    }

    #[track_caller]
    fn list(&self) -> &[Value] {
        self.as_array().unwrap_or_else(|| panic!("not a list: {self}"))
    }

    #[track_caller]
    fn each(&self, field: &str) -> Value {
        self.list().iter().map(|item| item[field].clone()).collect()
    }

    #[track_caller]
    fn millis(&self) -> i64 {
        self.text().parse::<hookshelf_base::Time>().unwrap().0
    }

    #[track_caller]
    fn has(&self, fields: Value) {
        for (name, expected) in fields.as_object().unwrap() {
            assert_eq!(self.get(name), Some(expected), "{name} in {:.2000}", self.to_string());
        }
    }

    #[track_caller]
    fn mentions(&self, words: &str) {
        assert!(self.to_string().contains(words), "no {words:?} in {self}");
    }
}

pub(crate) fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    std::io::Write::write_all(&mut encoder, bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}
