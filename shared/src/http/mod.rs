//! The HTTP client that sends attempts, alerts and the client commands' calls.

mod client;
mod dial;
mod send;
mod verdict;
mod wire;

pub use client::Client;
pub use send::Sender;
