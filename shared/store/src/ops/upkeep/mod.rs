//! Work that no sender waits for: removing what is old, and watching for trouble.

pub(crate) mod alerts;
pub(crate) mod chores;
pub(crate) mod conditions;
pub(crate) mod remove;
pub(crate) mod retention;
pub(crate) mod service;
