//! Reads all of an endpoint's matching deliveries, whole and oldest first.

use super::sweep::{Batch, Sweep};
use crate::model::EndpointKey;
use crate::rules::rows::DeliveryRow;
use crate::store::{Filter, Reader, Result, StoredDelivery};

/// It leaves out what arrives after its start.
pub struct Export {
    filter: Filter,
    sweep: Sweep,
}

impl Export {
    pub fn start(reader: Reader<'_>, endpoint: EndpointKey, filter: Filter) -> Result<Self> {
        Ok(Self { sweep: Sweep::start(reader, endpoint, filter.since, filter.until)?, filter })
    }

    pub fn is_done(&self) -> bool {
        self.sweep.is_done()
    }

    /// It may be empty before the end.
    pub fn next_batch(&mut self, reader: Reader<'_>) -> Result<Vec<StoredDelivery>> {
        let Batch { mut deliveries, next } = self.sweep.batch(reader, &[self.filter.subset()])?;
        let rows: Vec<DeliveryRow> =
            deliveries.iter().map(|it| &it.row).filter(|row| self.filter.matches(row)).cloned().collect();
        let found = reader.containing_text(&self.filter, reader.live(rows)?)?;
        deliveries.retain(|it| found.binary_search_by_key(&it.row.id, |row| row.id).is_ok());
        let stored = reader.stored_deliveries(deliveries)?;
        self.sweep.move_to(next);
        Ok(stored)
    }
}
