//! What has happened since a point in the database's history, whichever process did it.

use std::collections::BTreeSet;

use super::{Reader, Result, Txn};
use crate::model::{DeliveryId, EndpointId, EndpointKey, Summary};

/// How many changes are kept, and the most that one read hands out; a reader further behind reloads.
const KEPT: usize = 2000;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Notice {
    Endpoint(EndpointKey),
    Delivery(EndpointKey, DeliveryId),
    Deleted(EndpointKey, DeliveryId),
    /// Many deliveries were deleted.
    Cleared(EndpointKey),
    /// A request was only counted.
    Dropped(EndpointKey),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cursor {
    arrival: DeliveryId,
    change: i64,
}

#[derive(Debug)]
pub enum Change {
    /// It arrived or changed; this is how it stands now.
    Delivery(Box<Summary>),
    /// It was created, changed or deleted.
    Endpoint(EndpointId),
    Deleted(DeliveryId),
    /// Its `dropped` count has risen.
    Dropped(EndpointId),
    /// Too much has happened to tell.
    Resync,
}

impl Txn<'_> {
    pub(super) fn publish(&self, notices: BTreeSet<Notice>) -> Result<()> {
        if notices.is_empty() {
            return Ok(());
        }
        for notice in notices {
            let row = match notice {
                Notice::Endpoint(endpoint) => (endpoint, "endpoint", None),
                Notice::Delivery(endpoint, delivery) => (endpoint, "delivery", Some(delivery)),
                Notice::Deleted(endpoint, delivery) => (endpoint, "deleted", Some(delivery)),
                Notice::Dropped(endpoint) => (endpoint, "dropped", None),
                Notice::Cleared(endpoint) => (endpoint, "cleared", None),
            };
            self.run("INSERT INTO change (endpoint_id, kind, delivery_id) VALUES (?, ?, ?)", row)?;
        }
        self.run("DELETE FROM change WHERE id <= ?", [self.connection.last_insert_rowid() - KEPT as i64])?;
        Ok(())
    }
}

impl Reader<'_> {
    /// The present.
    pub fn cursor(&self) -> Result<Cursor> {
        let change = self.value("SELECT max(id) FROM change", [])?.unwrap_or(0);
        Ok(Cursor { arrival: self.last_delivery_id()?, change })
    }

    /// What happened after `cursor`, on one endpoint or all, and the cursor to go on from.
    pub fn changes(&self, cursor: Cursor, only: Option<EndpointKey>) -> Result<(Vec<Change>, Cursor)> {
        let present = self.cursor()?;
        let id = |row: &rusqlite::Row<'_>| row.get::<_, DeliveryId>(0);
        let arrivals = match only {
            None => {
                self.first(KEPT, "SELECT id FROM delivery WHERE id > ? ORDER BY id", [cursor.arrival], id)?
            }
            Some(endpoint) => self.first(
                KEPT,
                "SELECT id FROM delivery NOT INDEXED WHERE id > ? AND endpoint_id = ? ORDER BY id",
                (cursor.arrival, endpoint),
                id,
            )?,
        };
        if arrivals.len() == KEPT || present.change - cursor.change > KEPT as i64 {
            return Ok((vec![Change::Resync], present));
        }
        let notices: Vec<(String, EndpointId, Option<DeliveryId>)> = self.all(
            "SELECT DISTINCT kind, public_id, delivery_id
             FROM change CROSS JOIN endpoint ON endpoint.id = endpoint_id
             WHERE change.id > ?1 AND (?2 IS NULL OR endpoint_id = ?2)",
            (cursor.change, only),
            |row| row.try_into(),
        )?;
        let mut changes = Vec::new();
        let mut deliveries: BTreeSet<DeliveryId> = arrivals.into_iter().collect();
        for (kind, endpoint, delivery) in notices {
            match kind.as_str() {
                "delivery" => deliveries.extend(delivery),
                "deleted" => changes.extend(delivery.map(Change::Deleted)),
                "dropped" => changes.push(Change::Dropped(endpoint)),
                "cleared" => return Ok((vec![Change::Resync], present)),
                _ => changes.push(Change::Endpoint(endpoint)),
            }
        }
        for id in deliveries {
            changes.extend(self.summary(id)?.map(|summary| Change::Delivery(summary.into())));
        }
        Ok((changes, present))
    }
}
