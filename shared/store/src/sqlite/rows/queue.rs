//! Destinations as queues. Each of a destination's three queues has an index, whose front alone is read.

use std::time::Duration;

use hookshelf_base::Time;
use hookshelf_core::model::{DeliveryId, DestinationId, ForwardKey};
use hookshelf_core::rules::schedule::{QueueDepths, QueueFronts, QueuedForward};

use super::SqliteRows;
use super::damage::Part;
use crate::Result;
use crate::sql::{Change, Table, values};

/// It selects only what the index holds, so a damaged page of the table holds up no forward behind it.
macro_rules! queue {
    ($index:literal, $rest:literal) => {
        concat!(
            "SELECT delivery_id, next_attempt_at, attempts FROM forward INDEXED BY ",
            $index,
            " WHERE destination_id = :destination AND next_attempt_at IS NOT NULL AND ",
            $rest,
            " LIMIT :limit"
        )
    };
}

pub(crate) const UNTRIED: &str = queue!("forward_untried", "attempts = 0 ORDER BY delivery_id");
pub(crate) const LEASED: &str = queue!("forward_due", "attempts > 0 AND leased = 1 ORDER BY next_attempt_at");
pub(crate) const RETRIES_BY_TIME: &str =
    queue!("forward_due", "attempts > 0 AND leased = 0 ORDER BY next_attempt_at");
pub(crate) const RETRIES_BY_ARRIVAL: &str =
    queue!("forward_retried", "attempts > 0 AND leased = 0 ORDER BY delivery_id");

impl SqliteRows<'_> {
    pub(super) fn read_fronts(&self, depths: &QueueDepths) -> Result<QueueFronts> {
        let QueueDepths { destination, untried, leased, retries, retries_by_arrival, .. } = *depths;
        let retry_order = if retries_by_arrival { RETRIES_BY_ARRIVAL } else { RETRIES_BY_TIME };
        Ok(QueueFronts {
            untried: self.front(UNTRIED, destination, untried)?,
            leased: self.front(LEASED, destination, leased)?,
            retries: self.front(retry_order, destination, retries)?,
            ..QueueFronts::default()
        })
    }

    /// Leaves out the forwards that are known to be damaged. A claim finds that out when it reads their rows.
    fn front(
        &self,
        queue: &'static str,
        destination: DestinationId,
        count: usize,
    ) -> Result<Vec<QueuedForward>> {
        if count == 0 {
            return Ok(Vec::new());
        }
        let (damage, is_leased) = (&self.shared.damage, queue == LEASED);
        let limit = count.saturating_add(damage.count());
        let mut front = self.read_part(Part::Queue(destination), || {
            self.all(Table::Forward, queue, values![destination, limit], |row| {
                Ok(QueuedForward {
                    key: ForwardKey { delivery: row.get("delivery_id")?, destination },
                    next_attempt_at: row.get("next_attempt_at")?,
                    is_leased,
                    attempts: row.get("attempts")?,
                })
            })
        })?;
        front.retain(|it| {
            !damage.has(Part::Delivery(it.key.delivery)) && !damage.has(Part::Forwards(it.key.delivery))
        });
        front.truncate(count);
        Ok(front)
    }

    pub(super) fn hasten_retries(
        &self,
        destination: DestinationId,
        after: DeliveryId,
        limit: usize,
        now: Time,
    ) -> Result<Vec<DeliveryId>> {
        let sql = queue!(
            "forward_retried",
            "attempts > 0 AND leased = 0 AND delivery_id > :after ORDER BY delivery_id"
        );
        let retries: Vec<(DeliveryId, Time)> =
            self.all(Table::Forward, sql, values![destination, after, limit], |row| {
                Ok((row.get("delivery_id")?, row.get("next_attempt_at")?))
            })?;
        let later = retries.iter().filter(|(_, due_at)| *due_at > now);
        let rows =
            later.map(|(id, _)| values![delivery_id: *id, destination_id: destination, next_attempt_at: now]);
        self.change(Table::Forward, Change::Update, rows)?;
        Ok(retries.into_iter().map(|(id, _)| id).collect())
    }

    pub(super) fn subtract_from_waits(&self, destination: DestinationId, by: Duration) -> Result<()> {
        let sql = "UPDATE forward INDEXED BY forward_due SET next_attempt_at = next_attempt_at - :millis
                   WHERE destination_id = :destination AND attempts > 0 AND next_attempt_at IS NOT NULL";
        let values = values![destination, millis: by.as_millis() as i64];
        self.write_part(Part::Queue(destination), || self.execute(Table::Forward, sql, values))
    }
}
