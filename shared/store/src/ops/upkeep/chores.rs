//! Work that no request waits for, in transactions small enough that arrivals never wait long.

use std::time::Duration;

use hookshelf_base::{Status, Time};
use hookshelf_core::model::{DeliveryId, DestinationId, EndpointKey, FailureKey, Lease, RespondFrom};
use hookshelf_core::rules::schedule::{QueueDepths, QueuedForward};
use hookshelf_core::rules::select::Subset;
use hookshelf_process::settings::Settings;

use super::remove::Removal;
use crate::ops::history::attempts::{DESTINATION_DELETED, LOST, NOT_PULLED};
use crate::ops::history::sweep::{BATCH_ROWS, Sweep};
use crate::ops::workset::Workset;
use crate::tables::{AttemptChange, FailureGroup};
use crate::{Reader, Result, Txn};

pub(crate) const LONGEST_WAIT_FOR_PULL: Duration = Duration::from_secs(7 * 24 * 60 * 60);
const EVENTS_AT_ONCE: usize = 500;

/// What there is to do.
#[derive(Clone, Copy, Debug)]
pub enum Chore {
    /// Fail the forwards that wait for a deleted destination.
    FailAbandoned,
    /// Remove what a deleted endpoint left behind.
    PurgeDeleted,
    ForgetEvents {
        before: Time,
    },
    ExpirePulled {
        destination: DestinationId,
        before: DeliveryId,
    },

    /// Merge old stats into wider buckets.
    MergeStats,
    /// Give the unresolved deliveries of an older format their failure groups.
    GroupOldFailures,
    ForgetAuditEntries,
    /// Remove the whole responses that were kept for senders and their repeats.
    ForgetResponses {
        before: Time,
    },
    /// Take the next step in probing or replaying a group of dead letters.
    AutoReplay {
        endpoint: EndpointKey,
        destination: DestinationId,
        group: FailureKey,
    },
    /// Give free space back to the system.
    Shrink,
}

impl Reader<'_> {
    /// Lists the chores that have work to do. Doing one batch of each in turn keeps any from starving the others.
    pub fn chores(&self, settings: &Settings, now: Time) -> Result<Vec<Chore>> {
        let mut chores = Vec::new();
        if !self.rows.abandoned_destinations()?.is_empty() {
            chores.push(Chore::FailAbandoned);
        }
        if self.rows.deleted_endpoint()?.is_some() {
            chores.push(Chore::PurgeDeleted);
        }
        let before = now - settings.dedupe_ttl;
        if self.rows.remembers_events_before(before)? {
            chores.push(Chore::ForgetEvents { before });
        }
        chores.extend(self.expired_pulls(now)?);
        if self.has_overdue_stats(now)? {
            chores.push(Chore::MergeStats);
        }
        if self.is_grouping()? {
            chores.push(Chore::GroupOldFailures);
        }
        if self.has_old_audit_entries(now)? {
            chores.push(Chore::ForgetAuditEntries);
        }
        let before = now - settings.dedupe_ttl.max(2 * RespondFrom::LONGEST_WAIT);
        if !self.with_responses_before(before)?.is_empty() {
            chores.push(Chore::ForgetResponses { before });
        }
        let due = self.groups_to_work_on(now)?.into_iter();
        chores.extend(due.map(|FailureGroup { key, endpoint, destination }| Chore::AutoReplay {
            endpoint,
            destination,
            group: key,
        }));
        if self.rows.wants_shrinking()? {
            chores.push(Chore::Shrink);
        }
        Ok(chores)
    }

    /// The listeners that have a delivery waiting which arrived before `time`.
    pub(crate) fn pulls_waiting_since(&self, time: Time, now: Time) -> Result<Vec<DestinationId>> {
        let before = DeliveryId::first_at(time);
        let depths: Vec<QueueDepths> = self
            .rows
            .pull_destinations_with_backlog()?
            .into_iter()
            .map(|id| QueueDepths::oldest(id, 1))
            .collect();
        let fronts = self.rows.fronts(&depths)?;
        let oldest =
            fronts.iter().filter_map(|fronts| fronts.idle(now).find(|forward| forward.key.delivery < before));
        Ok(oldest.map(|forward| forward.key.destination).collect())
    }

    fn expired_pulls(&self, now: Time) -> Result<Vec<Chore>> {
        let (before, mut chores) = (DeliveryId::first_at(now - LONGEST_WAIT_FOR_PULL), Vec::new());
        for destination in
            self.any_destinations(&self.pulls_waiting_since(now - LONGEST_WAIT_FOR_PULL, now)?)?
        {
            let is_readable = destination.set_aside.is_none()
                && self.endpoint_by_key(destination.endpoint)?.is_some_and(|it| it.set_aside.is_none());
            if is_readable && !destination.settings.paused {
                chores.push(Chore::ExpirePulled { destination: destination.id, before });
            }
        }
        Ok(chores)
    }
}

