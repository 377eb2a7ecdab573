//! The store's operations, written once for every database.

pub mod alerts;
pub mod bulk_replay;
mod claim;
mod conditions;
mod config;
pub mod counts;
pub mod deliveries;
mod destinations;
mod events;
pub mod export;
mod failures;
pub mod feed;
mod forwarding;
mod history;
pub mod listing;
mod matching;
pub mod record;
pub mod recover;
pub mod remove;
pub mod replay;
mod routes;
pub mod service;
mod settle;
mod stats;
mod summaries;
mod sweep;
pub mod upkeep;
mod workset;

/// The values in order, each once.
fn distinct<T: Ord>(values: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut values: Vec<T> = values.into_iter().collect();
    values.sort();
    values.dedup();
    values
}
