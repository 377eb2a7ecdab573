//! Replays many deliveries, a batch to a transaction. What is done is marked in the same
//! transaction, so an interrupted or doubled call sends nothing twice.

use serde::Serialize;
use utoipa::ToSchema;

use super::record::Fate;
use super::remove::{BATCH_BYTES, BATCH_ROWS};
use super::replay::{Missed, Original};
use super::{Reader, Result, Route, Txn};
use crate::model::{DeliveryId, DestinationId, EndpointKey, Reason, Signing, Status, Time, Verification};

/// Which deliveries, and where to.
#[derive(Clone, Copy, Debug, Default)]
pub struct Selection {
    /// `None` takes the failed and the dead.
    pub status: Option<Status>,
    pub since: Option<Time>,
    pub until: Option<Time>,
    pub destination: Option<DestinationId>,
    pub signing: Option<Signing>,
    /// Take delivered or captured ones that a bulk replay has sent before.
    pub again: bool,
}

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

macro_rules! select_batch {
    ($index:literal, $condition:literal) => {
        concat!(
            "SELECT id FROM delivery INDEXED BY ",
            $index,
            " WHERE endpoint_id = ?1 AND id >= ?2 AND id < ?3 AND ",
            $condition,
            " ORDER BY id"
        )
    };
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
            txn.run("UPDATE delivery SET from_bulk = 1 WHERE id = ?", [copy])?;
            self.counts.queued += 1;
        }
        Ok(())
    }

    fn takes_missed(&self) -> bool {
        self.selection.status.is_none_or(Status::is_missed)
    }

    fn plan_batch(&mut self, reader: Reader<'_>, now: Time) -> Result<Vec<Plan>> {
        let sql = if self.takes_missed() {
            select_batch!("delivery_unresolved", "unresolved AND ?4 IS ?4")
        } else {
            select_batch!("delivery_by_status", "status = ?4")
        };
        let span = (self.endpoint, self.next, self.end, self.selection.status);
        let ids: Vec<DeliveryId> = reader.first(BATCH_ROWS, sql, span, |row| row.get(0))?;
        let Some(route) = reader.route_by_key(self.endpoint)?.filter(|_| !ids.is_empty()) else {
            self.next = self.end;
            return Ok(Vec::new());
        };
        let (mut plans, mut bytes) = (Vec::new(), 0);
        for id in ids {
            self.next = DeliveryId(id.0 + 1);
            let Some(original) = self.selected(reader, id)? else { continue };
            // Each condition on the body reads it once more.
            bytes += original.size * (1 + route.body_conditions());
            plans.extend(self.plan(reader, &route, original, now)?);
            if bytes > BATCH_BYTES {
                break;
            }
        }
        Ok(plans)
    }

    fn selected(&self, reader: Reader<'_>, id: DeliveryId) -> Result<Option<Original>> {
        let Selection { status, since, until, .. } = self.selection;
        let (Some(standing), Some(original)) = (reader.standing(id)?, reader.original(id)?) else {
            return Ok(None);
        };
        let is_selected = status.is_none_or(|status| status == standing.status)
            && since.is_none_or(|since| standing.received_at >= since)
            && until.is_none_or(|until| standing.received_at < until)
            && matches!(original.reason, None | Some(Reason::NoDestination | Reason::Filtered))
            && matches!(original.trust.verification, Verification::Valid | Verification::Skipped);
        Ok(is_selected.then_some(original))
    }

    fn plan(
        &mut self,
        reader: Reader<'_>,
        route: &Route,
        mut original: Original,
        now: Time,
    ) -> Result<Option<Plan>> {
        let Some(payload) = reader.payload(original.id)? else { return Ok(None) };
        let (mut to, makes_up_for) = if self.takes_missed() {
            self.missed_destinations(reader, route, original.id)?.into_iter().unzip()
        } else {
            let mut takers = route.takers(&route.filtered_out(original.event.kind.as_deref(), &payload));
            let done = self.already_sent_to(reader, route, original.id)?;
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
        let heir = |Missed { destination, name, is_deleted }: Missed| {
            let namesake = || route.destinations.iter().find(|live| live.name == name).map(|live| live.id);
            let to = if is_deleted { only.or_else(namesake)? } else { destination };
            only.is_none_or(|only| only == to).then_some((to, destination))
        };
        let pairs: Vec<_> = reader.missed(id)?.into_iter().filter_map(heir).collect();
        self.counts.stranded += u64::from(pairs.is_empty() && only.is_none());
        Ok(pairs)
    }

    /// A bulk copy of a delivered one stands for the same event, so it counts as sent everywhere.
    fn already_sent_to(
        &self,
        reader: Reader<'_>,
        route: &Route,
        id: DeliveryId,
    ) -> Result<Vec<DestinationId>> {
        let is_repeat: Option<bool> = reader.value(
            "SELECT 1 FROM delivery AS copy JOIN delivery AS first ON first.id = copy.replay_of
             WHERE copy.id = ? AND copy.from_bulk AND first.status = 'delivered'",
            [id],
        )?;
        match (is_repeat, self.selection.again) {
            (Some(_), _) => Ok(route.takers(&[])),
            (None, true) => Ok(Vec::new()),
            (None, false) => reader.all(
                "SELECT destination_id FROM delivery JOIN forward ON delivery_id = id WHERE replay_of = ? AND from_bulk",
                [id],
                |row| row.get(0),
            ),
        }
    }
}
