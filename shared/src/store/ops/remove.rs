//! Removes deliveries, in batches small enough that ingest never waits long.

use super::sweep::{Batch, Sweep, fitting};
use super::workset::Workset;
use crate::model::{DeliveryId, EndpointKey, Status};
use crate::rules::rows::DeliveryState;
use crate::rules::select::Subset;
use crate::store::backend::{NoticeKind, Tally};
use crate::store::{Result, Txn};

const NOT_PENDING: [Subset<'static>; 5] = [
    Subset::Status(Status::Captured),
    Subset::Status(Status::Duplicate),
    Subset::Status(Status::Delivered),
    Subset::Status(Status::Failed),
    Subset::Status(Status::Dead),
];

/// The deletion of all of an endpoint's deliveries that have no pending forward.
#[derive(Clone, Debug)]
pub struct Clearing(Sweep);

/// How event streams are told of a removal.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Announce {
    Each,
    /// With one notice, which makes them reload.
    Cleared,
    Nothing,
}

impl Clearing {
    /// It spares what arrives after `last`.
    pub fn new(endpoint: EndpointKey, last: DeliveryId) -> Self {
        Self(Sweep::up_to(endpoint, last))
    }

    pub fn is_done(&self) -> bool {
        self.0.is_done()
    }

    /// Removes a batch, and gives what is left to do.
    pub fn run(&self, txn: &mut Txn<'_>) -> Result<Self> {
        self.remove_batch(txn).map(|(rest, _)| rest)
    }

    /// Also gives how many it removed.
    fn remove_batch(&self, txn: &mut Txn<'_>) -> Result<(Self, usize)> {
        let (mut work, mut rest) = (Workset::with_arrival_lock(txn)?, self.clone());
        let Batch { mut deliveries, next } = self.0.batch(**txn, &NOT_PENDING)?;
        // A listener's forward can be pending under any status.
        deliveries.retain(|delivery| !delivery.has_pending_forward());
        rest.0.move_to(next);
        if rest.is_done() {
            let endpoint = self.0.endpoint;
            work.counts.tallies.insert((endpoint, Tally::Dropped), -txn.counts(endpoint)?.dropped);
            work.notify(endpoint, NoticeKind::Cleared, None);
        }
        Ok((rest, txn.remove(work, &deliveries, Announce::Cleared)?))
    }
}

impl Txn<'_> {
    /// False if there is no such delivery.
    pub fn delete_delivery(&mut self, id: DeliveryId) -> Result<bool> {
        let work = Workset::with_arrival_lock(self)?;
        let deliveries = self.with_forwards(self.live(self.rows.deliveries(&[id])?)?)?;
        Ok(self.remove(work, &deliveries, Announce::Each)? > 0)
    }

    /// Removes a batch of an endpoint's deliveries up to `last`, but none with a pending forward.
    /// False if there was none. Each call starts from the oldest; a [`Clearing`] keeps its place.
    pub fn clear_deliveries(&mut self, endpoint: EndpointKey, last: DeliveryId) -> Result<bool> {
        let (mut clearing, mut removed) = (Clearing::new(endpoint, last), 0);
        while removed == 0 && !clearing.is_done() {
            (clearing, removed) = clearing.remove_batch(self)?;
        }
        Ok(removed > 0)
    }

    /// Removes as many from the front of `deliveries` as fit in a batch, writes `work`, and gives how many.
    pub(super) fn remove(
        &self,
        mut work: Workset<'_>,
        deliveries: &[DeliveryState],
        announce: Announce,
    ) -> Result<usize> {
        let deliveries = &deliveries[..fitting(deliveries)];
        // Without one of its forwards, an ordered destination may be due sooner, and a one-off one may go.
        let forwards = deliveries.iter().flat_map(|delivery| &delivery.forwards);
        work.lock_destinations(
            forwards
                .filter(|it| it.is_pending() || it.role.is_one_off)
                .map(|forward| forward.key.destination),
        )?;
        work.lock_deliveries(deliveries.iter().map(|delivery| delivery.row.id))?;
        let mut removed: Vec<DeliveryState> =
            deliveries.iter().filter_map(|it| work.remove_delivery(it.row.id)).collect();
        for DeliveryState { row, .. } in &removed {
            match announce {
                Announce::Each => work.notify(row.endpoint, NoticeKind::Deleted, Some(row.id)),
                Announce::Cleared => work.notify(row.endpoint, NoticeKind::Cleared, None),
                Announce::Nothing => {}
            }
        }
        let (count, live) = (removed.len(), self.live_endpoints(removed.iter().map(|it| &it.row))?);
        removed.retain(|delivery| live.contains_key(&delivery.row.endpoint));
        self.remember_events(&removed)?;
        work.write().map(|()| count)
    }
}
