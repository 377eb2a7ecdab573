//! Counts over time, which outlive the deliveries. They change through [`CountChanges`](super::CountChanges).

use hookshelf_base::Time;
use hookshelf_core::model::{DestinationId, EndpointKey};

use super::Tally;
use crate::Result;
use crate::backend::Rows;
use crate::sql::{Change, Dialects, Row, Table, values};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Measure {
    /// Deliveries that stand so.
    Outcome(Tally),
    Accepted(DestinationId),
    /// Attempts whose duration falls in this bin.
    Duration(DestinationId, u8),
    /// Accepted attempts that began so long after their delivery's arrival.
    Wait(DestinationId, u8),
}

pub(crate) struct Stat {
    /// The first minute of its bucket.
    pub start: i64,
    pub measure: Measure,
    pub count: i64,
}

/// An endpoint's refused requests over a span of time.
pub(crate) struct Refusals {
    pub endpoint: EndpointKey,
    /// The first minute that has one.
    pub first_minute: i64,
    pub count: i64,
}

impl dyn Rows + '_ {
    /// From `first_minute` on, added up in buckets of this many minutes, over one endpoint or all live ones.
    pub(crate) fn stats(
        &self,
        endpoint: Option<EndpointKey>,
        first_minute: i64,
        width: i64,
    ) -> Result<Vec<Stat>> {
        macro_rules! of_each_endpoint {
            ($stats:literal) => {
                concat!(
                    "SELECT start - start % :width AS start, destination_id, name, CAST(sum(count) AS bigint) AS count
                     FROM endpoint CROSS JOIN ",
                    $stats,
                    " WHERE id BETWEEN :first AND :last AND state || '' = 'live' GROUP BY 1, 2, 3"
                )
            };
        }
        let sql = Dialects {
            sqlite: of_each_endpoint!("stat ON endpoint_id = id AND start >= :first_minute"),
            postgres: of_each_endpoint!(
                "LATERAL (SELECT * FROM stat WHERE endpoint_id = endpoint.id AND start >= :first_minute OFFSET 0) found"
            ),
        };
        let (first, last) = endpoint.map_or((0, i64::MAX), |only| (only.0, only.0));
        let stats = self.all(Table::Stat, sql, values![first, last, first_minute, width], |row| {
            let (start, count) = (row.get("start")?, row.get("count")?);
            let measure = Measure::from_columns(row.get("destination_id")?, row.get("name")?);
            Ok(measure.map(|measure| Stat { start, measure, count }))
        })?;
        Ok(stats.into_iter().flatten().collect())
    }

    /// Those of these endpoints for which anything was counted from this minute on.
    pub(crate) fn active_since(&self, endpoints: &[EndpointKey], minute: i64) -> Result<Vec<EndpointKey>> {
        let sql = "SELECT endpoint_id FROM stat WHERE endpoint_id = :id AND start >= :minute LIMIT 1";
        self.found(Table::Stat, sql, endpoints.iter().map(|&id| values![id, minute]), Row::only)
    }

    /// Leaves out the endpoints that have none.
    pub(crate) fn refusals_since(&self, minute: i64) -> Result<Vec<Refusals>> {
        let sql = Dialects {
            sqlite: "SELECT endpoint_id, min(start) AS start, sum(count) AS count FROM stat INDEXED BY stat_refused
                     WHERE name = 'refused' AND start >= :minute AND count > 0 GROUP BY 1",
            postgres: "SELECT endpoint_id + 0 AS endpoint_id, min(start) AS start, sum(count)::bigint AS count FROM stat
                       WHERE name = 'refused' AND start + 1 > :minute AND count > 0 GROUP BY 1",
        };
        self.all(Table::Stat, sql, values![minute], |row| {
            Ok(Refusals {
                endpoint: row.get("endpoint_id")?,
                first_minute: row.get("start")?,
                count: row.get("count")?,
            })
        })
    }

    /// The start of the oldest bucket of this width.
    pub(crate) fn oldest_stat(&self, width: i64) -> Result<Option<i64>> {
        let sql = Dialects {
            sqlite: "SELECT min(start) FROM stat WHERE width = :width",
            postgres: "SELECT start FROM stat WHERE width + 0 = :width ORDER BY start + 0 LIMIT 1",
        };
        self.value(Table::Stat, sql, values![width])
    }

    /// Adds one bucket to the wider one that holds it, if there is one, and removes it. A row that another transaction
    /// is adding to is left for the next call.
    pub(crate) fn merge_stats(&self, width: i64, start: i64, into_width: Option<i64>) -> Result<()> {
        let sql = Dialects {
            sqlite: "SELECT endpoint_id, destination_id, name, count FROM stat WHERE width = :width AND start = :start",
            postgres: "SELECT endpoint_id, destination_id, name, count FROM stat
                       WHERE width + 0 = :width AND start + 0 = :start FOR UPDATE SKIP LOCKED",
        };
        let rows: Vec<(EndpointKey, DestinationId, String, i64)> =
            self.all(Table::Stat, sql, values![width, start], |row| {
                Ok((row.get("endpoint_id")?, row.get("destination_id")?, row.get("name")?, row.get("count")?))
            })?;
        let in_bucket = |start: i64, width: i64| {
            rows.iter().map(move |&(endpoint_id, destination_id, ref name, count)| {
                values![endpoint_id, start, width, destination_id, name, count]
            })
        };
        if let Some(wider) = into_width {
            let add = Change::InsertOrUpdate("count = stat.count + excluded.count");
            self.change(Table::Stat, add, in_bucket(start - start % wider, wider))?;
        }
        self.change(Table::Stat, Change::Delete, in_bucket(start, width))
    }

    /// For endpoints that expect events: when the last one came, or when they began to expect them.
    pub(crate) fn last_events(&self) -> Result<Vec<(EndpointKey, Time)>> {
        let sql = "SELECT endpoint_id, at FROM last_event ORDER BY endpoint_id";
        self.all(Table::LastEvent, sql, [], |row| Ok((row.get("endpoint_id")?, row.get("at")?)))
    }

    /// Starts or stops tracking the last event of these endpoints, for the `silent` alert. An endpoint that is
    /// already tracked keeps its time. The caller must hold the arrival lock, here and for `note_events`.
    pub(crate) fn expect_events(
        &self,
        expecting: &[EndpointKey],
        not_expecting: &[EndpointKey],
        now: Time,
    ) -> Result<()> {
        let rows = expecting.iter().map(|&endpoint_id| values![endpoint_id, at: now]);
        self.change(Table::LastEvent, Change::InsertOrKeep, rows)?;
        self.change(
            Table::LastEvent,
            Change::Delete,
            not_expecting.iter().map(|&endpoint_id| values![endpoint_id]),
        )
    }

    pub(crate) fn note_events(&self, endpoints: &[EndpointKey], now: Time) -> Result<()> {
        self.change(
            Table::LastEvent,
            Change::Update,
            endpoints.iter().map(|&endpoint_id| values![endpoint_id, at: now]),
        )
    }
}

impl Measure {
    /// How it is stored: a destination or zero, and a name.
    pub(crate) fn columns(self) -> (DestinationId, String) {
        match self {
            Self::Outcome(outcome) => (DestinationId(0), outcome.name().into()),
            Self::Accepted(destination) => (destination, "accepted".into()),
            Self::Duration(destination, bin) => (destination, bin.to_string()),
            Self::Wait(destination, bin) => (destination, format!("w{bin}")),
        }
    }

    pub(crate) fn from_columns(destination: DestinationId, name: &str) -> Option<Self> {
        match (destination, name) {
            (DestinationId(0), _) => Tally::from_name(name).map(Self::Outcome),
            (_, "accepted") => Some(Self::Accepted(destination)),
            _ => match name.strip_prefix('w') {
                Some(bin) => bin.parse().ok().map(|bin| Self::Wait(destination, bin)),
                None => name.parse().ok().map(|bin| Self::Duration(destination, bin)),
            },
        }
    }
}
