//! Reads samples of payloads, for event types, schemas and clues. It is all worked out when asked for.

use std::collections::BTreeSet;
use std::ops::Range;

use hookshelf_base::Status;
use hookshelf_core::model::{Clue, DeliveryId, EndpointKey, FailureKey, Role, StoredEventType};
use hookshelf_core::rules::payloads::{ClueFinder, Sample, SchemaFinder, document};
use hookshelf_core::rules::rows::{DeliveryRow, DeliveryState};
use hookshelf_core::rules::select::Subset;
use serde_json::Value;

use crate::tables::{FailureGroup, Order, in_batches_of_bytes};
use crate::{Reader, Result};

const MOST_TYPES: usize = 1000;
/// A sample ends early once its bodies, unpacked, come to this.
const BYTES_FOR_CLUES: usize = 8 << 20;
const BYTES_FOR_SCHEMA: usize = 32 << 20;

/// For each delivery that is wanted, so many are looked at.
const LOOKED_AT_FOR_EACH: usize = 10;
const ALL_IDS: Range<DeliveryId> = DeliveryId(0)..DeliveryId(i64::MAX);

/// It is as a sender sent it. A replay repeats one, or was edited.
fn is_original(row: &DeliveryRow) -> bool {
    row.is_event() && row.replay_of.is_none() && row.status != Status::Duplicate
}

