//! Removes deliveries, in batches small enough that ingest never waits long.

use hookshelf_base::Status;
use hookshelf_core::model::{DeliveryId, EndpointKey};
use hookshelf_core::rules::rows::{DeliveryState, ForwardRow};
use hookshelf_core::rules::select::{Filter, Subset};

use super::retention::BYTES_EXPIRED_AT_ONCE;
use crate::ops::history::sweep::{BATCH_BYTES, Batch, Sweep, batch_length};
use crate::ops::workset::Workset;
use crate::tables::{NoticeKind, Tally};
use crate::{Reader, Result, Txn};

const NOT_PENDING: [Subset<'static>; 5] = [
    Subset::Status(Status::Captured),
    Subset::Status(Status::Duplicate),
    Subset::Status(Status::Delivered),
    Subset::Status(Status::Failed),
    Subset::Status(Status::Dead),
];

/// The deletion of an endpoint's deliveries, except those that have a pending forward.
#[derive(Clone, Debug)]
pub struct BulkDelete {
    sweep: Sweep,
    /// True if there is no filter. The endpoint's count of dropped requests is then reset too.
    is_whole: bool,
    /// How many it has deleted, or in a dry run would have.
    pub count: u64,
    /// How many bodies its search could not read to their end, and so left.
    pub unsearched: u64,
}

/// The next deliveries to delete. They are found on a snapshot, since a search is too slow for the write lock.
pub struct BulkDeleteBatch {
    ids: Vec<DeliveryId>,
    next: DeliveryId,
    unsearched: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Removal {
    /// Event streams are told of each.
    OneByOne,
    /// The same in larger batches, which must keep up with ingest.
    Expiry,
    /// They get one notice, which makes them reload.
    Bulk,
    /// Like `Bulk`, and it also clears a destination's last error, which may quote an erased delivery.
    Erasure,
    /// Their endpoint is deleted, so there is no one to tell.
    Purge,
}

impl BulkDeleteBatch {
    pub fn is_empty(&self) -> bool {
        self.ids.is_empty()
    }
}

impl BulkDelete {
    /// It spares what arrives after `last`.
    pub fn new(endpoint: EndpointKey, last: DeliveryId) -> Self {
        Self { sweep: Sweep::up_to(endpoint, last), is_whole: true, count: 0, unsearched: 0 }
    }

    /// It takes only what `filter` matches.
    pub fn matching(reader: Reader<'_>, endpoint: EndpointKey, filter: Filter) -> Result<Self> {
        Ok(Self { sweep: Sweep::start(reader, endpoint, filter)?, is_whole: false, count: 0, unsearched: 0 })
    }

    pub fn is_done(&self) -> bool {
        self.sweep.is_done()
    }

    pub fn plan(&self, reader: Reader<'_>) -> Result<BulkDeleteBatch> {
        let subsets: &[Subset<'_>] =
            if self.sweep.filter.subset() == Subset::All { &NOT_PENDING } else { &[Subset::All] };
        let Batch { deliveries, next, unsearched } = self.sweep.batch(reader, subsets)?;
        // A listener's forward can be pending under any status.
        let ids = deliveries.iter().filter(|it| !it.has_pending_forward()).map(|it| it.row.id).collect();
        Ok(BulkDeleteBatch { ids, next, unsearched })
    }

    /// Counts a batch and moves past it, for a dry run.
    pub fn pass(&mut self, batch: &BulkDeleteBatch) {
        self.count += batch.ids.len() as u64;
        self.unsearched += batch.unsearched;
        self.sweep.move_to(batch.next);
    }

    /// Removes a batch, and gives what is left to do.
    pub fn write(&self, txn: &mut Txn<'_>, batch: &BulkDeleteBatch) -> Result<Self> {
        let (mut work, mut rest) = (Workset::with_arrival_lock(txn)?, self.clone());
        let mut deliveries = txn.states(&batch.ids)?;
        deliveries.retain(|delivery| self.sweep.filter.matches(&delivery.row));
        rest.unsearched += batch.unsearched;
        rest.sweep.move_to(batch.next);
        if rest.is_done() && self.is_whole {
            let endpoint = self.sweep.endpoint;
            work.counts.tallies.insert((endpoint, Tally::Dropped), -txn.counts(endpoint)?.dropped);
            work.notify(endpoint, NoticeKind::Cleared, None);
        }
        rest.count += txn.remove(work, &deliveries, Removal::Bulk)? as u64;
        Ok(rest)
    }
}

impl Txn<'_> {
    /// False if there is no such delivery.
    pub fn delete_delivery(&mut self, id: DeliveryId) -> Result<bool> {
        let work = Workset::with_arrival_lock(self)?;
        let deliveries = self.with_forwards(self.live(self.rows.deliveries(&[id])?)?)?;
        Ok(self.remove(work, &deliveries, Removal::OneByOne)? > 0)
    }

    /// Removes as many from the front of `deliveries` as fit in a batch, writes `work`, and gives how many.
    pub fn remove(
        &self,
        mut work: Workset<'_>,
        deliveries: &[DeliveryState],
        removal: Removal,
    ) -> Result<usize> {
        let bytes = if removal == Removal::Expiry { BYTES_EXPIRED_AT_ONCE } else { BATCH_BYTES };
        let deliveries = &deliveries[..batch_length(deliveries, bytes)];
        // Lock the destinations that the removal affects: an ordered one may become due sooner, and a one-off one may
        // be left with no forwards and be deleted.
        let forwards = deliveries.iter().flat_map(|delivery| &delivery.forwards);
        let may_be_quoted = |it: &ForwardRow| {
            removal == Removal::Erasure && it.attempts > 0 && it.status != Status::Delivered
        };
        let affected = forwards
            .clone()
            .filter(|it| it.is_queued() || it.is_parked() || it.role.is_one_off || may_be_quoted(it));
        work.lock_destinations(affected.map(|forward| forward.key.destination))?;
        for forward in forwards.filter(|it| may_be_quoted(it)) {
            work.destinations.entry(forward.key.destination).and_modify(|locked| locked.last_error = None);
        }
        work.lock_deliveries(deliveries.iter().map(|delivery| delivery.row.id))?;
        let mut removed: Vec<DeliveryState> =
            deliveries.iter().filter_map(|it| work.remove_delivery(it.row.id)).collect();
        for DeliveryState { row, .. } in &removed {
            match removal {
                Removal::OneByOne | Removal::Expiry => {
                    work.notify(row.endpoint, NoticeKind::Deleted, Some(row.id))
                }
                Removal::Bulk | Removal::Erasure => work.notify(row.endpoint, NoticeKind::Cleared, None),
                Removal::Purge => {}
            }
        }
        let (count, live) = (removed.len(), self.live_endpoints(removed.iter().map(|it| &it.row))?);
        removed.retain(|delivery| live.contains_key(&delivery.row.endpoint));
        self.remember_events(&removed, removal == Removal::Erasure)?;
        work.write().map(|()| count)
    }
}
