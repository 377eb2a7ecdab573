//! Stored deliveries: finding, reading, replaying and deleting them, and handing them to listeners.

pub mod bulk_delete;
pub mod bulk_replay;
pub mod curl;
pub mod deliveries;
pub mod delivery_json;
pub mod events;
pub mod export;
pub mod listing;
pub mod pull;
pub mod replay;
pub mod selection;
