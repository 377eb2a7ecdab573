//! Keeps each miss in its failure group, and lists the groups.

use std::cmp::Reverse;
use std::collections::HashMap;

use hookshelf_base::Time;
use hookshelf_core::model::{
    DeliveryId, DestinationId, EndpointKey, Failure, FailureKey, ForwardKey, Lease, SentRequest,
};
use hookshelf_core::rules::auto_replay::is_replayable;
use hookshelf_core::rules::cause::{error_line, one_line};
use hookshelf_core::rules::failures::{Cause, join_group, missed_by, mixed_group};
use hookshelf_core::rules::rows::{DeliveryRow, DeliveryState};
use hookshelf_core::rules::select::Subset;

use super::deliveries::payload_ids;
use super::sweep::BATCH_ROWS;
use crate::ops::distinct;
use crate::ops::workset::Workset;
use crate::tables::{CountChanges, FailureGroup, Miss, Note, Order};
use crate::{Reader, Result, Txn};

const MOST_LISTED: usize = 200;
/// How many deliveries are looked at for their event types: over all groups, and the bounds for each.
const LOOKED_AT_FOR_TYPES: usize = 4000;
const LOOKED_AT_IN_GROUP: (usize, usize) = (20, 1000);

/// How a forward's last attempt ended.
#[derive(Default)]
struct LastError {
    /// These two are for the masks.
    url: String,
    sent: Option<SentRequest>,
    status_code: Option<u16>,
    response: String,
    error: String,
}

impl LastError {
    fn message(&self) -> String {
        error_line(&self.response).unwrap_or_else(|| one_line(&self.error))
    }
}

