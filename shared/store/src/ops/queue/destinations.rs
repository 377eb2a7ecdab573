//! Changes to how a destination stands that are not changes to its settings.

use hookshelf_base::Time;
use hookshelf_core::model::{Activity, DeliveryId, DestinationId};

use crate::ops::workset::Workset;
use crate::tables::NoticeKind;
use crate::{Result, Txn};

const RETRIES_AT_ONCE: usize = 1000;

impl Txn<'_> {
    /// Closes the destination's circuit breaker, so that it is no longer down.
    pub fn reopen(&mut self, id: DestinationId) -> Result<()> {
        self.change_activity(id, |activity| activity.faults = 0)?.write()
    }

    /// Notes that a listener is there now, and counts as online until this time.
    pub fn listener_seen(&mut self, id: DestinationId, online_until: Time) -> Result<()> {
        let (now, mut was_online) = (self.now, false);
        let mut work = self.change_activity(id, |activity| {
            was_online = activity.online_until > now;
            (activity.last_seen_at, activity.online_until) = (now, online_until);
        })?;
        if let Some(destination) = work.destinations.get(&id).filter(|_| was_online != (online_until > now)) {
            work.notify(destination.endpoint, NoticeKind::Endpoint, None);
        }
        work.write()
    }

    /// Makes its next probes and a batch of its retries due. Give `None` first, and then what it gave, until
    /// that is `None` again.
    pub fn retry_now(&mut self, id: DestinationId, after: Option<DeliveryId>) -> Result<Option<DeliveryId>> {
        let now = self.now;
        let mut work =
            self.change_activity(id, |activity| activity.next_probe_at = activity.next_probe_at.min(now))?;
        let Some(endpoint) = work.destinations.get(&id).map(|destination| destination.endpoint) else {
            return Ok(None);
        };
        self.probe_now(id)?;
        let hastened = self.rows.make_retries_due(id, after.unwrap_or_default(), RETRIES_AT_ONCE, now)?;
        hastened.iter().for_each(|delivery| work.notify(endpoint, NoticeKind::Changed, Some(*delivery)));
        work.write().map(|()| hastened.iter().max().copied().filter(|_| hastened.len() == RETRIES_AT_ONCE))
    }

    fn change_activity(
        &self,
        id: DestinationId,
        mut change: impl FnMut(&mut Activity),
    ) -> Result<Workset<'_>> {
        let mut work = Workset::new(self);
        work.lock_destinations([id])?;
        work.destinations.values_mut().for_each(|destination| change(&mut destination.activity));
        Ok(work)
    }
}
