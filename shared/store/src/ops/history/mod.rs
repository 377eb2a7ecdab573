//! Reads what is stored: deliveries, their attempts, and the counts of both.

pub(crate) mod attempts;
pub(crate) mod blocked;
pub(crate) mod counts;
pub(crate) mod deliveries;
pub(crate) mod details;
pub(crate) mod export;
pub(crate) mod failures;
pub(crate) mod feed;
pub(crate) mod health;
pub(crate) mod labels;
pub(crate) mod listing;
pub(crate) mod masking;
pub(crate) mod matching;
pub(crate) mod samples;
pub(crate) mod stats;
pub(crate) mod summaries;
pub(crate) mod sweep;
