//! Which subjects and accounts wait behind a retry.

use crate::{Reader, Result};
use hookshelf_core::model::{Blocked, DeliveryId, EndpointKey, Ordered, OrderedBy};
use hookshelf_core::rules::lines::Lining;
use hookshelf_core::rules::schedule::QueueDepths;

/// Of one destination's retries, so many are looked at for what they block.
const RETRIES_LOOKED_AT: usize = 1000;
const MOST_BLOCKED: usize = 200;

impl Reader<'_> {
    /// Those with the most waiting first.
    pub fn blocked(&self, endpoint: Option<EndpointKey>) -> Result<Vec<Blocked>> {
        let mut destinations = self.any_destinations(&self.rows.busy_destinations()?)?;
        destinations.extend(self.any_destinations(&self.rows.pull_destinations_with_backlog()?)?);
        let covered = self.covered(endpoint);
        destinations.retain(|it| {
            it.activity.lining == Lining::InUse
                && covered.as_ref().is_none_or(|keys| keys.contains(&it.endpoint))
        });
        let mut found = Vec::new();
        for destination in &destinations {
            let (id, Ordered::By(by)) = (destination.id, destination.settings.ordered) else { continue };
            let depths = QueueDepths { parked: 0, untried: 0, ..QueueDepths::oldest(id, RETRIES_LOOKED_AT) };
            let fronts = self.rows.fronts(&[depths])?.pop().unwrap_or_default();
            // One that is in a further attempt still blocks, and should not vanish from the list meanwhile.
            let retries: Vec<_> = fronts.all().filter(|it| it.attempts > u32::from(it.is_leased)).collect();
            let places = self.rows.places(id, &Vec::from_iter(retries.iter().map(|it| it.key.delivery)))?;
            let (heads, lanes): (Vec<DeliveryId>, Vec<i64>) =
                places.iter().filter_map(|it| Some((it.delivery, it.lane?))).unzip();
            for (head, waiting) in heads
                .into_iter()
                .zip(self.rows.count_blocked(id, &lanes)?)
                .filter(|(_, waiting)| *waiting > 0)
            {
                found.extend(
                    retries.iter().find(|it| it.key.delivery == head).map(|retry| (waiting, *retry, by)),
                );
            }
        }
        found.sort_by_key(|(waiting, retry, _)| (-waiting, retry.key));
        found.truncate(MOST_BLOCKED);
        let summaries = self.summaries(
            self.rows.deliveries(&Vec::from_iter(found.iter().map(|(_, it, _)| it.key.delivery)))?,
        )?;
        let attempts = self.rows.attempts(&Vec::from_iter(found.iter().map(|(_, it, _)| it.key)), 2)?;
        let blocked = found.into_iter().zip(attempts).filter_map(|((waiting, retry, by), attempts)| {
            let summary = summaries.iter().find(|it| it.id == retry.key.delivery)?.clone();
            Some(Blocked {
                endpoint_id: summary.endpoint_id,
                destination_id: retry.key.destination,
                account: summary.account,
                subject: summary.subject.filter(|_| by == OrderedBy::Subject),
                delivery_id: summary.id,
                event_type: summary.event_type,
                attempts: retry.attempts,
                status_code: attempts.get(usize::from(retry.is_leased)).and_then(|last| last.status_code),
                next_attempt_at: retry.next_attempt_at,
                waiting,
            })
        });
        Ok(blocked.collect())
    }
}
