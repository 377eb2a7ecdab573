//! Running counts. They are written in the transaction that changes what they count, so reading them
//! takes no scan.

use std::collections::BTreeMap;

use super::{FailureGroup, Measure};
use crate::model::{EndpointKey, Status};
use crate::store::Result;

/// What is counted for an endpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tally {
    Status(Status),
    Unresolved,
    Refused,
    Dropped,
    UnverifiedBytes,
    /// No count, but the id of the first signed request that was refused since one last verified. 0 if there is none.
    FirstRefused,
    /// No count, but an id below which nothing would make way for a refused request that is signed.
    NoJunkBelow,
}

/// What is counted for metrics, over all attempts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Total {
    Delivered,
    Failed,
    Retryable,
    Duration,
    Latency,
}

#[derive(Default)]
pub struct CountChanges {
    pub tallies: BTreeMap<(EndpointKey, Tally), i64>,
    /// By minute of arrival.
    pub traffic: BTreeMap<(i64, EndpointKey, Tally), i64>,
    /// By histogram bucket.
    pub totals: BTreeMap<(Total, i64), i64>,
    /// By minute.
    pub stats: BTreeMap<(EndpointKey, i64, Measure), i64>,
    pub groups: BTreeMap<FailureGroup, i64>,
}

pub trait CountRows {
    fn tallies(&self, endpoints: &[EndpointKey]) -> Result<Vec<BTreeMap<Tally, i64>>>;
    /// The live endpoints for which it is not zero. [`Self::traffic`] leaves out deleted endpoints too.
    fn endpoints_with(&self, tally: Tally) -> Result<Vec<(EndpointKey, i64)>>;
    fn traffic(
        &self,
        endpoint: Option<EndpointKey>,
        first_minute: i64,
    ) -> Result<BTreeMap<(i64, Tally), i64>>;
    fn totals(&self) -> Result<BTreeMap<(Total, i64), i64>>;

    fn oldest_traffic_minute(&self) -> Result<Option<i64>>;

    fn add_counts(&self, changes: &CountChanges) -> Result<()>;
    fn remove_traffic_before(&self, minute: i64) -> Result<()>;
}

impl Tally {
    const BESIDE_STATUSES: [Self; 6] = [
        Self::Unresolved,
        Self::Refused,
        Self::Dropped,
        Self::UnverifiedBytes,
        Self::FirstRefused,
        Self::NoJunkBelow,
    ];

    /// How it is stored.
    pub fn name(self) -> &'static str {
        match self {
            Self::Status(status) => status.into(),
            Self::Unresolved => "unresolved",
            Self::Refused => "refused",
            Self::Dropped => "dropped",
            Self::UnverifiedBytes => "unverified_bytes",
            Self::FirstRefused => "first_refused",
            Self::NoJunkBelow => "no_junk_below",
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        name.parse()
            .ok()
            .map(Self::Status)
            .or_else(|| Self::BESIDE_STATUSES.into_iter().find(|it| it.name() == name))
    }
}
