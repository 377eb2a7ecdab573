//! Probes groups of dead letters, and replays a group once the app accepts its probe.

use std::collections::HashMap;

use hookshelf_base::Time;
use hookshelf_core::api::{AuditEntry, FieldChange};
use hookshelf_core::model::{
    DeliveryId, Destination, DestinationId, DestinationKind, DestinationState, FailureKey, ForwardKey,
};
use hookshelf_core::rules::admit::Admission;
use hookshelf_core::rules::auto_replay::{PROBED_FOR, Probing, Step};
use hookshelf_core::rules::status::{self, MakesUpFor};
use serde_json::Value;

use crate::ops::distinct;
use crate::ops::history::sweep::BATCH_ROWS;
use crate::ops::workset::{Draft, Workset};
use crate::tables::{FailureGroup, ReplayableGroup};
use crate::{Reader, Result, Txn};

const ALL_IDS: std::ops::Range<DeliveryId> = DeliveryId(0)..DeliveryId(i64::MAX);

/// A probe would only wait at a destination that is paused, down or offline.
fn can_take_probe(destination: &Destination, now: Time) -> bool {
    destination.state() == DestinationState::Active
        && (destination.kind == DestinationKind::Push || destination.activity.online_until > now)
}

impl Reader<'_> {
    /// The groups that `autoReplay` looks after, at one destination or at all, each with its destination.
    fn watched_groups(
        &self,
        only: Option<DestinationId>,
        now: Time,
    ) -> Result<Vec<(ReplayableGroup, Destination)>> {
        let groups = self.rows.replayable_groups(only, now - PROBED_FOR)?;
        let mut destinations =
            self.any_destinations(&distinct(groups.iter().map(|it| it.group.destination)))?;
        let endpoints = self.endpoints_by_key(&distinct(destinations.iter().map(|it| it.endpoint)))?;
        destinations.retain(|it| {
            let endpoint = endpoints.get(&it.endpoint).filter(|endpoint| endpoint.set_aside.is_none());
            !it.deleted
                && it.set_aside.is_none()
                && endpoint.is_some_and(|endpoint| it.settings.replays_by_itself(&endpoint.settings))
        });
        let destinations: HashMap<DestinationId, Destination> =
            destinations.into_iter().map(|it| (it.id, it)).collect();
        Ok(groups
            .into_iter()
            .filter_map(|it| Some((it, destinations.get(&it.group.destination)?.clone())))
            .collect())
    }

    /// When each group that `autoReplay` looks after is next probed.
    pub(crate) fn probe_times(&self, now: Time) -> Result<HashMap<FailureKey, Time>> {
        let groups = self.watched_groups(None, now)?.into_iter();
        Ok(groups.map(|(it, _)| (it.group.key, it.probing.due_at(it.missed_at.min(now)))).collect())
    }

    fn next_steps(&self, only: Option<DestinationId>, now: Time) -> Result<Vec<(ReplayableGroup, Step)>> {
        let mut groups = self.watched_groups(only, now)?;
        groups.retain(|(_, destination)| can_take_probe(destination, now));
        let probes =
            self.rows.forwards(&groups.iter().map(|(it, _)| it.probing.probed).collect::<Vec<_>>())?;
        let steps = groups.into_iter().zip(probes).filter_map(|((it, destination), forwards)| {
            let probe = forwards.iter().find(|forward| forward.key.destination == destination.id);
            Some((it, it.probing.next_step(probe, it.missed_at, now)?))
        });
        Ok(steps.collect())
    }

    pub(crate) fn groups_to_work_on(&self, now: Time) -> Result<Vec<FailureGroup>> {
        Ok(self.next_steps(None, now)?.into_iter().map(|(it, _)| it.group).collect())
    }
}

