//! The receiver: ingest, the API and the event stream. It stores what arrives and never forwards.

mod access;
mod alerts;
mod api;
mod audit_draft;
mod body;
mod budget;
mod caller;
mod catch_up;
mod commits;
mod connection;
mod dashboard;
mod db;
mod error;
mod housekeeping;
mod https;
mod ingest;
mod origin;
mod presence;
mod provider_api;
mod provider_calls;
mod server;
mod shutdown;
mod spool;
mod state;
mod writer;

pub use server::{Error, run};
pub use state::Listening;
