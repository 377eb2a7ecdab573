//! Order for each subject, fair turns, delays and debouncing.
//!
//! An arrival knows nothing of these: it joins its destination's queue of untried forwards as ever. Before a claim
//! leases anything, it gives each of those a *place* and parks it, which takes it out of the queues. So ingest pays
//! nothing, and a change of settings governs a backlog by clearing the places and making them anew.
//!
//! A *lane* is the places that must go one at a time. All but one of them are blocked. A *burst* is the deliveries that
//! debouncing treats as one, of which only the newest has a place.

use std::collections::HashMap;
use std::time::Duration;

use hookshelf_base::Time;

use super::rows::DeliveryRow;
use crate::model::{
    Debounce, DeliveryId, DestinationSettings, EndpointSettings, Labels, Ordered, OrderedBy, Selectors,
};

/// How far a destination's places agree with its settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lining {
    /// It has no places.
    Unused,
    /// Its retries are getting places, and those up to this delivery have theirs.
    Adopting(DeliveryId),
    /// Each pending forward has a place, except the untried ones that no claim has seen.
    InUse,
    /// Its places were made under other settings, and are being removed.
    Clearing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::FromRepr)]
pub enum PlaceState {
    /// Its forward is leased.
    Sending = 0,
    /// Its forward is in the queue of retries. In the other states below, the forward is parked.
    Retrying = 1,
    Ready = 2,
    /// It will be ready at `due_at`.
    Timed = 3,
    /// Another of its lane goes first.
    Blocked = 4,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    pub delivery: DeliveryId,
    pub state: PlaceState,
    pub due_at: Time,
    /// This, `burst` and `account` are hashes.
    pub lane: Option<i64>,
    /// When its event happened, or else arrived, in microseconds.
    pub position: i64,
    pub burst: Option<i64>,
    pub burst_began_at: Time,
    /// Set if accounts take turns.
    pub account: Option<i64>,
    /// Of those that are ready, the least goes first.
    pub turn: Option<i64>,
}

/// All that a destination's places depend on.
#[derive(Debug, PartialEq, Eq)]
pub struct LineRules {
    pub selectors: Selectors,
    ordered: Ordered,
    is_fair: bool,
    delay: Duration,
    debounce: Option<Debounce>,
}

fn hash(parts: &[&Option<String>]) -> i64 {
    super::short_hash(&format!("{parts:?}"))
}

impl Lining {
    pub fn is_changing(self) -> bool {
        matches!(self, Self::Adopting(_) | Self::Clearing)
    }

    /// For when the places that there are can no longer be trusted.
    pub fn start_over(&mut self) {
        if *self != Self::Unused {
            *self = Self::Clearing;
        }
    }
}

impl LineRules {
    /// `None` if the destination needs no places.
    pub fn of(endpoint: &EndpointSettings, destination: &DestinationSettings) -> Option<Self> {
        destination.lines_up().then(|| Self {
            selectors: endpoint.selectors(),
            ordered: destination.ordered,
            is_fair: destination.fair,
            delay: Duration::from_millis(destination.delay_ms.unwrap_or(0).into()),
            debounce: destination.debounce,
        })
    }

    /// A new place, which is blocked until [`arrange`] has seen it.
    pub fn place(&self, row: &DeliveryRow, labels: &Labels, now: Time) -> Place {
        let Labels { account, subject, object, event_time, batch_arrival } = labels;
        let lane = match self.ordered {
            Ordered::All(is_ordered) => is_ordered.then_some(0),
            Ordered::By(OrderedBy::Subject) => subject.is_some().then(|| hash(&[account, subject])),
            Ordered::By(OrderedBy::Account) => account.is_some().then(|| hash(&[account])),
        };
        // What is replayed or recovered may be old, however late it comes.
        let is_copy = row.replay_of.is_some() || batch_arrival.is_some_and(|at| at != row.received_at);
        let debounce = self.debounce.filter(|_| subject.is_some() && !is_copy);
        // The clock may have gone back since.
        let arrived_at = row.received_at.min(now);
        let event_time = event_time.filter(|_| !self.ordered.is_one_at_a_time() || self.debounce.is_some());
        Place {
            delivery: row.id,
            state: PlaceState::Blocked,
            due_at: arrived_at + self.delay.max(debounce.map(Debounce::wait).unwrap_or_default()),
            lane,
            position: event_time.unwrap_or(row.id.time().0 * 1000),
            // One customer's two invoices are two things, and neither makes the other needless.
            burst: debounce.map(|_| hash(&[account, subject, object, &row.event.kind])),
            burst_began_at: arrived_at,
            account: self.is_fair.then(|| hash(&[account])),
            turn: None,
        }
    }

    /// Decides between the place that stands for a burst and a `new` one of it. Gives the one that stands for it from
    /// now on, and the one that is superseded.
    pub fn debounce(&self, held: Place, mut new: Place) -> (Place, Place) {
        if new.rank() < held.rank() {
            return (held, new);
        }
        // An attempt ends a burst. Until then the newest takes over the wait and the turn of the first, or a subject
        // that never rests would never be sent.
        if let (Some(debounce), false) = (self.debounce, held.is_queued() || new.is_queued()) {
            let latest = (held.burst_began_at + debounce.longest_wait()).max(new.burst_began_at + self.delay);
            (new.due_at, new.burst_began_at, new.turn) =
                (new.due_at.min(latest), held.burst_began_at, held.turn);
        }
        (new, held)
    }
}

impl Place {
    fn rank(&self) -> (i64, DeliveryId) {
        (self.position, self.delivery)
    }

    /// Whether its forward is in one of the destination's queues, and not parked.
    pub fn is_queued(&self) -> bool {
        matches!(self.state, PlaceState::Sending | PlaceState::Retrying)
    }

    pub fn release(&mut self, now: Time) {
        self.state = if self.due_at > now { PlaceState::Timed } else { PlaceState::Ready };
    }
}

/// Lets the first of each lane go on, and blocks the rest. For each lane that is among `places`, they must include its
/// place that is not blocked and its first that is.
///
/// A retry gives way to an earlier event, which is often just what the app was missing.
pub fn arrange(places: &mut [Place], now: Time) {
    let mut heads: HashMap<i64, Place> = HashMap::new();
    let precedence = |place: &Place| (place.state != PlaceState::Sending, place.rank());
    for place in places.iter() {
        let Some(lane) = place.lane else { continue };
        let head = heads.entry(lane).or_insert(*place);
        *head = std::cmp::min_by_key(*head, *place, precedence);
    }
    for place in places {
        if place.lane.is_some_and(|lane| heads[&lane].delivery != place.delivery) {
            (place.state, place.turn) = (PlaceState::Blocked, None);
        } else if place.state == PlaceState::Blocked {
            place.release(now);
        }
    }
}

/// Gives a turn to each ready place that has none. Without accounts, the oldest goes first. With them, an account's
/// next turn follows its last, and one that has none waiting joins just behind the `front`.
pub fn give_turns(places: &mut [Place], front: Option<i64>, mut last_turns: HashMap<i64, i64>) {
    for place in places.iter_mut().filter(|place| place.state == PlaceState::Ready && place.turn.is_none()) {
        place.turn = Some(place.account.map_or(place.delivery.0, |account| {
            let last = last_turns.entry(account).or_insert(front.unwrap_or(0));
            *last += 1;
            *last
        }));
    }
}
