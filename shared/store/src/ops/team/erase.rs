//! Erases deliveries along with all that was made from them.

use std::collections::HashSet;

use hookshelf_base::Reason;
use hookshelf_core::api::Erased;
use hookshelf_core::model::DeliveryId;
use hookshelf_core::rules::select::{Filter, Subset};

use crate::ops::distinct;
use crate::ops::history::sweep::{BATCH_ROWS, Batch, Sweep};
use crate::ops::upkeep::remove::Removal;
use crate::ops::workset::Workset;
use crate::tables::{Note, Relation};
use crate::{Reader, Result, Txn};

/// One erasure's progress. It finds all its matches before it removes any, so that it counts the same as a dry run.
#[derive(Debug)]
pub struct Erasure {
    /// One for each endpoint that is still to be searched.
    sweeps: Vec<Sweep>,
    /// Those that are still to be erased.
    matches: Vec<DeliveryId>,
    pub counts: Erased,
}

impl Erasure {
    pub fn start(reader: Reader<'_>, filter: &Filter) -> Result<Self> {
        let endpoints = match filter.endpoint {
            Some(only) => vec![only],
            None => reader.endpoints()?.iter().map(|endpoint| endpoint.key).collect(),
        };
        let filter = Filter { looks_everywhere: true, ..filter.clone() };
        let sweeps = endpoints.into_iter().map(|endpoint| Sweep::start(reader, endpoint, filter.clone()));
        Ok(Self { sweeps: sweeps.collect::<Result<_>>()?, matches: Vec::new(), counts: Erased::default() })
    }

    pub fn is_searching(&self) -> bool {
        !self.sweeps.is_empty()
    }

    /// Searches one batch.
    pub fn search(&mut self, reader: Reader<'_>) -> Result<()> {
        let Some(sweep) = self.sweeps.last_mut() else { return Ok(()) };
        let Batch { deliveries, next, unsearched } = sweep.batch(reader, &[Subset::All])?;
        self.matches.extend(deliveries.iter().map(|delivery| delivery.row.id));
        self.counts.matched += deliveries.len() as u64;
        self.counts.unsearched += unsearched;
        sweep.move_to(next);
        self.sweeps.pop_if(|sweep| sweep.is_done());
        Ok(())
    }

    /// The next matches to give to [`Txn::erase`]; empty at the end.
    pub fn take_matches(&mut self) -> Vec<DeliveryId> {
        self.matches.split_off(self.matches.len().saturating_sub(BATCH_ROWS))
    }
}

impl Reader<'_> {
    /// Orders the matches and their replays, duplicates and originals for removal: the most distant relatives first,
    /// and the matches last. If the erasure is interrupted, the same search therefore still leads to all that is
    /// left. With many relatives, it returns only the ones to remove first.
    fn order_of_erasure(&self, matches: &[DeliveryId]) -> Result<Vec<DeliveryId>> {
        let rows = self.rows.deliveries(matches)?;
        // A replay shares its bytes with the delivery that brought them.
        let originals = distinct(rows.iter().map(|row| row.payload).filter(|id| !matches.contains(id)));
        let mut generation: Vec<DeliveryId> =
            originals.into_iter().chain(rows.iter().map(|row| row.id)).collect();
        let (mut known, mut order) = (generation.iter().copied().collect::<HashSet<_>>(), generation.clone());
        while !generation.is_empty() {
            // A batch holds the text of each of its items. Its other items are other people's, and stay.
            let rows = self.rows.deliveries(&generation)?;
            let sources = rows.iter().flat_map(|row| {
                row.split_of.into_iter().chain((row.reason == Some(Reason::Split)).then_some(row.payload))
            });
            let sources = self.rows.deliveries(&distinct(sources))?.into_iter().map(|row| row.id);
            let (mut next, mut is_cut_short) =
                (Vec::from_iter(sources.filter(|id| known.insert(*id))), false);
            for relation in [Relation::Replays, Relation::Duplicates, Relation::Copies] {
                // With this limit, a list that is cut short still holds more than a batch of ids that
                // are not yet known.
                let limit = known.len() + BATCH_ROWS + 1;
                let related = self.rows.related(&generation, relation, limit)?;
                next.extend(related.into_iter().flatten().filter(|id| known.insert(*id)));
                is_cut_short |= next.len() > BATCH_ROWS;
            }
            if is_cut_short {
                // The earlier generations lead to what is left out, so they stay for now.
                order.clear();
                for left_out in next.drain(BATCH_ROWS..) {
                    known.remove(&left_out);
                }
            }
            order.splice(..0, next.iter().copied());
            generation = next;
        }
        Ok(order)
    }

    /// What to give to [`Txn::finish_wipe`] after a wipe, if one is owed.
    pub(crate) fn pending_wipe(&self) -> Result<Option<String>> {
        Ok(self.rows.note(Note::Wipe)?.filter(|text| !text.is_empty()))
    }
}

impl Txn<'_> {
    /// Removes a batch of these deliveries and their relatives, pending or not, and gives how many. Repeat it until
    /// that is 0, and then call [`Database::wipe_free_space`](crate::Database::wipe_free_space).
    pub fn erase(&mut self, matches: &[DeliveryId]) -> Result<u64> {
        let work = Workset::with_arrival_lock(self)?;
        self.rows.overwrite_what_is_removed()?;
        self.ask_for_wipe()?;
        let deliveries = self.states(&self.order_of_erasure(matches)?)?;
        Ok(self.remove(work, &deliveries, Removal::Erasure)? as u64)
    }

    pub(crate) fn ask_for_wipe(&self) -> Result<()> {
        self.set_note(Note::Wipe, &rand::random::<u64>().to_string())
    }

    /// If another wipe was asked for meanwhile, that one stays owed.
    pub(crate) fn finish_wipe(&mut self, owed: &str) -> Result<()> {
        self.rows.replace_note(Note::Wipe, owed, "").map(drop)
    }
}
