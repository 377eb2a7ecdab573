//! The step before a claim leases anything: it gives new forwards their places, and wakes those whose time has come.

use std::collections::BTreeMap;

use hookshelf_base::{Reason, Time};
use hookshelf_core::model::{DeliveryId, Destination, EndpointSettings, ForwardKey};
use hookshelf_core::rules::lines::{LineRules, Lining, Place, PlaceState};
use hookshelf_core::rules::schedule::{self, QueueDepths};
use hookshelf_core::rules::settle;

use super::places::Line;
use crate::ops::distinct;
use crate::ops::history::attempts::LOST;
use crate::ops::workset::Workset;
use crate::tables::AttemptChange;
use crate::{Reader, Result};

/// Bodies are read under the write lock, so a step is kept short. It must still outrun a batch of arrivals.
const ROWS_AT_ONCE: usize = 500;
const BYTES_AT_ONCE: usize = 4 << 20;

/// The changes to forwards that need their deliveries' locks. A claim takes all its locks in one go, or two claims
/// could wait for each other.
#[derive(Default)]
pub(super) struct LineEdits(Vec<(ForwardKey, Edit)>);

#[derive(Clone, Copy)]
enum Edit {
    Supersede,
    Unpark,
    /// Its lease has run out.
    TakeBack,
}

impl LineEdits {
    pub(super) fn deliveries(&self) -> impl Iterator<Item = DeliveryId> {
        self.0.iter().map(|(key, _)| key.delivery)
    }

    pub(super) fn apply(self, work: &mut Workset<'_>, now: Time) {
        for (key, edit) in self.0 {
            let Some((forward, _)) = work.forward(key) else { continue };
            let before = *forward;
            match edit {
                Edit::Supersede if forward.is_pending() && forward.reason.is_none() => {
                    forward.skip(Reason::Superseded, now)
                }
                Edit::Unpark if forward.is_parked() => forward.next_attempt_at = Some(now),
                Edit::TakeBack => {
                    schedule::lease(forward, now);
                    if forward.is_leased {
                        settle::give_back(forward, now);
                    }
                }
                _ => {}
            }
            if before.is_leased && !forward.is_leased {
                work.attempts.push((before.newest_attempt(), AttemptChange::Lose { error: LOST }));
            }
        }
    }
}

/// One step for one locked destination.
pub(super) struct LineUp<'a> {
    reader: Reader<'a>,
    line: Line<'a>,
    edits: &'a mut LineEdits,
}

impl<'a> LineUp<'a> {
    /// False if there is more to do first, so that nothing may be leased yet. The destination then stays due.
    pub(super) fn step(
        reader: Reader<'a>,
        destination: &mut Destination,
        endpoint: &EndpointSettings,
        edits: &'a mut LineEdits,
        now: Time,
    ) -> Result<bool> {
        let mut step =
            Self { reader, line: Line { rows: reader.rows, destination: destination.id, now }, edits };
        let lining = &mut destination.activity.lining;
        let rules = LineRules::of(endpoint, &destination.settings);
        *lining = match (*lining, &rules) {
            (Lining::Unused, None) => return Ok(true),
            (Lining::Clearing, _) | (_, None) => step.clear()?,
            (Lining::Unused, Some(rules)) => step.adopt(rules, DeliveryId(0))?,
            (Lining::Adopting(after), Some(rules)) => step.adopt(rules, after)?,
            (Lining::InUse, Some(_)) => Lining::InUse,
        };
        match rules {
            Some(rules) if *lining == Lining::InUse => step.keep_up(&rules, destination.settings.fair),
            _ => Ok(false),
        }
    }

    fn edit(&mut self, ids: impl IntoIterator<Item = DeliveryId>, edit: Edit) {
        let destination = self.line.destination;
        self.edits.0.extend(ids.into_iter().map(|delivery| (ForwardKey { delivery, destination }, edit)));
    }

    fn clear(&mut self) -> Result<Lining> {
        let Line { rows, destination, .. } = self.line;
        let ids = rows.placed(destination, ROWS_AT_ONCE)?;
        rows.remove_places(destination, &ids)?;
        self.edit(ids.iter().copied(), Edit::Unpark);
        Ok(if ids.len() < ROWS_AT_ONCE { Lining::Unused } else { Lining::Clearing })
    }

