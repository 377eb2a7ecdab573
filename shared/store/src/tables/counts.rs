//! Running counts. They are written in the transaction that changes what they count, so reading them
//! takes no scan.

use std::collections::BTreeMap;

use hookshelf_base::Status;
use hookshelf_core::model::EndpointKey;

use super::{FailureGroup, Measure};
use crate::Result;
use crate::backend::Rows;
use crate::sql::{Change, Table, by_id, values};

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
    // The bucket of these is a destination's id.
    DeliveredTo,
    FailedAt,
    RetryableAt,
    MicrosAt,
}

#[derive(Default)]
pub struct CountChanges {
    pub tallies: BTreeMap<(EndpointKey, Tally), i64>,

    /// By histogram bucket.
    pub totals: BTreeMap<(Total, i64), i64>,
    /// By minute.
    pub stats: BTreeMap<(EndpointKey, i64, Measure), i64>,
    pub groups: BTreeMap<FailureGroup, i64>,
}

impl CountChanges {
    pub fn add(&mut self, more: Self) {
        fn add<K: Ord>(sums: &mut BTreeMap<K, i64>, changes: BTreeMap<K, i64>) {
            changes.into_iter().for_each(|(key, change)| *sums.entry(key).or_default() += change);
        }
        add(&mut self.tallies, more.tallies);
        add(&mut self.totals, more.totals);
        add(&mut self.stats, more.stats);
        add(&mut self.groups, more.groups);
    }
}

impl dyn Rows + '_ {
    pub(crate) fn tallies(&self, endpoints: &[EndpointKey]) -> Result<Vec<BTreeMap<Tally, i64>>> {
        let sql = "SELECT name, count FROM tally WHERE endpoint_id = :id";
        let all = self.each(Table::Tally, sql, by_id(endpoints), |row| {
            Ok(Tally::from_name(row.get("name")?).zip(row.get("count")?))
        })?;
        Ok(all.into_iter().map(|tallies| tallies.into_iter().flatten().collect()).collect())
    }

    /// The live endpoints for which it is not zero.
    pub(crate) fn endpoints_with(&self, tally: Tally) -> Result<Vec<(EndpointKey, i64)>> {
        let sql = "SELECT id, count FROM (
                       SELECT id, (SELECT count FROM tally WHERE endpoint_id = id AND name = :name) AS count
                       FROM endpoint WHERE state = 'live') counted
                   WHERE count != 0";
        self.all(Table::Tally, sql, values![name: tally.name()], |row| {
            Ok((row.get("id")?, row.get("count")?))
        })
    }

    pub(crate) fn totals(&self) -> Result<BTreeMap<(Total, i64), i64>> {
        let rows = self.all(Table::Total, "SELECT name, bucket, value FROM total", [], |row| {
            let total = row.get::<&str>("name")?.parse().ok();
            Ok(total.zip(row.get("bucket")?).zip(row.get("value")?))
        })?;
        Ok(rows.into_iter().flatten().collect())
    }

    /// Each table's rows are taken in the order of their keys, so two transactions never deadlock.
    pub(crate) fn write_counts(
        &self,
        CountChanges { tallies, totals, stats, groups }: &CountChanges,
    ) -> Result<()> {
        let rows = tallies
            .iter()
            .map(|(&(endpoint_id, tally), &count)| values![endpoint_id, name: tally.name(), count]);
        self.change(Table::Tally, Change::InsertOrUpdate("count = tally.count + excluded.count"), rows)?;

        // A sum of durations must never overflow.
        let add = Change::InsertOrUpdate("value = least(total.value, 4000000000000000000) + excluded.value");
        let rows =
            totals.iter().map(|(&(total, bucket), &value)| values![name: <&str>::from(total), bucket, value]);
        self.change(Table::Total, add, rows)?;

        let rows = stats.iter().map(|(&(endpoint_id, start, measure), &count)| {
            let (destination_id, name) = measure.columns();
            values![endpoint_id, start, width: 1_i64, destination_id, name, count]
        });
        self.change(Table::Stat, Change::InsertOrUpdate("count = stat.count + excluded.count"), rows)?;

        let rows = groups.iter().map(|(group, &count)| {
            values![key: group.key, endpoint_id: group.endpoint, destination_id: group.destination, count]
        });
        self.change(Table::Failure, Change::InsertOrUpdate("count = failure.count + excluded.count"), rows)?;
        self.change(
            Table::Failure,
            Change::DeleteIf("count <= 0"),
            groups.keys().map(|group| values![key: group.key]),
        )
    }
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

    pub(crate) fn from_name(name: &str) -> Option<Self> {
        name.parse()
            .ok()
            .map(Self::Status)
            .or_else(|| Self::BESIDE_STATUSES.into_iter().find(|it| it.name() == name))
    }
}
