//! Reads and saves endpoints and destinations.

pub(crate) mod encryption;
pub(crate) mod routes;
pub(crate) mod save;
