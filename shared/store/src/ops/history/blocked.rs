//! Which queues, accounts and subjects wait behind a retry.

use hookshelf_core::model::{Blocked, Destination, EndpointKey, Ordered, OrderedBy};
use hookshelf_core::rules::lines::Lining;
use hookshelf_core::rules::schedule::{QueueDepths, QueuedForward};

use crate::{Reader, Result};

/// Of one destination's retries, so many are looked at for what they block.
const RETRIES_LOOKED_AT: usize = 1000;
const MOST_BLOCKED: usize = 200;

impl Reader<'_> {
    /// Those with the most waiting first.
    pub fn blocked(&self, endpoint: Option<EndpointKey>) -> Result<Vec<Blocked>> {
        let mut destinations = self.any_destinations(&self.rows.busy_destinations()?)?;
        destinations.extend(self.any_destinations(&self.rows.pull_destinations_with_backlog()?)?);
        let covered = self.covered(endpoint);
        destinations.retain(|it| covered.as_ref().is_none_or(|keys| keys.contains(&it.endpoint)));
        let mut found = Vec::new();
        for destination in &destinations {
            let blockers = self.blockers(destination)?;
            let lanes = Vec::from_iter(blockers.iter().filter_map(|(_, lane)| *lane));
            let mut counts = self.rows.count_blocked(destination.id, &lanes)?.into_iter();
            for (retry, _) in blockers {
                found.push((
                    counts.next().unwrap_or(destination.pending - 1),
                    retry,
                    destination.settings.ordered,
                ));
            }
        }
        found.sort_by_key(|(waiting, retry, _)| (-waiting, retry.key));
        found.truncate(MOST_BLOCKED);
        let summaries = self.summaries(
            self.rows.deliveries(&Vec::from_iter(found.iter().map(|(_, it, _)| it.key.delivery)))?,
        )?;
        let attempts = self.rows.attempts(&Vec::from_iter(found.iter().map(|(_, it, _)| it.key)), 2)?;
        let blocked = found.into_iter().zip(attempts).filter_map(|((waiting, retry, ordered), attempts)| {
            let summary = summaries.iter().find(|it| it.id == retry.key.delivery)?.clone();
            Some(Blocked {
                endpoint_id: summary.endpoint_id,
                destination_id: retry.key.destination,
                account: summary.account.filter(|_| matches!(ordered, Ordered::By(_))),
                subject: summary.subject.filter(|_| ordered == Ordered::By(OrderedBy::Subject)),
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

    /// The retries that others wait behind, each with its lane unless the destination has a single line.
    pub(crate) fn blockers(&self, destination: &Destination) -> Result<Vec<(QueuedForward, Option<i64>)>> {
        let (id, ordered) = (destination.id, destination.settings.ordered);
        let has_lanes = matches!(ordered, Ordered::By(_)) && destination.activity.lining == Lining::InUse;
        if destination.pending < 2 || !(has_lanes || ordered.is_one_at_a_time()) {
            return Ok(Vec::new());
        }
        let depths = QueueDepths::oldest(id, if has_lanes { RETRIES_LOOKED_AT } else { 1 });
        let fronts =
            self.rows.fronts(&[QueueDepths { parked: 0, untried: 1, ..depths }])?.pop().unwrap_or_default();
        // One that is in a further attempt still blocks, and should not vanish from the list meanwhile.
        let is_retry = |it: &QueuedForward| it.attempts > u32::from(it.is_leased);
        if !has_lanes {
            return Ok(Vec::from_iter(
                fronts.all().min_by_key(|it| it.key).filter(is_retry).map(|head| (head, None)),
            ));
        }
        let retries = Vec::from_iter(fronts.all().filter(is_retry));
        let heads = self.rows.places(id, &Vec::from_iter(retries.iter().map(|it| it.key.delivery)))?;
        let lane_fronts =
            self.rows.lane_fronts(id, &Vec::from_iter(heads.iter().filter_map(|it| it.lane)))?;
        let blockers =
            lane_fronts.windows(2).filter(|pair| pair[0].lane == pair[1].lane).filter_map(|pair| {
                Some((*retries.iter().find(|it| it.key.delivery == pair[0].delivery)?, pair[0].lane))
            });
        Ok(blockers.collect())
    }
}
