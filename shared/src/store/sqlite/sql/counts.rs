//! Running counts.

use std::collections::BTreeMap;

use rusqlite::Row;

use super::Sql;
use crate::model::EndpointKey;
use crate::store::Result;
use crate::store::backend::{CountChanges, CountRows, Tally, Total};

fn tally_at(row: &Row<'_>, column: usize) -> rusqlite::Result<Option<Tally>> {
    Ok(Tally::from_name(row.get_ref(column)?.as_str()?))
}

impl CountRows for Sql<'_> {
    fn tallies(&self, endpoints: &[EndpointKey]) -> Result<Vec<BTreeMap<Tally, i64>>> {
        self.each("SELECT name, count FROM tally WHERE endpoint_id = ?", endpoints, |select, endpoint| {
            let rows = select.first(usize::MAX, [endpoint], |row| Ok(tally_at(row, 0)?.zip(row.get(1)?)))?;
            Ok(rows.into_iter().flatten().collect())
        })
    }

    fn endpoints_with(&self, tally: Tally) -> Result<Vec<(EndpointKey, i64)>> {
        let sql = "SELECT id, count FROM endpoint CROSS JOIN tally ON endpoint_id = id AND name = ?
                   WHERE state = 'live' AND count != 0";
        self.all(sql, [tally.name()], |row| row.try_into())
    }

    fn traffic(
        &self,
        endpoint: Option<EndpointKey>,
        first_minute: i64,
    ) -> Result<BTreeMap<(i64, Tally), i64>> {
        let rows: Vec<(i64, Option<Tally>, i64)> = self.all(
            "SELECT minute, outcome, sum(count)
             FROM traffic CROSS JOIN endpoint ON endpoint.id = endpoint_id AND state = 'live'
             WHERE minute >= ?1 AND (?2 IS NULL OR endpoint_id = ?2) GROUP BY minute, outcome",
            (first_minute, endpoint),
            |row| Ok((row.get(0)?, tally_at(row, 1)?, row.get(2)?)),
        )?;
        Ok(rows
            .into_iter()
            .filter_map(|(minute, outcome, count)| Some(((minute, outcome?), count)))
            .collect())
    }

    fn totals(&self) -> Result<BTreeMap<(Total, i64), i64>> {
        let rows: Vec<(String, i64, i64)> =
            self.all("SELECT name, bucket, value FROM total", [], |row| row.try_into())?;
        Ok(rows
            .into_iter()
            .filter_map(|(name, bucket, value)| Some(((name.parse().ok()?, bucket), value)))
            .collect())
    }

    fn oldest_traffic_minute(&self) -> Result<Option<i64>> {
        self.value("SELECT min(minute) FROM traffic", [])
    }

    fn remove_traffic_before(&self, minute: i64) -> Result<()> {
        self.run("DELETE FROM traffic WHERE minute < ?", [minute]).map(drop)
    }

    fn add_counts(&self, changes: &CountChanges) -> Result<()> {
        let sql =
            "INSERT INTO tally VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET count = count + excluded.count";
        self.each(sql, &changes.tallies, |add, ((endpoint, tally), change)| {
            add.run((endpoint, tally.name(), change))
        })?;
        let sql = "INSERT INTO traffic VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET count = count + excluded.count";
        self.each(sql, &changes.traffic, |add, ((minute, endpoint, outcome), change)| {
            add.run((minute, endpoint, outcome.name(), change))
        })?;
        let sql = "INSERT INTO total VALUES (?, ?, ?)
                   ON CONFLICT DO UPDATE SET value = min(value, (1 << 62)) + excluded.value";
        self.each(sql, &changes.totals, |add, ((total, bucket), change)| {
            add.run((<&str>::from(total), bucket, change))
        })?;
        let sql = "INSERT INTO stat VALUES (?, ?, 1, ?, ?, ?) ON CONFLICT DO UPDATE SET count = count + excluded.count";
        self.each(sql, &changes.stats, |add, ((endpoint, minute, measure), change)| {
            let (destination, name) = measure.columns();
            add.run((endpoint, minute, destination, name, change))
        })?;
        let sql = "INSERT INTO failure (key, endpoint_id, destination_id, count) VALUES (?, ?, ?, ?)
                   ON CONFLICT DO UPDATE SET count = count + excluded.count";
        self.each(sql, &changes.groups, |add, (group, change)| {
            add.run((group.key, group.endpoint, group.destination, change))
        })?;
        let sql = "DELETE FROM failure WHERE key = ? AND count <= 0";
        self.each(sql, changes.groups.keys(), |delete, group| delete.run([group.key])).map(drop)
    }
}
