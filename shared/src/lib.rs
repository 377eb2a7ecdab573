//! What the receiver and the forwarder have in common: settings, domain types, signature schemes, the
//! queue's rules and the store.
//!
//! The modules are layers. Each imports only from those before it in this list: `base`, `signature`, `model`,
//! `settings`, `outbound`, `http`, `transform`, `pull`, `api`, `rules`, `config`, `store`.

pub mod api;
mod base;
pub mod config;
pub mod http;
pub mod model;
pub mod outbound;
pub mod pull;
mod rules;
pub mod settings;
pub mod signature;
mod stop;
pub mod store;
pub mod transform;

pub use stop::Stop;

#[cfg(test)]
mod layers;

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(7);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
