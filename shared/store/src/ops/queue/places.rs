//! Keeps places in step with their forwards, and each lane's first place free to go.

use hookshelf_base::Time;
use hookshelf_core::model::{DeliveryId, DestinationId};
use hookshelf_core::rules::lines::{self, Place, PlaceState};
use hookshelf_core::rules::rows::ForwardRow;

use crate::Result;
use crate::backend::Rows;
use crate::ops::distinct;

/// A locked destination's places.
#[derive(Clone, Copy)]
pub(crate) struct Line<'a> {
    pub rows: &'a dyn Rows,
    pub destination: DestinationId,
    pub now: Time,
}

/// What one operation has done to a destination's pending forwards.
#[derive(Default)]
pub(crate) struct Moves {
    started: Vec<DeliveryId>,
    /// With when each is due again.
    failed: Vec<(DeliveryId, Time)>,
    left: Vec<DeliveryId>,
}

impl Moves {
    /// `new` is `None` if it was removed.
    pub(crate) fn note(&mut self, old: &ForwardRow, new: Option<&ForwardRow>) {
        let id = old.key.delivery;
        match new.filter(|new| new.is_pending()) {
            Some(new) if new.is_leased == old.is_leased => {}
            Some(new) if new.is_leased => self.started.push(id),
            Some(&ForwardRow { attempts: 1.., next_attempt_at: Some(due_at), .. }) => {
                self.failed.push((id, due_at))
            }
            // One that was given back untried is among the arrivals again, and will get a new place.
            _ => self.left.push(id),
        }
    }
}

impl Line<'_> {
    /// The forwards must have been written.
    pub(crate) fn follow(self, Moves { started, failed, left }: &Moves) -> Result<()> {
        let Self { rows, destination, .. } = self;
        rows.mark_sending(destination, started)?;
        let ids: Vec<DeliveryId> = failed.iter().map(|(id, _)| id).chain(left).copied().collect();
        let places = rows.places(destination, &ids)?;
        let retrying = places.iter().filter_map(|place| {
            let (_, due_at) = failed.iter().find(|(id, _)| *id == place.delivery)?;
            Some(Place { state: PlaceState::Retrying, due_at: *due_at, ..*place })
        });
        rows.write_places(destination, &retrying.collect::<Vec<_>>())?;
        rows.remove_places(destination, left)?;
        self.arrange(places.iter().filter_map(|place| place.lane), Vec::new())
    }

    /// Stores the `new` places, whose forwards are not parked yet, and puts their lanes and these others right.
    pub(crate) fn arrange(self, lanes: impl Iterator<Item = i64>, new: Vec<Place>) -> Result<()> {
        let lanes = distinct(lanes.chain(new.iter().filter_map(|place| place.lane)));
        let stored = self.rows.lane_fronts(self.destination, &lanes)?;
        let mut places = [&stored[..], &new].concat();
        lines::arrange(&mut places, self.now);
        let (mut changed, mut to_park) = (Vec::new(), Vec::new());
        for (index, place) in
            places.into_iter().enumerate().filter(|(index, place)| stored.get(*index) != Some(place))
        {
            let was_queued = stored.get(index).is_none_or(Place::is_queued);
            to_park.extend((was_queued && !place.is_queued()).then_some(place.delivery));
            changed.push(place);
        }
        self.rows.park(self.destination, &to_park)?;
        self.save(changed)
    }

    /// Those that have become ready get their turns.
    pub(crate) fn save(self, mut places: Vec<Place>) -> Result<()> {
        let ready = places.iter().filter(|place| place.state == PlaceState::Ready);
        let accounts = distinct(ready.filter_map(|place| place.account));
        let (front, last_turns) = if accounts.is_empty() {
            Default::default()
        } else {
            self.rows.turns(self.destination, &accounts)?
        };
        lines::give_turns(&mut places, front, last_turns);
        self.rows.write_places(self.destination, &places)
    }
}
