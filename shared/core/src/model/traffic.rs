//! Recent traffic, for a chart.

use hookshelf_base::Time;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// The deliveries that arrived in one minute or bucket, by how they stand now.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct TrafficMinute {
    pub start: Time,
    /// Without the refused ones.
    pub captured: i64,
    pub refused: i64,
    pub duplicate: i64,
    pub pending: i64,
    pub delivered: i64,
    pub failed: i64,
    pub dead: i64,
}
