//! How the service and its endpoints are doing.

pub mod health;
pub mod incidents;
pub mod metrics;
pub mod traffic;
