//! What a release stored and offered keeps working. `record.py` made the files in each format's
//! folder, with the binary of that release.

mod crates;
mod database;
mod surface;

use std::path::PathBuf;

use crate::harness::Value;

fn format_1(name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "tests/released/format-1", name].iter().collect()
}

fn recorded(name: &str) -> Value {
    serde_json::from_slice(&std::fs::read(format_1(name)).unwrap()).unwrap()
}
