//! Counts over time.

use super::Sql;
use crate::model::{EndpointKey, Time};
use crate::store::Result;
use crate::store::backend::{Measure, Refusals, Stat, StatRows};

impl StatRows for Sql<'_> {
    fn stats(&self, endpoint: Option<EndpointKey>, first_minute: i64, width: i64) -> Result<Vec<Stat>> {
        self.write_counts()?;
        let sql = "SELECT start - start % $4, destination_id, name, sum(count)::bigint
                   FROM endpoint, LATERAL (SELECT * FROM stat
                       WHERE endpoint_id = endpoint.id AND start >= $3 OFFSET 0) found
                   WHERE id BETWEEN $1 AND $2 AND state || '' = 'live' GROUP BY 1, 2, 3";
        let (first, last) = endpoint.map_or((0, i64::MAX), |only| (only.0, only.0));
        let stats = self.all(sql, &[&first, &last, &first_minute, &width], |row| {
            let (start, measure, count) =
                (row.get()?, Measure::from_columns(row.get()?, row.get()?), row.get()?);
            Ok(measure.map(|measure| Stat { start, measure, count }))
        })?;
        Ok(stats.into_iter().flatten().collect())
    }

    fn refusals_since(&self, minute: i64) -> Result<Vec<Refusals>> {
        self.write_counts()?;
        let sql = "SELECT endpoint_id + 0, min(start), sum(count)::bigint FROM stat
                   WHERE name = 'refused' AND start + 1 > $1 AND count > 0 GROUP BY 1";
        self.all(sql, &[&minute], |row| {
            Ok(Refusals { endpoint: row.get()?, first_minute: row.get()?, count: row.get()? })
        })
    }

    fn oldest_stat(&self, width: i64) -> Result<Option<i64>> {
        self.value("SELECT start FROM stat WHERE width + 0 = $1 ORDER BY start + 0 LIMIT 1", &[&width])
    }

    /// A row that another transaction is adding to is left for the next call.
    fn merge_stats(&self, width: i64, start: i64, into_width: Option<i64>) -> Result<()> {
        self.execute(
            "WITH moved AS (
                 DELETE FROM stat WHERE ctid = ANY(ARRAY(
                     SELECT ctid FROM stat WHERE width + 0 = $1 AND start + 0 = $2 FOR UPDATE SKIP LOCKED)) RETURNING *)
             INSERT INTO stat SELECT endpoint_id, start - start % $3, $3, destination_id, name, count FROM moved
                 WHERE $3 IS NOT NULL
             ON CONFLICT (endpoint_id, start, width, destination_id, name) DO UPDATE
                 SET count = stat.count + excluded.count",
            &[&width, &start, &into_width],
        )
    }

    fn last_events(&self) -> Result<Vec<(EndpointKey, Time)>> {
        self.all("SELECT endpoint_id, at FROM last_event ORDER BY endpoint_id", &[], |row| {
            Ok((row.get()?, row.get()?))
        })
    }

    fn expect_events(
        &self,
        expecting: &[EndpointKey],
        not_expecting: &[EndpointKey],
        now: Time,
    ) -> Result<()> {
        let sql = "INSERT INTO last_event SELECT unnest($1::bigint[]), $2 ON CONFLICT DO NOTHING";
        self.execute_for(expecting, sql, &[&expecting, &now])?;
        self.execute_for(
            not_expecting,
            "DELETE FROM last_event WHERE endpoint_id = ANY($1)",
            &[&not_expecting],
        )
    }

    fn note_events(&self, endpoints: &[EndpointKey], now: Time) -> Result<()> {
        self.execute_for(
            endpoints,
            "UPDATE last_event SET at = $2 WHERE endpoint_id = ANY($1)",
            &[&endpoints, &now],
        )
    }
}
