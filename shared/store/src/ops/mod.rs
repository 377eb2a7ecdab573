//! The store's operations, written once for both databases, and grouped as a request meets them.

pub(crate) mod config;
pub(crate) mod history;
pub(crate) mod ingest;
pub(crate) mod queue;
pub(crate) mod team;
pub(crate) mod upkeep;
mod workset;

/// The values in order, each once.
fn distinct<T: Ord>(values: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut values: Vec<T> = values.into_iter().collect();
    values.sort();
    values.dedup();
    values
}

fn to_json(value: &impl serde::Serialize) -> super::Result<String> {
    serde_json::to_string(value).map_err(|error| super::StoreError::Other(error.to_string()))
}
