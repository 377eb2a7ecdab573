//! The store's operations, written once for every database.

pub mod alerts;
pub mod attachments;
mod audit;
mod auto_replay;
pub mod bulk_replay;
mod claim;
mod conditions;
mod config;
pub mod counts;
pub mod deliveries;
mod destinations;
mod encryption;
pub mod erase;
mod events;
pub mod export;
mod failures;
pub mod feed;
mod forwarding;
mod history;
pub mod listing;
mod masking;
mod matching;
pub mod record;
pub mod recover;
pub mod remove;
pub mod replay;
pub mod retention;
mod room;
mod routes;
mod scope;
pub mod service;
mod settle;
mod stats;
mod summaries;
mod sweep;
mod tokens;
pub mod upkeep;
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
