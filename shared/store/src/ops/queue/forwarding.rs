//! One round of a forwarder's work with the database.

use std::time::Duration;

use hookshelf_core::model::{Attachments, Lease, LeaseOutcome, SettledForward};
use hookshelf_core::outbound::Claim;
use hookshelf_core::rules::slots::Slots;

use crate::{DatabaseKind, Result, Txn, Writer};

impl Writer {
    /// Settles attempts, and then claims into `slots` if there are any. The first result has one entry for each
    /// attempt. It stands even if the second is an error.
    pub fn settle_and_claim(
        &mut self,
        ended: &[(Lease, &LeaseOutcome)],
        attached: &[(Lease, &Attachments)],
        slots: Option<&Slots>,
        lease: Duration,
    ) -> Result<(Vec<SettledForward>, Result<Vec<Claim>>)> {
        let claim = |txn: &mut Txn<'_>| slots.map_or(Ok(Vec::new()), |slots| txn.claim(slots, lease));
        let settle = |txn: &mut Txn<'_>| {
            let settled = txn.settle_all(ended, rand::random)?;
            txn.attach(attached).map(|()| settled)
        };
        if self.kind == DatabaseKind::Sqlite {
            // There is one lock, so one transaction is the cheapest.
            return self.write_with_retries(|txn| Ok((settle(txn)?, Ok(claim(txn)?))));
        }
        // Both lock destinations and then deliveries, so in one transaction they would break the order of locks.
        let mut settled = Vec::new();
        if !ended.is_empty() {
            settled = self.write_with_retries(settle)?;
        }
        Ok((settled, self.write_with_retries(claim)))
    }
}
