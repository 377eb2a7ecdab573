//! Counts over time.

use rusqlite::Row;

use super::Sql;
use crate::model::{EndpointKey, Time};
use crate::store::Result;
use crate::store::backend::{Measure, Refusals, Stat, StatRows};

impl StatRows for Sql<'_> {
    fn stats(&self, endpoint: Option<EndpointKey>, first_minute: i64, width: i64) -> Result<Vec<Stat>> {
        let sql = "SELECT start - start % ?4, destination_id, name, sum(count)
                   FROM endpoint CROSS JOIN stat ON endpoint_id = id AND start >= ?3
                   WHERE id BETWEEN ?1 AND ?2 AND state = 'live' GROUP BY 1, 2, 3";
        let (first, last) = endpoint.map_or((0, i64::MAX), |only| (only.0, only.0));
        let stat = |row: &Row<'_>| {
            let (start, count) = (row.get(0)?, row.get(3)?);
            Ok(Measure::from_columns(row.get(1)?, row.get_ref(2)?.as_str()?).map(|measure| Stat {
                start,
                measure,
                count,
            }))
        };
        Ok(self.all(sql, (first, last, first_minute, width), stat)?.into_iter().flatten().collect())
    }

    fn refusals_since(&self, minute: i64) -> Result<Vec<Refusals>> {
        let sql = "SELECT endpoint_id, min(start), sum(count) FROM stat INDEXED BY stat_refused
                   WHERE name = 'refused' AND start >= ? AND count > 0 GROUP BY endpoint_id";
        self.all(sql, [minute], |row| {
            Ok(Refusals { endpoint: row.get(0)?, first_minute: row.get(1)?, count: row.get(2)? })
        })
    }

    fn oldest_stat(&self, width: i64) -> Result<Option<i64>> {
        self.value("SELECT min(start) FROM stat WHERE width = ?", [width])
    }

    fn merge_stats(&self, width: i64, start: i64, into_width: Option<i64>) -> Result<()> {
        let sql = "INSERT INTO stat SELECT endpoint_id, start - start % ?3, ?3, destination_id, name, count
                   FROM stat WHERE width = ?1 AND start = ?2 AND ?3 IS NOT NULL
                   ON CONFLICT DO UPDATE SET count = count + excluded.count";
        self.run(sql, (width, start, into_width))?;
        self.run("DELETE FROM stat WHERE width = ? AND start = ?", [width, start]).map(drop)
    }

    fn last_events(&self) -> Result<Vec<(EndpointKey, Time)>> {
        self.all("SELECT endpoint_id, at FROM last_event", [], |row| row.try_into())
    }

    fn expect_events(
        &self,
        expecting: &[EndpointKey],
        not_expecting: &[EndpointKey],
        now: Time,
    ) -> Result<()> {
        self.each("INSERT OR IGNORE INTO last_event VALUES (?, ?)", expecting, |insert, key| {
            insert.run((key, now))
        })?;
        self.each("DELETE FROM last_event WHERE endpoint_id = ?", not_expecting, |delete, key| {
            delete.run([key])
        })
        .map(drop)
    }

    fn note_events(&self, endpoints: &[EndpointKey], now: Time) -> Result<()> {
        let sql = "UPDATE last_event SET at = ? WHERE endpoint_id = ?";
        self.each(sql, endpoints, |update, key| update.run((now, key))).map(drop)
    }
}
