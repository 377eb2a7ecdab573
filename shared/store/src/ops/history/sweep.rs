//! Goes through an endpoint's deliveries, oldest first, in batches small enough that others never wait long.

use std::ops::Range;

use hookshelf_core::model::{AttemptReport, DeliveryId, EndpointKey};
use hookshelf_core::rules::count_within;
use hookshelf_core::rules::rows::{DeliveryRow, DeliveryState};
use hookshelf_core::rules::select::{Filter, Subset};

use crate::tables::Order;
use crate::{Reader, Result};

pub(crate) const BATCH_ROWS: usize = 200;
pub(crate) const BATCH_BYTES: i64 = 8 << 20;

/// A job's place. It never goes back, so what the job skips is passed only once.
#[derive(Clone, Debug)]
pub(crate) struct Sweep {
    pub endpoint: EndpointKey,
    /// The ids still to visit. The range ends at the newest delivery that existed when the job started.
    ids: Range<DeliveryId>,
    /// A batch has only its matches.
    pub filter: Filter,
}

pub(crate) struct Batch {
    pub deliveries: Vec<DeliveryState>,
    /// Where the sweep goes on after it.
    pub next: DeliveryId,
    /// Bodies that the filter's search could not read to their end.
    pub unsearched: u64,
}

/// How many from the front fit in one batch; at least one.
pub(crate) fn batch_length(deliveries: &[DeliveryState], bytes: i64) -> usize {
    let size = |delivery: &DeliveryState| {
        stored_size(&delivery.row, delivery.forwards.iter().map(|forward| forward.attempts).sum())
    };
    count_within(deliveries.iter().map(size), bytes)
}

/// At most, with the responses to so many attempts.
pub(crate) fn stored_size(row: &DeliveryRow, attempts: u32) -> i64 {
    row.size + i64::from(attempts) * AttemptReport::KEPT_BODY_BYTES as i64
}

impl Sweep {
    pub(crate) fn start(reader: Reader<'_>, endpoint: EndpointKey, filter: Filter) -> Result<Self> {
        let Range { start, end } = reader.id_span(filter.since, filter.until)?;
        let filter = Filter { endpoint: Some(endpoint), ..filter };
        Ok(Self { endpoint, ids: start..end.min(reader.last_delivery_id()?.next()), filter })
    }

    pub(crate) fn up_to(endpoint: EndpointKey, last: DeliveryId) -> Self {
        let filter = Filter { endpoint: Some(endpoint), ..Filter::default() };
        Self { endpoint, ids: DeliveryId(0)..last.next(), filter }
    }

    pub(crate) fn is_done(&self) -> bool {
        self.ids.is_empty()
    }

    pub(crate) fn move_to(&mut self, next: DeliveryId) {
        self.ids.start = next;
    }

    pub(crate) fn finish(&mut self) {
        self.move_to(self.ids.end);
    }

    /// Reads the next batch from `subsets`, which must contain all that the job could take. The cursor stays where it
    /// is, since the batch may have to be redone; call [`Self::move_to`] afterwards.
    pub(crate) fn batch(&self, reader: Reader<'_>, subsets: &[Subset<'_>]) -> Result<Batch> {
        let narrower = [self.filter.subset()];
        let is_narrower =
            subsets == [Subset::All] || matches!(narrower, [Subset::EventId(_) | Subset::Failure(_)]);
        let subsets = if is_narrower { &narrower } else { subsets };
        let ids =
            reader.walk(&self.filter, subsets, self.ids.clone(), Order::OldestFirst)?.take(BATCH_ROWS)?;
        let rows = reader.matching_rows(&self.filter, reader.rows.deliveries(&ids)?)?;
        let mut deliveries = reader.with_forwards(rows)?;
        let left_over = deliveries.split_off(batch_length(&deliveries, BATCH_BYTES));
        let after_all = ids.get(BATCH_ROWS - 1).map_or(self.ids.end, |last| last.next());
        let (next, mut unsearched) = (left_over.first().map_or(after_all, |first| first.row.id), 0);
        if self.filter.reads_content() {
            let found = reader
                .matching_content(&self.filter, deliveries.iter().map(|it| it.row.clone()).collect())?;
            deliveries.retain(|it| found.rows.binary_search_by_key(&it.row.id, |row| row.id).is_ok());
            unsearched = found.unsearched;
        }
        Ok(Batch { deliveries, next, unsearched })
    }
}
