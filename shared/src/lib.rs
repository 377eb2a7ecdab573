//! What the receiver and the forwarder have in common: settings, domain types, signature schemes
//! and the store.

pub mod model;
pub mod outbound;
pub mod pull;
pub mod settings;
pub mod signature;
mod stop;
pub mod store;

pub use stop::Stop;

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(7);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
