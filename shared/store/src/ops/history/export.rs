//! Reads all of an endpoint's matching deliveries, whole and oldest first.

use hookshelf_core::api::Matched;
use hookshelf_core::model::EndpointKey;
use hookshelf_core::rules::select::{Filter, Subset};

use super::sweep::{Batch, Sweep};
use crate::{Reader, Result, StoredDelivery};

/// One export's progress. Deliveries that arrive after it has started are left out.
pub struct Export {
    sweep: Sweep,
}

impl Export {
    pub fn start(reader: Reader<'_>, endpoint: EndpointKey, filter: Filter) -> Result<Self> {
        Ok(Self { sweep: Sweep::start(reader, endpoint, filter)? })
    }

    pub fn is_done(&self) -> bool {
        self.sweep.is_done()
    }

    /// Passes over a batch, for a dry run.
    pub fn count_batch(&mut self, reader: Reader<'_>, counts: &mut Matched) -> Result<()> {
        let Batch { deliveries, next, unsearched } = self.sweep.batch(reader, &[Subset::All])?;
        counts.matched += deliveries.len() as u64;
        counts.unsearched += unsearched;
        self.sweep.move_to(next);
        Ok(())
    }

    /// Reads the next batch. An empty batch does not mean the end; check [`Self::is_done`].
    pub fn next_batch(&mut self, reader: Reader<'_>) -> Result<Vec<StoredDelivery>> {
        let Batch { mut deliveries, next, .. } = self.sweep.batch(reader, &[Subset::All])?;
        let live = reader.live_endpoints(deliveries.iter().map(|delivery| &delivery.row))?;
        deliveries.retain(|delivery| live.contains_key(&delivery.row.endpoint));
        let stored = reader.stored_deliveries(deliveries)?;
        self.sweep.move_to(next);
        Ok(stored)
    }
}