impl Reader<'_> {
    /// The 200 largest groups, largest first.
    pub fn failures(&self, endpoint: Option<EndpointKey>, now: Time) -> Result<Vec<Failure>> {
        let mut groups = self.visible_groups(endpoint)?;
        groups.sort_by_key(|(group, count)| (Reverse(*count), *group));
        groups.truncate(MOST_LISTED);
        self.describe_groups(&groups, &self.probe_times(now)?)
    }

    pub(crate) fn visible_groups(&self, endpoint: Option<EndpointKey>) -> Result<Vec<(FailureGroup, i64)>> {
        Ok(self.for_covered(endpoint, |endpoint| self.rows.groups(endpoint))?.concat())
    }

    /// True for a short while after an upgrade, until the old deliveries have their groups.
    pub fn is_grouping(&self) -> Result<bool> {
        Ok(self.rows.note(Note::Ungrouped)?.is_some_and(|below| !below.is_empty()))
    }

    /// `None` if no delivery is in the group.
    pub(crate) fn destination_of_group(
        &self,
        endpoint: EndpointKey,
        key: FailureKey,
    ) -> Result<Option<DestinationId>> {
        Ok(self
            .rows
            .groups(Some(endpoint))?
            .iter()
            .find(|(group, _)| group.key == key)
            .map(|(group, _)| group.destination))
    }

    /// Leaves out those whose endpoint is deleted.
    pub(crate) fn describe_groups(
        &self,
        groups: &[(FailureGroup, i64)],
        probe_times: &HashMap<FailureKey, Time>,
    ) -> Result<Vec<Failure>> {
        let keys = Vec::from_iter(groups.iter().map(|(group, _)| group.key));
        let ends = self.rows.group_ends(&keys)?;
        let share =
            (LOOKED_AT_FOR_TYPES / keys.len().max(1)).clamp(LOOKED_AT_IN_GROUP.0, LOOKED_AT_IN_GROUP.1);
        let types = self.rows.group_types(&keys, share)?;
        let rows = self
            .rows
            .deliveries(&distinct(ends.iter().flatten().flat_map(|(first, last)| [*first, *last])))?;
        let endpoints = self.live_endpoints(&rows)?;
        // A replay that fails again must not make its group look newer.
        let first_arrivals: HashMap<DeliveryId, Time> =
            rows.iter().map(|row| row.id).zip(self.first_received_times(&rows)?).collect();
        let rows: HashMap<DeliveryId, DeliveryRow> = rows.into_iter().map(|row| (row.id, row)).collect();
        let sample = |((group, _), ends): (&(FailureGroup, i64), &Option<(DeliveryId, DeliveryId)>)| {
            ForwardKey { delivery: ends.unwrap_or_default().1, destination: group.destination }
        };
        let samples: Vec<ForwardKey> = groups.iter().zip(&ends).map(sample).collect();
        let mut last_errors = self.last_errors(&samples)?;
        if self.is_below_admin {
            self.hide_in_errors(
                samples.iter().map(|sample| rows.get(&sample.delivery)).zip(&mut last_errors),
            )?;
        }

        let describe = |(index, last_error): (usize, LastError)| {
            let (status_code, message) = (last_error.status_code, last_error.message());
            let ((group, count), (first, last)) = (groups[index], ends[index]?);
            let (first, last) = (rows.get(&first)?, rows.get(&last)?);
            let mixed = group.key == mixed_group(group.destination, status_code);
            Some(Failure {
                key: group.key,
                endpoint_id: *endpoints.get(&group.endpoint)?,
                destination_id: group.destination,
                event_type: types[index].first().cloned(),
                event_types: types[index].clone(),
                status_code,
                message: if mixed { format!("Various other causes, such as: {message}") } else { message },
                count,
                first_at: first_arrivals[&first.id].min(first_arrivals[&last.id]),
                last_at: last.received_at.max(first.received_at),
                sample_id: last.id,
                mixed,
                next_probe_at: probe_times.get(&group.key).copied(),
            })
        };
        Ok(last_errors.into_iter().enumerate().filter_map(describe).collect())
    }

    fn hide_in_errors<'e>(
        &self,
        errors: impl Iterator<Item = (Option<&'e DeliveryRow>, &'e mut LastError)>,
    ) -> Result<()> {
        let (rows, errors): (Vec<&DeliveryRow>, Vec<_>) =
            errors.filter_map(|(row, error)| Some((row?, error))).unzip();
        let sources = self.mask_sources(rows.iter().map(|row| row.endpoint))?;
        let (masks, requests) =
            (sources.masks(), self.rows.requests_without_body(&payload_ids(rows.iter().copied()))?);
        for ((row, request), LastError { response, error, url, sent, .. }) in
            rows.iter().zip(requests).zip(errors)
        {
            let mut masks = masks.of(row.endpoint).clone();
            if let Some(mut request) = request {
                masks.hide_in_head(&mut request.info.target, &mut request.headers);
                masks = masks.for_responses_to(&request.info.target, &request.headers);
            }
            masks.add_attempt(url, sent.as_ref());
            [response, error].into_iter().for_each(|text| masks.hide_in_response(text));
        }
        Ok(())
    }

    /// For each forward.
    fn last_errors(&self, forwards: &[ForwardKey]) -> Result<Vec<LastError>> {
        let attempts: Vec<_> =
            self.rows.attempts(forwards, 1)?.into_iter().map(|mut own| own.pop()).collect();
        let leases: Vec<Lease> = attempts.iter().flatten().map(|attempt| attempt.lease).collect();
        let mut responses = self.responses(&leases)?.into_iter();
        let mut sent = self.sent_requests(if self.is_below_admin { &leases } else { &[] })?.into_iter();
        let last_errors = attempts.into_iter().map(|attempt| {
            let attempt = attempt?;
            let (response, error) =
                (responses.next()?.text().unwrap_or_default(), attempt.error.unwrap_or_default());
            Some(LastError {
                status_code: attempt.status_code,
                response,
                error,
                url: attempt.url,
                sent: sent.next().flatten(),
            })
        });
        Ok(last_errors.map(Option::unwrap_or_default).collect())
    }

    /// Updates which failure groups these deliveries are in, and the groups' counts. The deliveries must be locked,
    /// and their attempts already written, since a group depends on the last response.
    pub(crate) fn regroup(
        &self,
        deliveries: &[DeliveryState],
        missed_at: Option<Time>,
        counts: &mut CountChanges,
    ) -> Result<()> {
        if deliveries.is_empty() {
            return Ok(());
        }
        let stored = self.rows.misses(&deliveries.iter().map(|it| it.row.id).collect::<Vec<_>>())?;
        let mut count = |miss: &Miss, row: &DeliveryRow, change: i64| {
            let group =
                FailureGroup { key: miss.group, endpoint: row.endpoint, destination: miss.destination };
            *counts.groups.entry(group).or_default() += change;
        };
        let (mut new, mut rows, mut removed) = (Vec::new(), Vec::new(), Vec::new());
        for (delivery, stored) in deliveries.iter().zip(stored) {
            let wanted = missed_by(delivery);
            for &destination in wanted.iter().filter(|id| !stored.iter().any(|miss| miss.destination == **id))
            {
                new.push(ForwardKey { delivery: delivery.row.id, destination });
                rows.push(delivery);
            }
            for miss in stored.into_iter().filter(|miss| !wanted.contains(&miss.destination)) {
                count(removed.push_mut(miss), &delivery.row, -1);
            }
        }

        let destinations = distinct(new.iter().map(|forward| forward.destination));
        let mut groups: HashMap<DestinationId, Vec<FailureKey>> =
            destinations.iter().copied().zip(self.rows.groups_at(&destinations)?).collect();
        let mut added = Vec::new();
        for ((&ForwardKey { delivery, destination }, DeliveryState { row, forwards }), last) in
            new.iter().zip(rows).zip(self.last_errors(&new)?)
        {
            let cause = Cause { destination, status_code: last.status_code, message: &last.message() };
            let group = join_group(&cause, groups.entry(destination).or_default());
            let forward = forwards.iter().find(|forward| forward.key.destination == destination);
            let at = missed_at
                .filter(|_| forward.is_some_and(|forward| is_replayable(row, forward, last.status_code)));
            count(added.push_mut(Miss { delivery, destination, group, at }), row, 1);
        }
        self.rows.write_misses(&added, &removed)
    }
}

impl Txn<'_> {
    /// Gives a batch of the deliveries from before the upgrade their groups, newest first.
    pub(crate) fn group_old_failures(&mut self) -> Result<bool> {
        let mut work = Workset::with_arrival_lock(self)?;
        let note = self.rows.note(Note::Ungrouped)?.unwrap_or_default();
        let below = DeliveryId(note.parse().unwrap_or(0));
        let ids = self
            .rows
            .walk(None, &[Subset::Unresolved], DeliveryId(0)..below, Order::NewestFirst)?
            .take(BATCH_ROWS)?;
        work.lock_deliveries(ids.iter().copied())?;
        work.regrouped = ids.iter().filter_map(|id| work.delivery(*id).cloned()).collect();
        work.missed_at = None;
        let rest = ids.get(BATCH_ROWS - 1).map(|last| last.0.to_string());
        self.rows.replace_note(Note::Ungrouped, &note, &rest.unwrap_or_default())?;
        work.write().map(|()| true)
    }
}
