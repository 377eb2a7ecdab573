//! Deliveries' accounts and subjects, which are read from their requests when they are asked for.

use bytes::Bytes;
use hookshelf_base::Status;
use hookshelf_core::model::{DeliveryId, Endpoint, EndpointKey, Labels, Payload, Previewed, Selectors};
use hookshelf_core::rules::rows::DeliveryRow;
use hookshelf_core::rules::select::{Filter, Subset};

use crate::compression::decompress_into;
use crate::ops::distinct;
use crate::tables::Order;
use crate::{Reader, Result};

/// A preview takes this many of the newest events, from among so many deliveries, and stops early at this size.
const MOST_PREVIEWED: usize = 20;
const LOOKED_AT_FOR_PREVIEW: usize = 200;
const BYTES_PREVIEWED: usize = 4 << 20;

impl Reader<'_> {
    /// The unmasked labels of as many rows from the front as `bytes` allows, and of at least one.
    pub(crate) fn first_labels(
        &self,
        selectors: &Selectors,
        rows: &[DeliveryRow],
        mut bytes: usize,
    ) -> Result<Vec<Labels>> {
        let mut taken = 0;
        let fitting = rows.iter().take_while(|row| {
            let has_room = taken < bytes;
            taken += row.size as usize;
            has_room
        });
        self.labels_by(selectors, &rows[..fitting.count()], |_| {}, &mut bytes)
    }

    /// For each row, what the selectors find in its request once `hide` has seen it. A damaged one has none.
    /// Bodies may unpack to far more than their size, so it ends early once it has read what `budget` allows.
    fn labels_by(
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
        self.rows.visit_bodies(rows, &mut |index, target, headers, stored| {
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
        let rows = self.rows.deliveries(&newest.take(LOOKED_AT_FOR_PREVIEW)?)?;
        let events = rows
            .into_iter()
            .filter(|row| row.is_event() && row.status != Status::Duplicate)
            .take(MOST_PREVIEWED);
        let events = Vec::from_iter(events);
        let labels = self.first_labels(&endpoint.settings.selectors(), &events, BYTES_PREVIEWED)?;
        Ok(events
            .into_iter()
            .zip(labels)
            .map(|(row, labels)| Previewed::new(row.id, row.event.kind, labels))
            .collect())
    }
}
