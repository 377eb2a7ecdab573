//! Replays many deliveries, a batch to a transaction. What is done is marked in the same
//! transaction, so an interrupted or doubled call sends nothing twice.

use std::collections::HashMap;

use hookshelf_base::Time;
use hookshelf_core::model::{DeliveryId, DestinationId, EndpointKey, Filters, Route};
use hookshelf_core::outbound::{Age, Trust};
use hookshelf_core::rules::admit::Admission;
use hookshelf_core::rules::rows::{DeliveryRow, DeliveryState};
use hookshelf_core::rules::select::{Filter, ReplayTargets, Selection};
use hookshelf_core::rules::status::{self, MakesUpFor};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::ops::distinct;
use crate::ops::history::sweep::{Batch, Sweep};
use crate::ops::workset::{Draft, Workset};
use crate::tables::Relation;
use crate::{Reader, Result, StoreError, Txn};

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, ToSchema)]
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
    /// As `since` and `until`, these two select a span that holds all the copies. They are `null` if none was made.
    pub queued_since: Option<Time>,
    pub queued_until: Option<Time>,
}

pub struct BulkReplay {
    selection: Selection,
    sweep: Sweep,
    pub counts: Replayed,
}

/// The next deliveries to replay, with all that had to be read from their bodies. It is made on a
/// snapshot, so that the write lock is held only briefly.
pub struct ReplayBatch {
    route: Route,
    bodies: HashMap<DeliveryId, BodyFacts>,
    next: DeliveryId,
}

#[derive(Default)]
struct BodyFacts {
    filtered_out: Vec<DestinationId>,
    age: Age,
}

/// For each payload, the deliveries that share it.
type Families = HashMap<DeliveryId, Vec<DeliveryState>>;

impl BulkReplay {
    /// Starts a bulk replay of the deliveries that both `selection` and `filter` match. If the filter names a failure
    /// group, only the forwards to that group's destination are replayed.
    pub fn start(
        reader: Reader<'_>,
        endpoint: EndpointKey,
        mut selection: Selection,
        filter: Filter,
    ) -> Result<Self> {
        if let Some(group) = filter.failure {
            selection.missed_by = reader.destination_of_group(endpoint, group)?;
        }
        let (since, until) = (filter.since.or(selection.since), filter.until.or(selection.until));
        let sweep = Sweep::start(reader, endpoint, Filter { since, until, ..filter })?;
        Ok(Self { selection, sweep, counts: Replayed::default() })
    }

    pub fn is_done(&self) -> bool {
        self.sweep.is_done()
    }

    /// Counts a batch, for a dry run.
    pub fn count_dry_run(&mut self, reader: Reader<'_>, now: Time) -> Result<()> {
        let Some(batch) = self.plan(reader, now)? else { return Ok(()) };
        self.decide(reader, &batch, &reader.states(&distinct(batch.bodies.keys().copied()))?)?;
        self.sweep.move_to(batch.next);
        Ok(())
    }

    /// `None` if the endpoint is gone, which ends the replay.
    pub fn plan(&mut self, reader: Reader<'_>, now: Time) -> Result<Option<ReplayBatch>> {
        let Some(route) = reader.usable_route(self.sweep.endpoint)? else {
            self.sweep.finish();
            return Ok(None);
        };
        let Batch { deliveries, next, .. } = self.sweep.batch(reader, self.selection.subsets())?;
        let families = self.families(reader, &deliveries)?;
        // A miss goes where it was missed, whatever the filter says now.
        let filters = if self.selection.takes_missed() { Filters::default() } else { route.filters() };
        let mut bodies = HashMap::new();
        for delivery in deliveries.iter().filter(|it| self.selection.takes(it, family(&families, it))) {
            match body_facts(reader, &route, &filters, &delivery.row, now) {
                Err(StoreError::Damaged) => {}
                facts => drop(bodies.insert(delivery.row.id, facts?)),
            }
        }
        Ok(Some(ReplayBatch { route, bodies, next }))
    }

