//! Misses and their failure groups.

use std::ops::Range;

use rusqlite::Row;

use super::{Sql, first_column};
use crate::model::{DeliveryId, DestinationId, EndpointKey, FailureKey, Time};
use crate::rules::auto_replay::Probing;
use crate::store::Result;
use crate::store::backend::{FailureGroup, FailureRows, Miss, ReplayableGroup};

impl FailureRows for Sql<'_> {
    fn groups(&self, endpoint: Option<EndpointKey>) -> Result<Vec<(FailureGroup, i64)>> {
        let sql = "SELECT key, endpoint_id, destination_id, count FROM failure WHERE ?1 IS NULL OR endpoint_id = ?1";
        self.all(sql, [endpoint], |row| {
            let (key, endpoint, destination, count) = row.try_into()?;
            Ok((FailureGroup { key, endpoint, destination }, count))
        })
    }

    fn groups_at(&self, destinations: &[DestinationId]) -> Result<Vec<Vec<FailureKey>>> {
        let sql = "SELECT key FROM failure WHERE destination_id = ?";
        self.each(sql, destinations, |select, id| select.first(usize::MAX, [id], first_column))
    }

    fn group_ends(&self, groups: &[FailureKey]) -> Result<Vec<Option<(DeliveryId, DeliveryId)>>> {
        let sql = "SELECT (SELECT min(delivery_id) FROM miss WHERE failure_key = ?1),
                          (SELECT max(delivery_id) FROM miss WHERE failure_key = ?1)";
        let ends = |row: &Row<'_>| Ok(Option::zip(row.get(0)?, row.get(1)?));
        self.each(sql, groups, |select, key| Ok(select.one([key], ends)?.flatten()))
    }

    fn misses(&self, deliveries: &[DeliveryId]) -> Result<Vec<Vec<Miss>>> {
        let sql =
            "SELECT delivery_id, destination_id, failure_key, missed_at FROM miss WHERE delivery_id = ?";
        let miss = |row: &Row<'_>| {
            Ok(Miss { delivery: row.get(0)?, destination: row.get(1)?, group: row.get(2)?, at: row.get(3)? })
        };
        self.each(sql, deliveries, |select, id| select.first(usize::MAX, [id], miss))
    }

    fn replayable_groups(
        &self,
        destination: Option<DestinationId>,
        since: Time,
    ) -> Result<Vec<ReplayableGroup>> {
        let sql =
            "SELECT key, endpoint_id, destination_id, next_probe_at, probes, probed_id, replay_until_id,
                     (SELECT missed_at FROM miss WHERE failure_key = key AND missed_at IS NOT NULL
                      ORDER BY delivery_id DESC LIMIT 1) AS newest
                   FROM failure WHERE (?1 IS NULL OR destination_id = ?1) AND newest > ?2";
        self.all(sql, (destination, since), |row| {
            let (key, endpoint, destination, next_at, probes, probed, replay_until, missed_at) =
                row.try_into()?;
            let probing = Probing { next_at, probes, probed, replay_until };
            Ok(ReplayableGroup { group: FailureGroup { key, endpoint, destination }, probing, missed_at })
        })
    }

    fn replayable_members(
        &self,
        group: FailureKey,
        ids: Range<DeliveryId>,
        since: Time,
        limit: usize,
    ) -> Result<Vec<DeliveryId>> {
        let sql =
            "SELECT delivery_id FROM miss WHERE failure_key = ? AND delivery_id >= ? AND delivery_id < ?
                   AND missed_at > ? ORDER BY delivery_id LIMIT ?";
        self.all(sql, (group, ids.start, ids.end, since, limit as i64), first_column)
    }

    fn save_probing(&self, group: FailureKey, probing: Probing) -> Result<()> {
        let sql = "UPDATE failure SET next_probe_at = ?, probes = ?, probed_id = ?, replay_until_id = ? WHERE key = ?";
        self.run(sql, (probing.next_at, probing.probes, probing.probed, probing.replay_until, group))
            .map(drop)
    }

    fn write_misses(&self, added: &[Miss], removed: &[Miss]) -> Result<()> {
        let sql = "INSERT INTO miss VALUES (?, ?, ?, ?)";
        self.each(sql, added, |insert, miss| {
            insert.run((miss.delivery, miss.destination, miss.group, miss.at))
        })?;
        let sql = "DELETE FROM miss WHERE delivery_id = ? AND destination_id = ?";
        self.each(sql, removed, |delete, miss| delete.run((miss.delivery, miss.destination))).map(drop)
    }
}
