//! Replays many deliveries, a batch to a transaction. What is done is marked in the same
//! transaction, so an interrupted or doubled call sends nothing twice.

use serde::Serialize;
use utoipa::ToSchema;

use super::record::Fate;
use super::remove::BATCH_BYTES;
use super::replay::{Missed, Original};
use super::{Reader, Result, Route, Selection, Txn};
use crate::model::{DeliveryId, DestinationId, EndpointKey, Time};

#[derive(Clone, Copy, Debug, Default, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Replayed {
    /// Deliveries that are to be replayed.
    pub matched: u64,
    /// Copies made; none in a dry run.
    pub queued: u64,
    /// Those among the matched whose signed time an app would find too old.
    pub stale_signatures: u64,
    /// Unresolved deliveries whose destination is deleted. Name a `destinationId` for them.
    pub stranded: u64,
}

pub struct BulkReplay {
    endpoint: EndpointKey,
    selection: Selection,
    next: DeliveryId,
    end: DeliveryId,
    pub counts: Replayed,
}

/// One copy to make.
struct Plan {
    original: Original,
    to: Vec<DestinationId>,
    makes_up_for: Vec<DestinationId>,
}

impl BulkReplay {
    pub fn start(reader: Reader<'_>, endpoint: EndpointKey, selection: Selection) -> Result<Self> {
        let (next, end) = reader.present_span(selection.since, selection.until)?;
        Ok(Self { endpoint, selection, next, end, counts: Replayed::default() })
    }

    pub fn is_done(&self) -> bool {
        self.next >= self.end
    }

    /// Counts a batch.
    pub fn foresee(&mut self, reader: Reader<'_>, now: Time) -> Result<()> {
        self.plan_batch(reader, now).map(drop)
    }

    /// Replays a batch.
    pub fn run(&mut self, txn: &mut Txn<'_>) -> Result<()> {
        for Plan { original, to, makes_up_for } in self.plan_batch(**txn, txn.now)? {
            txn.mark_replayed(original.id, &makes_up_for)?;
            let copy = txn.copy(&original, Fate::Forwarded(to), false)?;
            txn.run("UPDATE delivery SET bulk_status = ? WHERE id = ?", (self.selection.status, copy))?;
            self.counts.queued += 1;
        }
        Ok(())
    }

    fn plan_batch(&mut self, reader: Reader<'_>, now: Time) -> Result<Vec<Plan>> {
        let ids = self.selection.candidates(reader, self.endpoint, self.next..self.end)?;
        let Some(route) = reader.route_by_key(self.endpoint)?.filter(|_| !ids.is_empty()) else {
            self.next = self.end;
            return Ok(Vec::new());
        };
        let (mut plans, mut bytes) = (Vec::new(), 0);
        for id in ids {
            self.next = DeliveryId(id.0 + 1);
            let Some(original) = self.selection.take(reader, id)? else { continue };
            // Each condition on the body reads it once more.
            bytes += original.size * (1 + route.body_conditions());
            plans.extend(self.plan(reader, &route, original, now)?);
            if bytes > BATCH_BYTES {
                break;
            }
        }
        Ok(plans)
    }

    fn plan(
        &mut self,
        reader: Reader<'_>,
        route: &Route,
        mut original: Original,
        now: Time,
    ) -> Result<Option<Plan>> {
        let Some(payload) = reader.payload(original.id)? else { return Ok(None) };
        let (mut to, makes_up_for) = if self.selection.takes_missed() {
            self.missed_destinations(reader, route, original.id)?.into_iter().unzip()
        } else {
            let mut takers = route.takers(&route.filtered_out(original.event.kind.as_deref(), &payload));
            let done = self.selection.already_sent_to(reader, &original)?;
            takers
                .retain(|id| self.selection.destination.is_none_or(|only| only == *id) && !done.contains(id));
            (takers, Vec::new())
        };
        to.sort();
        to.dedup();
        if to.is_empty() {
            return Ok(None);
        }
        original.trust.signing = self.selection.signing;
        self.counts.matched += 1;
        self.counts.stale_signatures += u64::from(route.goes_stale(&original.trust, &payload, &to, now));
        Ok(Some(Plan { original, to, makes_up_for }))
    }

    /// Pairs of where a copy goes and the destination whose miss that makes up for. The work of a
    /// deleted one passes to the one that was asked for, or else to one of its name.
    fn missed_destinations(
        &mut self,
        reader: Reader<'_>,
        route: &Route,
        id: DeliveryId,
    ) -> Result<Vec<(DestinationId, DestinationId)>> {
        let only = self.selection.destination;
        let heir = |Missed { destination, name, is_deleted, .. }: Missed| {
            let namesake = || route.destinations.iter().find(|live| live.name == name).map(|live| live.id);
            let to = if is_deleted { only.or_else(namesake)? } else { destination };
            only.is_none_or(|only| only == to).then_some((to, destination))
        };
        let pairs: Vec<_> = self.selection.missed(reader, id)?.into_iter().filter_map(heir).collect();
        self.counts.stranded += u64::from(pairs.is_empty() && only.is_none());
        Ok(pairs)
    }
}
