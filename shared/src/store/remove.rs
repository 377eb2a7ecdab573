//! Removes deliveries, in batches small enough that ingest never waits long.

use super::changes::Notice;
use super::ledger::DROPPED;
use super::{Result, Txn};
use crate::model::{DeliveryId, DestinationId, EndpointKey, Status};

pub(super) const BATCH_ROWS: usize = 200;
const ATTEMPT_BYTES: i64 = 4096;
pub(super) const BATCH_BYTES: i64 = 8 << 20;

impl Txn<'_> {
    /// False if there is no such delivery.
    pub fn delete_delivery(&mut self, id: DeliveryId) -> Result<bool> {
        let (Some(_), Some(standing)) = (self.summary(id)?, self.standing(id)?) else { return Ok(false) };
        self.remove(id)?;
        self.ledger.notices.insert(Notice::Deleted(standing.endpoint, id));
        Ok(true)
    }

    /// Removes a batch of an endpoint's deliveries up to `last`, but none with a pending forward.
    /// False if there was none.
    pub fn clear_deliveries(&mut self, endpoint: EndpointKey, last: DeliveryId) -> Result<bool> {
        for status in [Status::Captured, Status::Duplicate, Status::Delivered, Status::Failed, Status::Dead] {
            let sql = "SELECT id FROM delivery WHERE endpoint_id = ? AND status = ? AND id <= ?
                       AND NOT EXISTS (SELECT 1 FROM forward WHERE delivery_id = id AND next_attempt_at IS NOT NULL)
                       ORDER BY id";
            let deliveries = self.first(BATCH_ROWS, sql, (endpoint, status, last), |row| row.get(0))?;
            if self.remove_batch(&deliveries)? > 0 {
                self.ledger.notices.insert(Notice::Cleared(endpoint));
                return Ok(true);
            }
        }
        self.run("DELETE FROM tally WHERE endpoint_id = ? AND name = ?", (endpoint, DROPPED))?;
        self.ledger.notices.insert(Notice::Cleared(endpoint));
        Ok(false)
    }

    /// Removes a batch of what deleted endpoints left behind. False if there was nothing.
    pub(super) fn purge_deleted(&mut self) -> Result<bool> {
        let Some(endpoint) =
            self.value::<EndpointKey>("SELECT id FROM endpoint WHERE state = 'deleted'", [])?
        else {
            return Ok(false);
        };
        let sql = "SELECT id FROM delivery WHERE endpoint_id = ?";
        let deliveries = self.first(BATCH_ROWS, sql, [endpoint], |row| row.get(0))?;
        if self.remove_batch(&deliveries)? > 0 {
            return Ok(true);
        }
        let forgotten = self.run(
            "DELETE FROM seen WHERE endpoint_id = ?1
             AND event_id IN (SELECT event_id FROM seen WHERE endpoint_id = ?1 LIMIT 1000)",
            [endpoint],
        )?;
        if forgotten == 0 {
            self.run("DELETE FROM tally WHERE endpoint_id = ?", [endpoint])?;
            self.run("UPDATE endpoint SET state = 'purged' WHERE id = ?", [endpoint])?;
        }
        Ok(true)
    }

    /// Removes deliveries from the front of `ids` up to a limit in bytes, and returns how many.
    pub(super) fn remove_batch(&mut self, ids: &[DeliveryId]) -> Result<usize> {
        let (mut bytes, mut removed) = (0, 0);
        while let Some(&id) = ids.get(removed).filter(|_| bytes <= BATCH_BYTES) {
            bytes += self.remove(id)?;
            removed += 1;
        }
        Ok(removed)
    }

    /// Returns about how many bytes that was.
    fn remove(&mut self, id: DeliveryId) -> Result<i64> {
        let (Some(standing), Some(original)) = (self.standing(id)?, self.original(id)?) else { return Ok(0) };
        if self.route(standing.endpoint)?.is_some() {
            // The event id stays known, or the provider's next retry would be forwarded as new.
            self.run(
                "INSERT INTO seen SELECT endpoint_id, event_id, id, received_at, status FROM delivery
                 WHERE id = ? AND holds_event
                 ON CONFLICT DO UPDATE
                 SET delivery_id = excluded.delivery_id, seen_at = excluded.seen_at, status = excluded.status
                 WHERE excluded.delivery_id > delivery_id",
                [id],
            )?;
        }
        let forwards: Vec<(DestinationId, bool)> = self.all(
            "DELETE FROM forward WHERE delivery_id = ? RETURNING destination_id, status = 'pending'",
            [id],
            |row| row.try_into(),
        )?;
        for (destination, _) in forwards.into_iter().filter(|(_, pending)| *pending) {
            self.ledger.touch(destination, -1);
        }
        let attempts = self.run("DELETE FROM attempt WHERE delivery_id = ?", [id])?;
        self.run("DELETE FROM delivery WHERE id = ?", [id])?;
        self.run(
            "DELETE FROM payload WHERE id = ?1
             AND NOT EXISTS (SELECT 1 FROM delivery WHERE id = ?1)
             AND NOT EXISTS (SELECT 1 FROM delivery WHERE payload_id = ?1 AND payload_id != id)",
            [original.payload],
        )?;
        self.ledger.count(standing, -1);
        Ok(original.size + attempts as i64 * ATTEMPT_BYTES)
    }
}