impl Txn<'_> {
    /// Takes the group's next step. False if another receiver was first.
    pub(crate) fn auto_replay(&mut self, group: FailureGroup) -> Result<bool> {
        let mut work = Workset::with_arrival_lock(self)?;
        work.lock_destinations([group.destination])?;
        let mut steps = self.next_steps(Some(group.destination), self.now)?.into_iter();
        let Some((ReplayableGroup { probing, missed_at, .. }, step)) =
            steps.find(|(it, _)| it.group == group)
        else {
            return Ok(false);
        };
        let probing = match step {
            Step::Start => Probing::after_miss(missed_at.min(self.now)),
            Step::Probe => probing.after_probe(self.queue_probe(&mut work, group, probing.probed)?, self.now),
            Step::Replay => self.replay_batch(&mut work, group, probing)?,
        };
        work.write()?;
        self.rows.save_probing(group.key, probing).map(|()| true)
    }

    /// Queues the member after `last`, or else the first, and gives its id.
    fn queue_probe(
        &self,
        work: &mut Workset<'_>,
        group: FailureGroup,
        last: DeliveryId,
    ) -> Result<DeliveryId> {
        let first_in = |ids| {
            Ok::<_, crate::StoreError>(
                self.rows.replayable_members(group.key, ids, self.now - PROBED_FOR, 1)?.pop(),
            )
        };
        let Some(delivery) =
            first_in(last.next()..ALL_IDS.end)?.map_or_else(|| first_in(ALL_IDS), |id| Ok(Some(id)))?
        else {
            return Ok(last);
        };
        work.lock_deliveries([delivery])?;
        let found = work.forward(ForwardKey { delivery, destination: group.destination });
        if let Some((forward, _)) =
            found.filter(|(forward, _)| forward.is_dead_letter() && !forward.is_queued())
        {
            forward.next_attempt_at = Some(self.now);
        }
        Ok(delivery)
    }

    /// Replays the group's oldest members, and gives how it then stands.
    fn replay_batch(&self, work: &mut Workset<'_>, group: FailureGroup, probing: Probing) -> Result<Probing> {
        let is_first = probing.replay_until == DeliveryId::default();
        let replay_until = if is_first { self.last_delivery_id()? } else { probing.replay_until };
        let ids = self.rows.replayable_members(
            group.key,
            ALL_IDS.start..replay_until.next(),
            self.now - PROBED_FOR,
            BATCH_ROWS,
        )?;
        work.lock_deliveries(ids.iter().copied())?;
        let mut queued = 0;
        for id in &ids {
            let Some(original) = work.delivery(*id) else { continue };
            if original.forward_to(group.destination).is_some_and(|it| it.is_dead_letter() && !it.is_leased) {
                status::mark_replayed(original, MakesUpFor::Only(&[group.destination]));
                let draft = Draft::copy_of(&original.row, original.row.trust.clone(), None);
                work.add_delivery(draft, Admission::Forwarded(vec![group.destination]));
                queued += 1;
            }
        }
        if queued > 0 {
            self.audit_replay(group, queued)?;
        }
        Ok(if queued == BATCH_ROWS { Probing { replay_until, ..probing } } else { Probing::default() })
    }

    fn audit_replay(&self, group: FailureGroup, queued: usize) -> Result<()> {
        let Some(endpoint) = self.endpoint_by_key(group.endpoint)? else { return Ok(()) };
        let facts = [
            ("failure", group.key.to_string().into()),
            ("destinationId", group.destination.to_string().into()),
            ("queued", queued.into()),
        ];
        self.audit(&mut [AuditEntry {
            actor: "autoReplay".into(),
            action: "deliveries.replay".into(),
            target: endpoint.id.to_string(),
            target_name: Some(endpoint.settings.name),
            endpoint_id: Some(endpoint.id),
            changes: facts.map(|(name, to)| FieldChange { name: name.into(), from: Value::Null, to }).into(),
            ..AuditEntry::default()
        }])
    }

    /// Makes the next probe of each of a locked destination's groups due.
    pub(crate) fn probe_now(&self, destination: DestinationId) -> Result<()> {
        for ReplayableGroup { group, probing, .. } in
            self.rows.replayable_groups(Some(destination), self.now - PROBED_FOR)?
        {
            self.rows.save_probing(group.key, Probing { next_at: self.now, ..probing })?;
        }
        Ok(())
    }
}
