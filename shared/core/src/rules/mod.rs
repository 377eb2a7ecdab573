//! The queue's rules, as functions with no database and no clock inside. The store loads the rows
//! that a rule needs, calls it, and writes what it decided.

pub mod admit;
pub mod alert_texts;
pub mod alerts;
pub mod auto_replay;
pub mod catch_up;
pub mod cause;
pub mod concurrency;
pub mod failures;
pub mod lines;
pub mod masks;
pub mod payloads;
pub mod rows;
pub mod schedule;
pub mod search;
pub mod select;
pub mod settle;
pub mod slots;
pub mod stats;
pub mod status;
pub mod withdraw;

use sha2::{Digest, Sha256};

/// The first 8 bytes of the text's SHA-256. These are stored, so it must never change.
pub(crate) fn short_hash(text: &str) -> i64 {
    Sha256::digest(text).iter().take(8).fold(0, |key, byte| key << 8 | i64::from(*byte))
}

#[cfg(test)]
mod tests;

/// How many from the front make a batch of about so many bytes. It ends with the one that crosses the line, so it is
/// never empty.
pub fn count_within(sizes: impl Iterator<Item = i64>, most_bytes: i64) -> usize {
    let bytes_before = sizes.scan(0, |bytes, size| Some(std::mem::replace(bytes, *bytes + size)));
    bytes_before.take_while(|bytes| *bytes <= most_bytes).count()
}
