//! Endpoints and destinations: reading and changing them.

pub(super) mod apply;
pub(super) mod destinations;
pub(crate) mod difference;
pub(super) mod endpoints;
pub(crate) mod learned_secret;
pub(super) mod provider_api;
pub(super) mod save;
pub(super) mod transforms;
pub(super) mod views;

pub(super) mod selectors;
