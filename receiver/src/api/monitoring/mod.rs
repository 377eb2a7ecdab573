//! How the service and its endpoints are doing.

pub(super) mod health;
pub(super) mod incidents;
pub(super) mod metrics;
pub(super) mod payloads;
pub(super) mod traffic;
