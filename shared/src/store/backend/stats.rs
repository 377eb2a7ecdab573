//! Counts over time, which outlive the deliveries. They change through [`CountChanges`](super::CountChanges).

use super::Tally;
use crate::model::{DestinationId, EndpointKey, Time};
use crate::store::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Measure {
    /// Deliveries that stand so.
    Outcome(Tally),
    Accepted(DestinationId),
    /// Attempts whose duration falls in this bin.
    Duration(DestinationId, u8),
}

pub struct Stat {
    /// The first minute of its bucket.
    pub start: i64,
    pub measure: Measure,
    pub count: i64,
}

/// An endpoint's refused requests over a span of time.
pub struct Refusals {
    pub endpoint: EndpointKey,
    /// The first minute that has one.
    pub first_minute: i64,
    pub count: i64,
}

pub trait StatRows {
    /// From `first_minute` on, added up in buckets of this many minutes, over one endpoint or all live ones.
    fn stats(&self, endpoint: Option<EndpointKey>, first_minute: i64, width: i64) -> Result<Vec<Stat>>;
    /// Leaves out the endpoints that have none.
    fn refusals_since(&self, minute: i64) -> Result<Vec<Refusals>>;
    /// The start of the oldest bucket of this width.
    fn oldest_stat(&self, width: i64) -> Result<Option<i64>>;
    /// Adds one bucket to the wider one that holds it, if there is one, and removes it.
    fn merge_stats(&self, width: i64, start: i64, into_width: Option<i64>) -> Result<()>;

    /// For endpoints that expect events: when the last one came, or when they began to expect them.
    fn last_events(&self) -> Result<Vec<(EndpointKey, Time)>>;
    /// Starts or stops tracking the last event of these endpoints, for the `silent` alert. An endpoint that is
    /// already tracked keeps its time. The caller must hold the arrival lock, here and for [`Self::note_events`].
    fn expect_events(
        &self,
        expecting: &[EndpointKey],
        not_expecting: &[EndpointKey],
        now: Time,
    ) -> Result<()>;
    fn note_events(&self, endpoints: &[EndpointKey], now: Time) -> Result<()>;
}

impl Measure {
    /// How it is stored: a destination or zero, and a name.
    pub fn columns(self) -> (DestinationId, String) {
        match self {
            Self::Outcome(outcome) => (DestinationId(0), outcome.name().into()),
            Self::Accepted(destination) => (destination, "accepted".into()),
            Self::Duration(destination, bin) => (destination, bin.to_string()),
        }
    }

    pub fn from_columns(destination: DestinationId, name: &str) -> Option<Self> {
        match (destination, name) {
            (DestinationId(0), _) => Tally::from_name(name).map(Self::Outcome),
            (_, "accepted") => Some(Self::Accepted(destination)),
            _ => name.parse().ok().map(|bin| Self::Duration(destination, bin)),
        }
    }
}