impl Reader<'_> {
    pub fn event_types(&self, endpoint: EndpointKey) -> Result<Vec<StoredEventType>> {
        let mut types = Vec::new();
        for it in self.rows.type_counts(endpoint, MOST_TYPES)? {
            let ends = self.rows.deliveries(&[it.first, it.last])?;
            let (Some(first), Some(last)) = (ends.first(), ends.last()) else { continue };
            let sample = match is_original(last) {
                true => None,
                false => self
                    .originals(endpoint, Some(&it.event_type), ALL_IDS, Order::NewestFirst, 50, |_| true)?
                    .first()
                    .map(|row| row.id),
            };
            let (first_at, last_at, sample_id) =
                (first.received_at, last.received_at, sample.unwrap_or(last.id));
            types.push(StoredEventType {
                event_type: it.event_type,
                count: it.count,
                first_at,
                last_at,
                sample_id,
            });
        }
        Ok(types)
    }

    /// Of the newest events of this type, or of any. `None` if none is JSON or a form.
    pub fn schema(&self, endpoint: EndpointKey, event_type: Option<&str>) -> Result<Option<Value>> {
        let subset = event_type.map_or(Subset::All, Subset::EventType);
        let mut walk = self.rows.walk(Some(&[endpoint]), &[subset], ALL_IDS, Order::NewestFirst)?;
        let mut rows = self.rows.deliveries(&walk.take(SchemaFinder::MOST_SAMPLES * LOOKED_AT_FOR_EACH)?)?;
        let has_original = rows.iter().any(is_original);
        rows.retain(|row| if has_original { is_original(row) } else { row.is_event() });
        rows.truncate(SchemaFinder::MOST_SAMPLES);
        let mut finder = SchemaFinder::default();
        self.visit_documents(&rows, BYTES_FOR_SCHEMA, |_, document| finder.add(document))?;
        Ok(finder.schema(event_type))
    }

    /// `None` if there is no such group.
    pub fn clues(&self, key: FailureKey) -> Result<Option<Vec<Clue>>> {
        let Some(found) = self.visible_groups(None)?.into_iter().find(|(group, _)| group.key == key) else {
            return Ok(None);
        };
        let Some(failure) = self.describe_groups(&[found], &Default::default())?.pop() else {
            return Ok(None);
        };
        let mut walk = self.rows.walk(
            Some(&[found.0.endpoint]),
            &[Subset::Failure(key)],
            ALL_IDS,
            Order::NewestFirst,
        )?;
        let mut failed = self.rows.deliveries(&walk.take(ClueFinder::MOST_SAMPLES)?)?;
        // Copies of one payload would count as so many witnesses.
        let mut payloads = BTreeSet::new();
        failed.retain(|row| row.is_event() && payloads.insert(row.payload));
        let oldest = self.rows.group_ends(&[key])?.pop().flatten().unwrap_or_default().0;
        let accepted = self.accepted_beside(found.0, &failed, oldest)?;

        let mut finder = ClueFinder::default();
        for (rows, has_failed) in
            [(&failed, true), (&accepted, false)].into_iter().filter(|_| !accepted.is_empty())
        {
            self.visit_documents(rows, BYTES_FOR_CLUES, |row, document| {
                finder.add(
                    Sample {
                        id: row.id,
                        arrival: row.payload,
                        event_type: row.event.kind.clone(),
                        has_failed,
                    },
                    document,
                );
            })?;
        }
        Ok(Some(finder.clues(failure.status_code)))
    }

    /// Deliveries of the same types that the group's destination accepted, newest first. Those from after the failures
    /// are the last choice, since the app may have been fixed by then.
    fn accepted_beside(
        &self,
        group: FailureGroup,
        failed: &[DeliveryRow],
        oldest: DeliveryId,
    ) -> Result<Vec<DeliveryRow>> {
        let types = BTreeSet::from_iter(failed.iter().map(|row| row.event.kind.as_deref()));
        let newest = failed.iter().map(|row| row.payload).max().unwrap_or_default();
        let oldest = failed.iter().map(|row| row.payload).fold(oldest, DeliveryId::min);
        let (share, mut accepted) = (ClueFinder::MOST_SAMPLES / types.len().max(1), Vec::new());
        for kind in types {
            let is_accepted = |it: &DeliveryState| {
                it.row.event.kind.as_deref() == kind
                    && it
                        .forwards
                        .iter()
                        .any(|it| it.key.destination == group.destination && it.status == Status::Delivered)
            };
            let mut own = Vec::new();
            for (ids, order) in [
                (oldest..newest, Order::NewestFirst),
                (ALL_IDS.start..oldest, Order::NewestFirst),
                (newest..ALL_IDS.end, Order::OldestFirst),
            ] {
                let is_enough = own.len() >= share || (order == Order::OldestFirst && own.len() * 4 >= share);
                if !is_enough {
                    own.extend(self.originals(
                        group.endpoint,
                        kind,
                        ids,
                        order,
                        share * LOOKED_AT_FOR_EACH,
                        is_accepted,
                    )?);
                }
            }
            accepted.extend(own.into_iter().take(share));
        }
        accepted.sort_by_key(|row| std::cmp::Reverse(row.id));
        Ok(accepted)
    }

    /// Those that are wanted among the first `limit` deliveries of this type, or of any.
    fn originals(
        &self,
        endpoint: EndpointKey,
        event_type: Option<&str>,
        ids: Range<DeliveryId>,
        order: Order,
        limit: usize,
        is_wanted: impl Fn(&DeliveryState) -> bool,
    ) -> Result<Vec<DeliveryRow>> {
        let subset = event_type.map_or(Subset::All, Subset::EventType);
        let ids = self.rows.walk(Some(&[endpoint]), &[subset], ids, order)?.take(limit)?;
        Ok(self
            .states(&ids)?
            .into_iter()
            .filter(|it| is_original(&it.row) && is_wanted(it))
            .map(|it| it.row)
            .collect())
    }

    /// Goes through those that are JSON or forms. They are masked even for an admin, since what is made of them gets
    /// pasted and committed.
    fn visit_documents(
        &self,
        rows: &[DeliveryRow],
        mut budget: usize,
        mut visit: impl FnMut(&DeliveryRow, &str),
    ) -> Result<()> {
        let sources = self.seen_by(Role::Viewer).mask_sources(rows.iter().map(|row| row.endpoint))?;
        let masks = sources.masks();
        for batch in in_batches_of_bytes(rows) {
            let wanted = Vec::from_iter(batch.iter().map(|row| (row.payload, row.size)));
            for (row, payload) in batch.iter().zip(self.payloads_of(&wanted)?) {
                let Some(mut payload) = payload else { continue };
                masks.of(row.endpoint).hide_in_payload(&mut payload);
                let body = payload.read_body();
                document(&body).inspect(|document| visit(row, document));
                let Some(left) = budget.checked_sub(body.bytes().len()) else { return Ok(()) };
                budget = left;
            }
        }
        Ok(())
    }
}
