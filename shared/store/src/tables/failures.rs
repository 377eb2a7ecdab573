//! The failure group of each miss that leaves its delivery unresolved.

use std::collections::BTreeSet;
use std::ops::Range;

use hookshelf_base::Time;
use hookshelf_core::model::{DeliveryId, DestinationId, EndpointKey, FailureKey};
use hookshelf_core::rules::auto_replay::Probing;

use crate::Result;
use crate::backend::Rows;
use crate::sql::{Change, Dialects, Row, Table, by_id, values};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FailureGroup {
    pub key: FailureKey,
    pub endpoint: EndpointKey,
    pub destination: DestinationId,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Miss {
    pub delivery: DeliveryId,
    pub destination: DestinationId,
    pub group: FailureKey,
    /// When it happened. It is set only if the miss is *replayable*: `autoReplay` may send it again.
    pub at: Option<Time>,
}

/// A group that has replayable misses.
#[derive(Clone, Copy)]
pub(crate) struct ReplayableGroup {
    pub group: FailureGroup,
    pub probing: Probing,
    /// Of the newest of them.
    pub missed_at: Time,
}

fn group(row: &Row<'_>) -> Result<FailureGroup> {
    Ok(FailureGroup {
        key: row.get("key")?,
        endpoint: row.get("endpoint_id")?,
        destination: row.get("destination_id")?,
    })
}

/// A group's count changes through [`CountChanges`](super::CountChanges), and it goes when that is zero.
impl dyn Rows + '_ {
    /// With their counts. Without an endpoint, those of deleted endpoints may be among them.
    pub(crate) fn groups(&self, endpoint: Option<EndpointKey>) -> Result<Vec<(FailureGroup, i64)>> {
        let sql = "SELECT key, endpoint_id, destination_id, count FROM failure
                   WHERE endpoint_id = :endpoint OR :endpoint IS NULL ORDER BY key";
        self.all(Table::Failure, sql, values![endpoint], |row| Ok((group(row)?, row.get("count")?)))
    }

    /// For each destination. It names no table, so that on PostgreSQL the counts' rows stay free until the commit.
    pub(crate) fn groups_at(&self, destinations: &[DestinationId]) -> Result<Vec<Vec<FailureKey>>> {
        self.each(
            Table::None,
            "SELECT key FROM failure WHERE destination_id = :id",
            by_id(destinations),
            Row::only,
        )
    }

    /// For each group, its oldest and its newest delivery.
    pub(crate) fn group_ends(&self, groups: &[FailureKey]) -> Result<Vec<Option<(DeliveryId, DeliveryId)>>> {
        let sql = Dialects {
            sqlite: "SELECT (SELECT min(delivery_id) FROM miss WHERE failure_key = :id) AS oldest,
                            (SELECT max(delivery_id) FROM miss WHERE failure_key = :id) AS newest",
            postgres: "SELECT (SELECT delivery_id FROM miss WHERE failure_key = :id ORDER BY delivery_id + 0 LIMIT 1) AS oldest,
                              (SELECT delivery_id FROM miss WHERE failure_key = :id ORDER BY delivery_id + 0 DESC LIMIT 1) AS newest",
        };
        self.found(Table::Miss, sql, by_id(groups), |row| {
            Ok(Option::zip(row.get("oldest")?, row.get("newest")?))
        })
    }

    /// For each group, the event types of its newest `limit` deliveries, the most frequent first.
    pub(crate) fn group_types(&self, groups: &[FailureKey], limit: usize) -> Result<Vec<Vec<String>>> {
        macro_rules! of_newest {
            ($id:literal) => {
                concat!(
                    "SELECT event_type, count(*) AS count FROM (
                        SELECT (SELECT event_type FROM delivery WHERE id = delivery_id) AS event_type
                        FROM miss WHERE failure_key = :id ORDER BY ", $id, " DESC LIMIT :limit) newest
                     WHERE event_type IS NOT NULL GROUP BY 1"
                )
            };
        }
        let sql = Dialects { sqlite: of_newest!("delivery_id"), postgres: of_newest!("delivery_id + 0") };
        let counted = self.each(Table::Miss, sql, groups.iter().map(|&id| values![id, limit]), |row| {
            Ok((-row.get::<i64>("count")?, row.get::<String>("event_type")?))
        })?;
        Ok(counted
            .into_iter()
            .map(|own| BTreeSet::from_iter(own).into_iter().map(|(_, kind)| kind).collect())
            .collect())
    }

    /// For each delivery.
    pub(crate) fn misses(&self, deliveries: &[DeliveryId]) -> Result<Vec<Vec<Miss>>> {
        let sql =
            "SELECT delivery_id, destination_id, failure_key, missed_at FROM miss WHERE delivery_id = :id";
        self.each(Table::Miss, sql, by_id(deliveries), |row| {
            Ok(Miss {
                delivery: row.get("delivery_id")?,
                destination: row.get("destination_id")?,
                group: row.get("failure_key")?,
                at: row.get("missed_at")?,
            })
        })
    }

    /// Those with a replayable miss after `since`: at one destination, or at all.
    pub(crate) fn replayable_groups(
        &self,
        destination: Option<DestinationId>,
        since: Time,
    ) -> Result<Vec<ReplayableGroup>> {
        macro_rules! with_newest_miss {
            ($newest_first:literal) => {
                concat!(
                    "SELECT * FROM (
                         SELECT key, endpoint_id, destination_id, next_probe_at, probes, probed_id, replay_until_id,
                             (SELECT missed_at FROM miss WHERE missed_at IS NOT NULL AND ",
                    $newest_first,
                    " LIMIT 1) AS missed_at
                         FROM failure WHERE destination_id = :destination OR :destination IS NULL) all_groups
                     WHERE missed_at > :since ORDER BY key"
                )
            };
        }
        let sql = Dialects {
            sqlite: with_newest_miss!("failure_key = key ORDER BY delivery_id DESC"),
            postgres: with_newest_miss!("failure_key + 0 = key ORDER BY delivery_id + 0 DESC"),
        };
        self.all(Table::Failure, sql, values![destination, since], |row| {
            let group = group(row)?;
            let probing = Probing {
                next_at: row.get("next_probe_at")?,
                probes: row.get("probes")?,
                probed: row.get("probed_id")?,
                replay_until: row.get("replay_until_id")?,
            };
            Ok(ReplayableGroup { group, probing, missed_at: row.get("missed_at")? })
        })
    }

    /// The first `limit` of a group's deliveries that have a replayable miss after `since`.
    pub(crate) fn replayable_members(
        &self,
        group: FailureKey,
        Range { start, end }: Range<DeliveryId>,
        since: Time,
        limit: usize,
    ) -> Result<Vec<DeliveryId>> {
        let sql = Dialects {
            sqlite: "SELECT delivery_id FROM miss
                     WHERE failure_key = :group AND delivery_id >= :start AND delivery_id < :end AND missed_at > :since
                     ORDER BY delivery_id LIMIT :limit",
            postgres: "SELECT delivery_id FROM miss
                       WHERE failure_key + 0 = :group AND delivery_id + 0 >= :start AND delivery_id + 0 < :end AND missed_at > :since
                       ORDER BY delivery_id + 0 LIMIT :limit",
        };
        self.column(Table::Miss, sql, values![group, start, end, since, limit])
    }

    /// It needs the lock of the group's destination.
    pub(crate) fn save_probing(
        &self,
        group: FailureKey,
        Probing { next_at, probes, probed, replay_until }: Probing,
    ) -> Result<()> {
        let sql = "UPDATE failure SET next_probe_at = :next_at, probes = :probes, probed_id = :probed, replay_until_id = :replay_until
                   WHERE key = :group";
        self.execute(Table::Failure, sql, values![group, next_at, probes, probed, replay_until])
    }

    /// It needs the deliveries' locks.
    pub(crate) fn write_misses(&self, added: &[Miss], removed: &[Miss]) -> Result<()> {
        let rows = added.iter().map(|it| {
            values![delivery_id: it.delivery, destination_id: it.destination, failure_key: it.group, missed_at: it.at]
        });
        self.change(Table::Miss, Change::Insert, rows)?;
        let keys = removed.iter().map(|it| values![delivery_id: it.delivery, destination_id: it.destination]);
        self.change(Table::Miss, Change::Delete, keys)
    }
}