impl Txn<'_> {
    /// Does a batch. False if it could do nothing yet.
    pub fn work_on(&mut self, chore: Chore) -> Result<bool> {
        match chore {
            Chore::FailAbandoned => self.fail_abandoned(),
            Chore::PurgeDeleted => self.purge_deleted(),
            Chore::ForgetEvents { before } => {
                self.rows.lock_arrivals()?;
                Ok(self.rows.forget_events_before(before, EVENTS_AT_ONCE)? > 0)
            }
            Chore::ExpirePulled { destination, before } => {
                self.give_up(destination, before, Status::Dead, NOT_PULLED)
            }
            Chore::MergeStats => self.merge_stats(),
            Chore::GroupOldFailures => self.group_old_failures(),
            Chore::ForgetAuditEntries => self.forget_old_audit_entries().map(|()| true),
            Chore::ForgetResponses { before } => self.forget_responses_before(before).map(|()| true),
            Chore::AutoReplay { endpoint, destination, group } => {
                self.auto_replay(FailureGroup { key: group, endpoint, destination })
            }
            Chore::Shrink => self.rows.shrink(),
        }
    }

    fn fail_abandoned(&mut self) -> Result<bool> {
        for destination in self.rows.abandoned_destinations()? {
            if self.fail_waiting(destination)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Fails a batch of a deleted destination's forwards. False if there was none.
    pub(crate) fn fail_waiting(&mut self, destination: DestinationId) -> Result<bool> {
        self.give_up(destination, DeliveryId(i64::MAX), Status::Failed, DESTINATION_DELETED)
    }

    /// Ends a batch of a destination's forwards of deliveries before `before`, with `error` as a last line in
    /// their history. One that is in an attempt is left to its forwarder until the lease ends: it may yet
    /// be accepted.
    fn give_up(
        &mut self,
        destination: DestinationId,
        before: DeliveryId,
        status: Status,
        error: &'static str,
    ) -> Result<bool> {
        let mut work = Workset::new(self);
        work.lock_destinations([destination])?;
        let fronts =
            self.rows.fronts(&[QueueDepths::oldest(destination, BATCH_ROWS)])?.pop().unwrap_or_default();
        let waiting: Vec<QueuedForward> =
            fronts.idle(self.now).filter(|it| it.key.delivery < before).collect();
        if waiting.is_empty() {
            return Ok(false);
        }
        work.lock_deliveries(waiting.iter().map(|forward| forward.key.delivery))?;
        for stored in waiting {
            let Some((forward, destination)) = work.forward(stored.key) else { continue };
            if forward.is_probe() {
                forward.finish(forward.status);
                continue;
            }
            forward.finish(status);
            let (url, newest) = (destination.shown_url(), forward.newest_attempt());
            if stored.is_leased {
                work.attempts.push((newest, AttemptChange::Lose { error: LOST }));
            }
            let last_line = Lease { attempt: newest.attempt + 1, ..newest };
            work.attempts.push((last_line, AttemptChange::Start { url, error: Some(error) }));
        }
        work.write().map(|()| true)
    }

    fn purge_deleted(&mut self) -> Result<bool> {
        let work = Workset::with_arrival_lock(self)?;
        let Some(endpoint) = self.rows.deleted_endpoint()? else { return Ok(false) };
        let batch = Sweep::up_to(endpoint, self.last_delivery_id()?).batch(**self, &[Subset::All])?;
        if self.remove(work, &batch.deliveries, Removal::Purge)? == 0
            && self.rows.forget_events_of(endpoint, EVENTS_AT_ONCE)? == 0
        {
            self.rows.mark_endpoint_purged(endpoint)?;
        }
        Ok(true)
    }
}
