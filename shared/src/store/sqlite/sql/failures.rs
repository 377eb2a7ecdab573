//! Misses and their failure groups.

use rusqlite::Row;

use super::{Sql, first_column};
use crate::model::{DeliveryId, DestinationId, EndpointKey, FailureKey};
use crate::store::Result;
use crate::store::backend::{FailureGroup, FailureRows, Miss};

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
        let sql = "SELECT delivery_id, destination_id, failure_key FROM miss WHERE delivery_id = ?";
        let miss =
            |row: &Row<'_>| Ok(Miss { delivery: row.get(0)?, destination: row.get(1)?, group: row.get(2)? });
        self.each(sql, deliveries, |select, id| select.first(usize::MAX, [id], miss))
    }

    fn write_misses(&self, added: &[Miss], removed: &[Miss]) -> Result<()> {
        let sql = "INSERT INTO miss VALUES (?, ?, ?)";
        self.each(sql, added, |insert, miss| insert.run((miss.delivery, miss.destination, miss.group)))?;
        let sql = "DELETE FROM miss WHERE delivery_id = ? AND destination_id = ?";
        self.each(sql, removed, |delete, miss| delete.run((miss.delivery, miss.destination))).map(drop)
    }
}
