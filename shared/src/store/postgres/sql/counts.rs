//! Running counts. Each statement takes its rows in the order of their keys, so two never deadlock.

use std::collections::BTreeMap;

use super::Sql;
use super::values::column;
use crate::model::EndpointKey;
use crate::store::Result;
use crate::store::backend::{CountChanges, CountRows, Tally, Total};

impl CountRows for Sql<'_> {
    fn tallies(&self, endpoints: &[EndpointKey]) -> Result<Vec<BTreeMap<Tally, i64>>> {
        self.write_counts()?;
        let sql = "SELECT place, name, count FROM unnest($1::bigint[]) WITH ORDINALITY wanted (id, place),
                   LATERAL (SELECT name, count FROM tally WHERE endpoint_id = wanted.id OFFSET 0) found";
        let all = self.each(endpoints.len(), sql, &[&endpoints], |row| {
            Ok(Tally::from_name(row.get()?).zip(row.get()?))
        })?;
        Ok(all.into_iter().map(|tallies| tallies.into_iter().flatten().collect()).collect())
    }

    fn endpoints_with(&self, tally: Tally) -> Result<Vec<(EndpointKey, i64)>> {
        self.write_counts()?;
        let sql = "SELECT id, count FROM endpoint,
                     LATERAL (SELECT count FROM tally WHERE endpoint_id = id AND name = $1 OFFSET 0) found
                   WHERE state = 'live' AND count != 0";
        self.all(sql, &[&tally.name()], |row| Ok((row.get()?, row.get()?)))
    }

    fn traffic(
        &self,
        endpoint: Option<EndpointKey>,
        first_minute: i64,
    ) -> Result<BTreeMap<(i64, Tally), i64>> {
        self.write_counts()?;
        let sql = "SELECT minute, outcome, sum(count)::bigint FROM traffic
                   WHERE minute >= $1 AND ($2::bigint IS NULL OR endpoint_id = $2)
                     AND (SELECT state FROM endpoint WHERE id = endpoint_id) = 'live'
                   GROUP BY minute, outcome";
        let rows = self.all(sql, &[&first_minute, &endpoint], |row| {
            Ok((row.get()?, Tally::from_name(row.get()?), row.get()?))
        })?;
        Ok(rows
            .into_iter()
            .filter_map(|(minute, outcome, count)| Some(((minute, outcome?), count)))
            .collect())
    }

    fn totals(&self) -> Result<BTreeMap<(Total, i64), i64>> {
        self.write_counts()?;
        let sql = "SELECT name, bucket, value FROM total";
        let rows = self.all(sql, &[], |row| Ok((row.get::<&str>()?.parse().ok(), row.get()?, row.get()?)))?;
        Ok(rows.into_iter().filter_map(|(total, bucket, value)| Some(((total?, bucket), value))).collect())
    }

    fn add_counts(&self, changes: &CountChanges) -> Result<()> {
        let CountChanges { tallies, traffic, totals, stats, groups } = &mut *self.counts.borrow_mut();
        add(tallies, &changes.tallies);
        add(traffic, &changes.traffic);
        add(totals, &changes.totals);
        add(stats, &changes.stats);
        add(groups, &changes.groups);
        Ok(())
    }

    fn oldest_traffic_minute(&self) -> Result<Option<i64>> {
        self.value("SELECT min(minute) FROM traffic", &[])
    }

    fn remove_traffic_before(&self, minute: i64) -> Result<()> {
        self.execute("DELETE FROM traffic WHERE minute < $1", &[&minute])
    }
}

fn add<K: Ord + Copy>(sums: &mut BTreeMap<K, i64>, changes: &BTreeMap<K, i64>) {
    changes.iter().for_each(|(key, change)| *sums.entry(*key).or_default() += change);
}

impl Sql<'_> {
    pub(super) fn write_counts(&self) -> Result<()> {
        let CountChanges { tallies, traffic, totals, stats, groups } = self.counts.take();
        let (stats, groups) = (Vec::from_iter(stats), Vec::from_iter(groups));
        let (tallies, traffic, totals) =
            (Vec::from_iter(tallies), Vec::from_iter(traffic), Vec::from_iter(totals));
        if tallies.len() + traffic.len() + totals.len() + stats.len() + groups.len() > 0 {
            // Destinations' rows come first in the order of locks.
            self.write_destinations()?;
        }
        self.execute_for(
            &tallies,
            "INSERT INTO tally SELECT * FROM unnest($1::bigint[], $2::text[], $3::bigint[])
             ON CONFLICT (endpoint_id, name) DO UPDATE SET count = tally.count + excluded.count",
            &[
                &column(&tallies, |((endpoint, _), _)| endpoint),
                &column(&tallies, |((_, tally), _)| tally.name()),
                &column(&tallies, |(_, change)| change),
            ],
        )?;
        self.execute_for(
            &traffic,
            "INSERT INTO traffic SELECT * FROM unnest($1::bigint[], $2::bigint[], $3::text[], $4::bigint[])
             ON CONFLICT (minute, endpoint_id, outcome) DO UPDATE SET count = traffic.count + excluded.count",
            &[
                &column(&traffic, |((minute, ..), _)| minute),
                &column(&traffic, |((_, endpoint, _), _)| endpoint),
                &column(&traffic, |((.., outcome), _)| outcome.name()),
                &column(&traffic, |(_, change)| change),
            ],
        )?;
        self.execute_for(
            &totals,
            "INSERT INTO total SELECT * FROM unnest($1::text[], $2::bigint[], $3::bigint[])
             ON CONFLICT (name, bucket) DO UPDATE SET value = least(total.value, 1::bigint << 62) + excluded.value",
            &[
                &column(&totals, |((total, _), _)| <&str>::from(total)),
                &column(&totals, |((_, bucket), _)| bucket),
                &column(&totals, |(_, change)| change),
            ],
        )?;
        let (destinations, names): (Vec<_>, Vec<_>) =
            stats.iter().map(|((.., measure), _)| measure.columns()).unzip();
        self.execute_for(
            &stats,
            "INSERT INTO stat (endpoint_id, start, destination_id, name, count, width)
             SELECT *, 1 FROM unnest($1::bigint[], $2::bigint[], $3::bigint[], $4::text[], $5::bigint[])
             ON CONFLICT (endpoint_id, start, width, destination_id, name) DO UPDATE
                 SET count = stat.count + excluded.count",
            &[
                &column(&stats, |((endpoint, ..), _)| endpoint),
                &column(&stats, |((_, minute, _), _)| minute),
                &destinations,
                &names,
                &column(&stats, |(_, change)| change),
            ],
        )?;
        let keys = column(&groups, |(group, _)| group.key);
        self.execute_for(
            &groups,
            "INSERT INTO failure SELECT * FROM unnest($1::bigint[], $2::bigint[], $3::bigint[], $4::bigint[])
             ON CONFLICT (key) DO UPDATE SET count = failure.count + excluded.count",
            &[
                &keys,
                &column(&groups, |(group, _)| group.endpoint),
                &column(&groups, |(group, _)| group.destination),
                &column(&groups, |(_, change)| change),
            ],
        )?;
        self.execute_for(&groups, "DELETE FROM failure WHERE key = ANY($1) AND count <= 0", &[&keys])
    }
}