    /// Replays the batch and moves past it, unless the endpoint has changed since it was planned.
    pub fn write(&mut self, txn: &mut Txn<'_>, batch: &ReplayBatch) -> Result<()> {
        let mut work = Workset::with_arrival_lock(txn)?;
        if !txn.is_current(&batch.route.endpoint)? {
            return Ok(());
        }
        // They are judged again under the lock, since another call may have replayed them meanwhile.
        let ids = distinct(batch.bodies.keys().copied());
        work.lock_deliveries(ids.iter().copied())?;
        let deliveries: Vec<DeliveryState> =
            ids.iter().filter_map(|id| work.delivery(*id).cloned()).collect();
        for (id, ReplayTargets { to, makes_up_for }) in self.decide(**txn, batch, &deliveries)? {
            let Some(original) = work.delivery(id) else { continue };
            status::mark_replayed(original, MakesUpFor::Only(&makes_up_for));
            let draft = Draft::copy_of(&original.row, self.trust(&original.row), self.selection.status);
            work.add_delivery(draft, Admission::Forwarded(to));
            self.counts.queued += 1;
            self.counts.queued_since.get_or_insert(txn.now);
            self.counts.queued_until = Some(Time(txn.now.0 + 1));
        }
        self.sweep.move_to(batch.next);
        work.write()
    }

    /// Decides which of these deliveries are replayed and where to, and adds them to `counts`.
    fn decide(
        &mut self,
        reader: Reader<'_>,
        batch: &ReplayBatch,
        deliveries: &[DeliveryState],
    ) -> Result<Vec<(DeliveryId, ReplayTargets)>> {
        let (selection, route, families) = (self.selection, &batch.route, self.families(reader, deliveries)?);
        let misses = deliveries.iter().flat_map(|delivery| selection.misses(delivery));
        let deleted = reader.any_destinations(&distinct(
            misses.filter(|it| it.role.is_deleted).map(|it| it.key.destination),
        ))?;
        let mut copies = Vec::new();
        for delivery in deliveries.iter().filter(|it| selection.takes(it, family(&families, it))) {
            let Some(facts) = batch.bodies.get(&delivery.row.id) else { continue };
            let targets = if selection.takes_missed() {
                selection.targets_of_misses(delivery, route, &deleted)
            } else {
                selection.targets_of_backfill(route, &facts.filtered_out, family(&families, delivery))
            };
            if targets.to.is_empty() {
                self.counts.stranded +=
                    u64::from(selection.takes_missed() && selection.destination.is_none());
                continue;
            }
            let chosen =
                route.destinations.iter().filter(|it| targets.to.contains(&it.id)).map(|it| &it.settings);
            let goes_stale =
                self.trust(&delivery.row).goes_stale(facts.age, &route.endpoint.settings, chosen);
            self.counts.matched += 1;
            self.counts.stale_signatures += u64::from(goes_stale);
            copies.push((delivery.row.id, targets));
        }
        Ok(copies)
    }

    fn trust(&self, original: &DeliveryRow) -> Trust {
        Trust { signing: self.selection.signing, ..original.trust.clone() }
    }

    fn families(&self, reader: Reader<'_>, deliveries: &[DeliveryState]) -> Result<Families> {
        let mut families = Families::new();
        if !self.selection.takes_missed() {
            let mut members = distinct(deliveries.iter().map(|delivery| delivery.row.payload));
            members.extend(reader.rows.related(&members, Relation::Copies, usize::MAX)?.concat());
            for member in reader.states(&members)? {
                families.entry(member.row.payload).or_default().push(member);
            }
        }
        Ok(families)
    }
}

fn family<'f>(families: &'f Families, delivery: &DeliveryState) -> &'f [DeliveryState] {
    families.get(&delivery.row.payload).map_or(&[], Vec::as_slice)
}

fn body_facts(
    reader: Reader<'_>,
    route: &Route,
    filters: &Filters,
    row: &DeliveryRow,
    now: Time,
) -> Result<BodyFacts> {
    let settings = &route.endpoint.settings;
    if filters.is_empty() && !row.trust.verifier(settings).is_some_and(|verifier| verifier.signs_time()) {
        return Ok(BodyFacts::default());
    }
    let payload = reader.payload_of(row)?;
    let filtered_out = filters.filtered_out(row.event.kind.as_deref(), &payload);
    Ok(BodyFacts { filtered_out, age: row.trust.age(&payload, settings, row.arrived_about(), now) })
}
