//! Providers, and what to do about a request that did not verify.

pub mod diagnosis;
pub mod providers;
pub mod recover;
pub mod sample;
