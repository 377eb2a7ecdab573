//! Cancels or dismisses a selection of deliveries, a batch to a transaction.

use hookshelf_base::{Status, Time};
use hookshelf_core::model::{DeliveryId, DestinationId, DestinationKind, EndpointKey};
use hookshelf_core::rules::rows::DeliveryState;
use hookshelf_core::rules::select::{Filter, Subset};
use hookshelf_core::rules::withdraw::Withdrawal;

use crate::ops::history::attempts::LOST;
use crate::ops::history::sweep::{Batch, Sweep};
use crate::ops::workset::Workset;
use crate::tables::AttemptChange;
use crate::{Reader, Result, Txn};

/// It leaves alone what arrives after it has started.
#[derive(Clone, Debug)]
pub struct BulkWithdrawal {
    kind: Withdrawal,
    destination: Option<DestinationId>,
    sweep: Sweep,
    subsets: &'static [Subset<'static>],
    /// How many deliveries it has changed, or in a dry run would have.
    pub count: u64,
}

/// The next deliveries to change. They are found on a snapshot, since a search is too slow for the write lock.
pub struct WithdrawalBatch {
    ids: Vec<DeliveryId>,
    next: DeliveryId,
}

impl WithdrawalBatch {
    pub fn is_empty(&self) -> bool {
        self.ids.is_empty()
    }
}

impl BulkWithdrawal {
    /// If the filter names a failure group, only the forwards to that group's destination are changed.
    pub fn start(
        reader: Reader<'_>,
        kind: Withdrawal,
        endpoint: EndpointKey,
        destination: Option<DestinationId>,
        filter: Filter,
    ) -> Result<Self> {
        let of_group =
            filter.failure.map(|group| reader.destination_of_group(endpoint, group)).transpose()?;
        let destination = destination.or(of_group.flatten());
        let has_waiting_listener = reader.destinations(endpoint)?.iter().any(|it| {
            it.kind == DestinationKind::Pull && it.pending > 0 && destination.is_none_or(|only| only == it.id)
        });
        let subsets: &[Subset<'_>] = match kind {
            // A listener's forward can be pending under any status.
            Withdrawal::Cancel if has_waiting_listener => &[Subset::All],
            Withdrawal::Cancel => &[Subset::Status(Status::Pending)],
            // A pending delivery can be a dead letter at another destination.
            Withdrawal::Dismiss => &[Subset::Unresolved, Subset::Refused, Subset::Status(Status::Pending)],
        };
        Ok(Self { kind, destination, sweep: Sweep::start(reader, endpoint, filter)?, subsets, count: 0 })
    }

    pub fn is_done(&self) -> bool {
        self.sweep.is_done()
    }

    pub fn plan(&self, reader: Reader<'_>, now: Time) -> Result<WithdrawalBatch> {
        let Batch { deliveries, next, .. } = self.sweep.batch(reader, self.subsets)?;
        let changed =
            |mut it: DeliveryState| self.kind.apply(&mut it, self.destination, now).then_some(it.row.id);
        Ok(WithdrawalBatch { ids: deliveries.into_iter().filter_map(changed).collect(), next })
    }

    /// Counts a batch and moves past it, for a dry run.
    pub fn pass(&mut self, batch: &WithdrawalBatch) {
        self.count += batch.ids.len() as u64;
        self.sweep.move_to(batch.next);
    }

    /// Changes a batch, and gives what is left to do.
    pub fn write(&self, txn: &mut Txn<'_>, batch: &WithdrawalBatch) -> Result<Self> {
        let (mut work, mut rest) = (Workset::with_arrival_lock(txn)?, self.clone());
        // A dead letter may become a probe before it is locked, so every destination is, queued or not.
        work.lock_destinations(txn.rows.forwards(&batch.ids)?.concat().iter().map(|it| it.key.destination))?;
        work.lock_deliveries(batch.ids.iter().copied())?;
        for &id in &batch.ids {
            let Some(delivery) = work.delivery(id).filter(|it| self.sweep.filter.matches(&it.row)) else {
                continue;
            };
            let before = delivery.forwards.clone();
            rest.count += u64::from(self.kind.apply(delivery, self.destination, txn.now));
            let lost =
                before.iter().zip(&delivery.forwards).filter(|(old, new)| old.is_leased && !new.is_leased);
            let lost: Vec<_> =
                lost.map(|(old, _)| (old.newest_attempt(), AttemptChange::Lose { error: LOST })).collect();
            work.attempts.extend(lost);
        }
        rest.sweep.move_to(batch.next);
        work.write().map(|()| rest)
    }
}
