//! Deliveries' accounts and subjects, which are read from their requests when they are asked for.

use crate::tables::Order;
use bytes::Bytes;
use hookshelf_base::Status;
use hookshelf_core::model::{
    Blocked, DeliveryId, EndpointKey, Labels, Ordered, OrderedBy, Payload, Selectors,
};
use hookshelf_core::model::{Endpoint, Previewed};
use hookshelf_core::rules::lines::Lining;
use hookshelf_core::rules::rows::DeliveryRow;
use hookshelf_core::rules::schedule::QueueDepths;
use hookshelf_core::rules::select::{Filter, Subset};

use super::deliveries::payload_ids;
use crate::compression::decompress_into;
use crate::ops::distinct;
use crate::{Reader, Result};

/// Of one destination's retries, so many are looked at for what they block.
const RETRIES_LOOKED_AT: usize = 1000;
const MOST_BLOCKED: usize = 200;
/// A preview takes this many of the newest events, from among so many deliveries, and stops early at this size.
const MOST_PREVIEWED: usize = 20;
const LOOKED_AT_FOR_PREVIEW: usize = 200;
const BYTES_PREVIEWED: i64 = 4 << 20;

impl Reader<'_> {
    /// For each row, what the selectors find in its request once `hide` has seen it. A damaged one has none.
    /// Bodies may unpack to far more than their size, so it ends early once it has read what `budget` allows.
    pub(crate) fn labels_by(
        &self,
        selectors: &Selectors,
        rows: &[DeliveryRow],
        hide: impl Fn(&mut Payload),
        budget: &mut usize,
    ) -> Result<Vec<Labels>> {
        let mut labels = vec![Labels::default(); rows.len()];
        if selectors.is_empty() {
            return Ok(labels);
        }
        let (reader, mut buffer, mut count) = (selectors.clone().reader(), Vec::new(), rows.len());
        self.rows.visit_bodies(&payload_ids(rows), &mut |index, target, headers, stored| {
            if *budget == 0 {
                return count = count.min(index);
            }
            let Ok(body) = decompress_into(stored, rows[index].size as usize, &mut buffer) else { return };
            let (method, body) = (String::new(), Bytes::copy_from_slice(body));
            let mut payload = Payload { method, target, remote_address: None, headers, body };
            hide(&mut payload);
            let mut bytes_read = 0;
            labels[index] = reader.read(&payload, &mut bytes_read);
            *budget = budget.saturating_sub(bytes_read);
        })?;
        labels.truncate(count);
        Ok(labels)
    }

    /// For each row, as this reader may see them. What was refused has none, since anyone may have written it.
    pub(crate) fn shown_labels(&self, rows: &[&DeliveryRow], mut budget: usize) -> Result<Vec<Labels>> {
        let mut labels = vec![Labels::default(); rows.len()];
        let endpoints = self.endpoints_by_key(&distinct(rows.iter().map(|row| row.endpoint)))?;
        let mut selectors: Vec<(EndpointKey, Selectors)> =
            endpoints.values().map(|it| (it.key, it.settings.selectors())).collect();
        selectors.retain(|(_, selectors)| selectors.can_label());
        let sources = self.mask_sources(selectors.iter().map(|(endpoint, _)| *endpoint))?;
        let masks = sources.masks();
        for (endpoint, selectors) in selectors {
            let own = rows.iter().enumerate().filter(|(_, row)| row.endpoint == endpoint && row.is_event());
            let (indexes, own): (Vec<usize>, Vec<DeliveryRow>) =
                own.map(|(index, row)| (index, (*row).clone())).unzip();
            let found = self.labels_by(
                &selectors,
                &own,
                |payload| masks.of(endpoint).hide_in_payload(payload),
                &mut budget,
            )?;
            indexes.into_iter().zip(found).for_each(|(index, found)| labels[index] = found);
        }
        Ok(labels)
    }

    /// What the endpoint's selectors find in its newest events, unmasked. They need not have been saved.
    pub fn preview_selectors(&self, endpoint: &Endpoint) -> Result<Vec<Previewed>> {
        let filter = Filter { endpoint: Some(endpoint.key), ..Filter::default() };
        let mut newest =
            self.walk(&filter, &[Subset::All], DeliveryId(0)..DeliveryId(i64::MAX), Order::NewestFirst)?;
        let (rows, mut bytes) = (self.rows.deliveries(&newest.take(LOOKED_AT_FOR_PREVIEW)?)?, 0);
        let events = rows
            .into_iter()
            .filter(|row| row.is_event() && row.status != Status::Duplicate)
            .take(MOST_PREVIEWED);
        let events = Vec::from_iter(events.take_while(|row| {
            bytes += row.size;
            bytes - row.size < BYTES_PREVIEWED
        }));
        let labels =
            self.labels_by(&endpoint.settings.selectors(), &events, |_| {}, &mut (BYTES_PREVIEWED as usize))?;
        Ok(events
            .into_iter()
            .zip(labels)
            .map(|(row, labels)| Previewed::new(row.id, row.event.kind, labels))
            .collect())
    }

    /// The subjects and accounts that wait behind a retry, those with the most waiting first.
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
