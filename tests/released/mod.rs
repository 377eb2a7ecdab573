//! What a release stored and offered keeps working. `record.py` made these files with the releases' own binaries: a
//! folder for each format, and the surface of the latest release.

mod database;
mod surface;

use std::path::PathBuf;

use crate::harness::Value;

fn file(name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "tests/released", name].iter().collect()
}

fn recorded(name: &str) -> Value {
    serde_json::from_slice(&std::fs::read(file(name)).unwrap()).unwrap()
}
