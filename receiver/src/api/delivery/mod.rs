//! Stored deliveries: finding, reading, replaying and deleting them, and handing them to listeners.

pub(crate) mod bulk_delete;
pub(super) mod bulk_replay;
pub(super) mod curl;
pub(super) mod deliveries;
pub(crate) mod delivery_json;
pub(super) mod events;
pub(super) mod export;
pub(super) mod listing;
pub(super) mod pull;
pub(super) mod replay;
pub(super) mod selection;
pub(super) mod withdraw;