    /// Gives places to the forwards that were tried before there were any. Attempts in flight end first, since two of
    /// them may be of one lane.
    fn adopt(&mut self, rules: &LineRules, after: DeliveryId) -> Result<Lining> {
        let Line { rows, destination, now } = self.line;
        let fronts =
            rows.fronts(&[QueueDepths::leases(destination, ROWS_AT_ONCE)])?.pop().unwrap_or_default();
        if !fronts.leased.is_empty() {
            self.edit(fronts.idle(now).map(|lost| lost.key.delivery), Edit::TakeBack);
            return Ok(Lining::Adopting(after));
        }
        let ids = rows.retries_after(destination, after, ROWS_AT_ONCE)?;
        let (mut places, last) = self.new_places(rules, &ids)?;
        let forwards = rows.forwards(&ids)?.concat().into_iter();
        // A probe is a dead letter, and holds nothing up.
        let retries = forwards.filter(|it| it.key.destination == destination && it.is_pending());
        let due: BTreeMap<DeliveryId, Time> =
            retries.filter_map(|it| Some((it.key.delivery, it.next_attempt_at?))).collect();
        places.retain(|place| due.contains_key(&place.delivery));
        for place in &mut places {
            (place.state, place.due_at) = (PlaceState::Retrying, due[&place.delivery]);
        }
        self.add(rules, places)?;
        Ok(last.map_or(Lining::InUse, Lining::Adopting))
    }

    fn keep_up(&mut self, rules: &LineRules, is_fair: bool) -> Result<bool> {
        let Line { rows, destination, now } = self.line;
        // Retries go before all else, so where accounts take turns they must wait for one too.
        let retries = if is_fair { ROWS_AT_ONCE } else { 0 };
        let depths = QueueDepths { untried: ROWS_AT_ONCE, retries, ..QueueDepths::leases(destination, 0) };
        let fronts = rows.fronts(&[depths])?.pop().unwrap_or_default();
        let (places, last) =
            self.new_places(rules, &Vec::from_iter(fronts.untried.iter().map(|it| it.key.delivery)))?;
        self.add(rules, places)?;

        let due = fronts.retries.iter().filter(|it| it.due_at(now) <= now).map(|it| it.key.delivery);
        let mut woken = rows.places(destination, &due.collect::<Vec<_>>())?;
        woken.retain(|place| place.state == PlaceState::Retrying);
        rows.park(destination, &Vec::from_iter(woken.iter().map(|place| place.delivery)))?;
        woken.extend(rows.due_places(destination, now, ROWS_AT_ONCE)?);
        woken.iter_mut().for_each(|place| place.state = PlaceState::Ready);
        let is_done = last.is_none() && woken.len() < ROWS_AT_ONCE;
        self.line.save(woken).map(|()| is_done)
    }

    /// Places for as many of these as one step takes. If more may be waiting, it also gives the last that it took.
    fn new_places(&self, rules: &LineRules, ids: &[DeliveryId]) -> Result<(Vec<Place>, Option<DeliveryId>)> {
        let mut rows = self.line.rows.deliveries(ids)?;
        let labels = self.reader.first_labels(&rules.selectors, &rows, BYTES_AT_ONCE)?;
        let left_over = rows.split_off(labels.len());
        let last =
            rows.last().map(|row| row.id).filter(|_| ids.len() == ROWS_AT_ONCE || !left_over.is_empty());
        Ok((
            rows.iter().zip(labels).map(|(row, labels)| rules.place(row, &labels, self.line.now)).collect(),
            last,
        ))
    }

    /// Debounces new places, and stores those that remain.
    fn add(&mut self, rules: &LineRules, places: Vec<Place>) -> Result<()> {
        let Line { rows, destination, .. } = self.line;
        let stored =
            rows.burst_places(destination, &distinct(places.iter().filter_map(|place| place.burst)))?;
        let mut bursts: BTreeMap<Option<i64>, Place> =
            stored.iter().map(|place| (place.burst, *place)).collect();
        let mut superseded = Vec::new();
        for &place in places.iter().filter(|place| place.burst.is_some()) {
            let decided = bursts.get(&place.burst).map(|held| rules.debounce(*held, place));
            bursts.insert(place.burst, decided.map_or(place, |(newest, _)| newest));
            superseded.extend(decided.map(|(_, older)| older));
        }
        self.edit(superseded.iter().map(|place| place.delivery), Edit::Supersede);

        // One that is being sent holds its lane until its attempt ends.
        let (sending, ended): (Vec<Place>, Vec<Place>) =
            superseded.into_iter().partition(|it| it.state == PlaceState::Sending);
        rows.write_places(
            destination,
            &Vec::from_iter(sending.into_iter().map(|place| Place { burst: None, ..place })),
        )?;
        rows.remove_places(destination, &Vec::from_iter(ended.iter().map(|place| place.delivery)))?;
        let remaining = places.into_iter().filter_map(|place| match bursts.get(&place.burst) {
            Some(newest) => (newest.delivery == place.delivery).then_some(*newest),
            None => Some(place),
        });
        self.line.arrange(ended.iter().filter_map(|place| place.lane), remaining.collect())
    }
}
