//! Endpoints and destinations: reading and changing them.

pub mod apply;
pub mod destinations;
pub mod difference;
pub mod endpoints;
pub mod learned_secret;
pub mod save;
pub mod transforms;
pub mod views;
