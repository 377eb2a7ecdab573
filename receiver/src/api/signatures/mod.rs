//! Providers, and what to do about a request that did not verify.

pub(super) mod diagnosis;
pub(super) mod providers;
pub(super) mod recover;
pub(super) mod sample;
