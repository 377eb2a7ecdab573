//! Misses and their failure groups.

use super::Sql;
use super::values::{column, first_column};
use crate::model::{DeliveryId, DestinationId, EndpointKey, FailureKey};
use crate::store::Result;
use crate::store::backend::{FailureGroup, FailureRows, Miss};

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
            "SELECT delivery_id, destination_id, failure_key FROM miss WHERE delivery_id = wanted.id"
        );
        self.each(deliveries.len(), sql, &[&deliveries], |row| {
            Ok(Miss { delivery: row.get()?, destination: row.get()?, group: row.get()? })
        })
    }

    fn write_misses(&self, added: &[Miss], removed: &[Miss]) -> Result<()> {
        self.execute_for(
            added,
            "INSERT INTO miss SELECT * FROM unnest($1::bigint[], $2::bigint[], $3::bigint[])",
            &[
                &column(added, |it| it.delivery),
                &column(added, |it| it.destination),
                &column(added, |it| it.group),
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
