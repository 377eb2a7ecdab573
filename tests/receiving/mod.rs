//! What a sender is told, and what is stored.

mod fidelity;
mod ingest;
mod providers;
mod repeats;
mod senders;
