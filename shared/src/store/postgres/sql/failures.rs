//! Misses and their failure groups.

use std::ops::Range;

use super::Sql;
use super::values::{column, first_column};
use crate::model::{DeliveryId, DestinationId, EndpointKey, FailureKey, Time};
use crate::rules::auto_replay::Probing;
use crate::store::Result;
use crate::store::backend::{FailureGroup, FailureRows, Miss, ReplayableGroup};

impl FailureRows for Sql<'_> {
    fn groups(&self, endpoint: Option<EndpointKey>) -> Result<Vec<(FailureGroup, i64)>> {
        self.write_counts()?;
        let sql = "SELECT key, endpoint_id, destination_id, count FROM failure
                   WHERE $1::bigint IS NULL OR endpoint_id = $1 ORDER BY key";
        self.all(sql, &[&endpoint], |row| {
            Ok((FailureGroup { key: row.get()?, endpoint: row.get()?, destination: row.get()? }, row.get()?))
        })
    }

    /// It leaves this transaction's counts unwritten, so that their rows stay free until the commit.
    fn groups_at(&self, destinations: &[DestinationId]) -> Result<Vec<Vec<FailureKey>>> {
        let sql = for_each_id!("SELECT key FROM failure WHERE destination_id = wanted.id");
        self.each(destinations.len(), sql, &[&destinations], first_column)
    }

    fn group_ends(&self, groups: &[FailureKey]) -> Result<Vec<Option<(DeliveryId, DeliveryId)>>> {
        let sql = for_each_id!(
            "SELECT * FROM (SELECT delivery_id FROM miss WHERE failure_key = wanted.id
                            ORDER BY delivery_id + 0 LIMIT 1) oldest,
                           (SELECT delivery_id FROM miss WHERE failure_key = wanted.id
                            ORDER BY delivery_id + 0 DESC LIMIT 1) newest"
        );
        self.one_each(groups.len(), sql, &[&groups], |row| Ok((row.get()?, row.get()?)))
    }

    fn misses(&self, deliveries: &[DeliveryId]) -> Result<Vec<Vec<Miss>>> {
        let sql = for_each_id!(
            "SELECT delivery_id, destination_id, failure_key, missed_at FROM miss WHERE delivery_id = wanted.id"
        );
        self.each(deliveries.len(), sql, &[&deliveries], |row| {
            Ok(Miss { delivery: row.get()?, destination: row.get()?, group: row.get()?, at: row.get()? })
        })
    }

    fn replayable_groups(
        &self,
        destination: Option<DestinationId>,
        since: Time,
    ) -> Result<Vec<ReplayableGroup>> {
        self.write_counts()?;
        let sql = "SELECT key, endpoint_id, destination_id, next_probe_at, probes, probed_id, replay_until_id, missed_at
                   FROM failure, LATERAL (SELECT missed_at FROM miss WHERE failure_key + 0 = key AND missed_at IS NOT NULL
                                          ORDER BY delivery_id + 0 DESC LIMIT 1) newest
                   WHERE ($1::bigint IS NULL OR destination_id = $1) AND missed_at > $2 ORDER BY key";
        self.all(sql, &[&destination, &since], |row| {
            Ok(ReplayableGroup {
                group: FailureGroup { key: row.get()?, endpoint: row.get()?, destination: row.get()? },
                probing: Probing {
                    next_at: row.get()?,
                    probes: row.number()?,
                    probed: row.get()?,
                    replay_until: row.get()?,
                },
                missed_at: row.get()?,
            })
        })
    }

    fn replayable_members(
        &self,
        group: FailureKey,
        ids: Range<DeliveryId>,
        since: Time,
        limit: usize,
    ) -> Result<Vec<DeliveryId>> {
        let sql = "SELECT delivery_id FROM miss WHERE failure_key + 0 = $1 AND delivery_id + 0 >= $2
                   AND delivery_id + 0 < $3 AND missed_at > $4 ORDER BY delivery_id + 0 LIMIT $5";
        self.all(sql, &[&group, &ids.start, &ids.end, &since, &super::values::limit(limit)], first_column)
    }

    fn save_probing(&self, group: FailureKey, probing: Probing) -> Result<()> {
        let sql = "UPDATE failure SET next_probe_at = $2, probes = $3, probed_id = $4, replay_until_id = $5 WHERE key = $1";
        self.execute(
            sql,
            &[&group, &probing.next_at, &i64::from(probing.probes), &probing.probed, &probing.replay_until],
        )
    }

    fn write_misses(&self, added: &[Miss], removed: &[Miss]) -> Result<()> {
        self.execute_for(
            added,
            "INSERT INTO miss SELECT * FROM unnest($1::bigint[], $2::bigint[], $3::bigint[], $4::bigint[])",
            &[
                &column(added, |it| it.delivery),
                &column(added, |it| it.destination),
                &column(added, |it| it.group),
                &column(added, |it| it.at),
            ],
        )?;
        self.execute_for(
            removed,
            "DELETE FROM miss USING unnest($1::bigint[], $2::bigint[]) gone (delivery, destination),
                 LATERAL (SELECT ctid AS place FROM miss
                          WHERE delivery_id = gone.delivery AND destination_id = gone.destination OFFSET 0) found
             WHERE miss.ctid = found.place",
            &[&column(removed, |it| it.delivery), &column(removed, |it| it.destination)],
        )
    }
}
