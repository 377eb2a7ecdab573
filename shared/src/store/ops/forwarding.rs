//! One round of a forwarder's work with the database.

use std::time::Duration;

use crate::model::{Lease, Outcome, Settled};
use crate::outbound::Claim;
use crate::rules::slots::Slots;
use crate::store::{DatabaseKind, Result, Writer};

impl Writer {
    /// Settles attempts, and then claims into `slots` if there are any. The first result has one entry for each
    /// attempt. It stands even if the second is an error.
    pub fn settle_and_claim(
        &mut self,
        ended: &[(Lease, &Outcome)],
        slots: Option<&Slots>,
        lease: Duration,
    ) -> Result<(Vec<Settled>, Result<Vec<Claim>>)> {
        let claim =
            |txn: &mut crate::store::Txn<'_>| slots.map_or(Ok(Vec::new()), |slots| txn.claim(slots, lease));
        if self.kind == DatabaseKind::Sqlite {
            // There is one lock, so one transaction is the cheapest.
            return self
                .write_around_damage(|txn| Ok((txn.settle_all(ended, rand::random)?, Ok(claim(txn)?))));
        }
        // Both lock destinations and then deliveries, so in one transaction they would break the order of locks.
        let mut settled = Vec::new();
        if !ended.is_empty() {
            settled = self.write_around_damage(|txn| txn.settle_all(ended, rand::random))?;
        }
        Ok((settled, self.write_around_damage(claim)))
    }
}
