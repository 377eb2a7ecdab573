//! The HTTP client that sends attempts, alerts and the client commands' calls.

mod auth;
mod client;
mod dial;
mod error;
mod fetch;
mod response_headers;
mod send;
mod tls;
mod trust;
mod verdict;
mod wire;

pub use client::Client;
pub use fetch::{Call, Response, exchange, fetch};
pub use send::Sender;
