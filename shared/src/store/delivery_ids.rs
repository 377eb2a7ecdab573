//! Hands out delivery ids.

use super::{Reader, Result, Txn};
use crate::model::{DeliveryId, Time};

/// A delivery's id is at least its time of arrival shifted left by this much.
pub(super) const ID_TIME_SHIFT: u32 = 10;

impl Txn<'_> {
    /// Ids rise with each commit. They also follow the clock, so that a database that was restored
    /// or made anew does not hand an app an id that it has already seen.
    pub(super) fn next_delivery_id(&mut self, received_at: Time) -> Result<DeliveryId> {
        let last = match self.ledger.last_delivery {
            Some(last) => last,
            None => self.last_delivery_id()?,
        };
        let id = DeliveryId((last.0 + 1).max(received_at.0 << ID_TIME_SHIFT));
        self.ledger.last_delivery = Some(id);
        Ok(id)
    }
}

impl Reader<'_> {
    /// The greatest id given out so far.
    pub fn last_delivery_id(&self) -> Result<DeliveryId> {
        Ok(self.value("SELECT value FROM counter WHERE name = 'delivery'", [])?.unwrap_or(DeliveryId(0)))
    }
}
