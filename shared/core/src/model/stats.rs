//! Traffic and latency over time.

use hookshelf_base::Time;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{DestinationId, TrafficMinute};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub enum StatsRange {
    #[default]
    #[serde(rename = "1h")]
    Hour,
    #[serde(rename = "24h")]
    Day,
    #[serde(rename = "7d")]
    Week,
    #[serde(rename = "30d")]
    Month,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Stats {
    /// Oldest first. Each has the deliveries that arrived in it, by how they stand or last stood.
    pub buckets: Vec<TrafficMinute>,
    pub destinations: Vec<DestinationStats>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct DestinationStats {
    pub id: DestinationId,
    #[serde(flatten)]
    pub total: AttemptStats,
    pub buckets: Vec<AttemptBucket>,
}

/// The attempts that ended in one bucket.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct AttemptBucket {
    pub start: Time,
    #[serde(flatten)]
    pub stats: AttemptStats,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct AttemptStats {
    pub attempts: i64,
    pub accepted: i64,
    /// Rounded up by less than a fifth, or to a whole millisecond; `null` without attempts.
    pub p50_ms: Option<i64>,
    pub p95_ms: Option<i64>,
    /// How long the accepted ones had waited, from their arrival to that attempt's start.
    pub wait_p50_ms: Option<i64>,
    pub wait_p95_ms: Option<i64>,
}
