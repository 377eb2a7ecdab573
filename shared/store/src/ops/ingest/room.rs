//! Makes room for refused requests that carry the provider's signature. They are likely real events under a wrong
//! secret, so unsigned requests, handshakes and duplicates make way for them.

use std::time::{Duration, Instant};

use hookshelf_base::Status;
use hookshelf_core::model::{DeliveryId, EndpointKey};
use hookshelf_core::rules::select::Subset;

use crate::ops::history::sweep::{BATCH_BYTES, BATCH_ROWS, batch_length};
use crate::ops::upkeep::remove::Removal;
use crate::ops::workset::Workset;
use crate::tables::{Order, Tally};
use crate::{Result, Txn};

/// The search holds up other arrivals, so it goes on with the next such request after this.
const PATIENCE: Duration = Duration::from_millis(500);
const MAY_BE_JUNK: [Subset<'static>; 2] =
    [Subset::Status(Status::Captured), Subset::Status(Status::Duplicate)];

impl Txn<'_> {
    /// Removes the endpoint's oldest junk until this many bytes are freed or none is left. `from` is its
    /// [`Tally::NoJunkBelow`], thanks to which each stored delivery is looked at only once.
    pub(crate) fn make_room(
        &self,
        endpoint: EndpointKey,
        mut bytes: i64,
        mut from: DeliveryId,
    ) -> Result<()> {
        let (started, end) = (Instant::now(), self.last_delivery_id()?.next());
        while bytes > 0 && from < end && started.elapsed() < PATIENCE {
            let ids = self
                .rows
                .walk(Some(&[endpoint]), &MAY_BE_JUNK, from..end, Order::OldestFirst)?
                .take(BATCH_ROWS)?;
            let mut rows = self.rows.deliveries(&ids)?;
            rows.retain(|row| row.unverified_bytes > 0 && !row.awaits_recovery());
            let mut junk = self.with_forwards(rows)?;
            let needed = junk.iter().take(batch_length(&junk, BATCH_BYTES)).take_while(|it| {
                let is_needed = bytes > 0;
                bytes -= it.row.unverified_bytes;
                is_needed
            });
            let spared = junk.split_off(needed.count());
            let after_all = ids.get(BATCH_ROWS - 1).map_or(end, |last| last.next());
            let next = spared.first().map_or(after_all, |first| first.row.id);

            let mut work = Workset::with_arrival_lock(self)?;
            work.counts.tallies.insert((endpoint, Tally::NoJunkBelow), next.0 - from.0);
            work.counts.tallies.insert((endpoint, Tally::Dropped), junk.len() as i64);
            self.remove(work, &junk, Removal::OneByOne)?;
            from = next;
        }
        Ok(())
    }
}
