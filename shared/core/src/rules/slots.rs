//! How one forwarder shares its attempts and its memory among destinations, so that those that hang
//! or get huge bodies leave room for the rest.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use super::concurrency::{FIRST_LIMIT, HIGHEST_LIMIT, Limit, Signal};
use crate::model::{
    Concurrency, DeliveryId, Destination, DestinationId, DestinationUrl, ForwarderLimits, LeaseOutcome,
};
use crate::outbound::Claim;

/// This limit, the next one and those of origins apply only when the user has not set a fixed number of slots.
const AUTOMATIC_CAPACITY: usize = 1000;
/// A destination gets a further slot only while this many are free for each of the first few that it holds. The more
/// destinations hang, the fewer each of them gets.
const FREE_PER_HELD: usize = 10;
/// An origin that has had no attempt for this long starts afresh, since its app may have been scaled down.
const LIMIT_KEPT_FOR: Duration = Duration::from_secs(60);
/// The most forwards that wait in runs for their turn. A crash repeats them.
const MOST_LEASED_AHEAD: usize = 1200;
/// Past this many, they are forgotten at the next idle moment, since some will be of deleted destinations.
const MOST_REQUESTS_KNOWN: usize = 20_000;

/// Of a destination's slots beyond [`FIRST_LIMIT`], only this many may be waiting for their script at once. Scripts
/// run a few at a time, and a lease that waits in that line would run out unused.
const MOST_AWAITING_SCRIPT: usize = 8;
/// Past this, only small bodies and each destination's first attempt are claimed.
const USUAL_BYTES: i64 = 64 << 20;
const MOST_BYTES: i64 = 192 << 20;
pub const SMALL_BODY: i64 = 64 << 10;

/// A run is several forwards that are claimed together and sent one after another in one slot. A longer run saves more
/// commits, and a crash repeats more of its forwards.
#[derive(Clone, Copy, Debug)]
pub enum RunSize {
    Short,
    Long,
}

impl RunSize {
    /// As many forwards as the app can accept in the run's time, at the pace of its latest attempt.
    fn length(self, latest_attempt: Duration) -> usize {
        let (time, most) = match self {
            Self::Short => (Duration::from_millis(5), 4),
            Self::Long => (Duration::from_millis(25), 48),
        };
        (time.div_duration_f64(latest_attempt) as usize).clamp(1, most)
    }
}

/// What one forwarder has in flight.
#[derive(Clone, Debug)]
pub struct Slots {
    attempts: Attempts,
    pub memory: Memory,
    /// Forwards in slots, and those that wait behind them in runs.
    leased: usize,
    /// For destinations whose slots take a run of forwards in the next claim, and not just one.
    run_lengths: HashMap<DestinationId, usize>,
    /// What destinations asked for when their settings were last read, which spares reading those of all that must wait.
    known_requests: RefCell<HashMap<DestinationId, SlotRequest>>,
    /// Each with the end of its latest attempt.
    limits: HashMap<Arc<str>, (Limit, Duration)>,
}

#[derive(Clone, Debug, Default)]
struct Attempts {
    capacity: usize,
    limits_origins: bool,
    used: usize,
    by_destination: HashMap<DestinationId, usize>,
    by_origin: HashMap<Arc<str>, usize>,
    /// The origin at which each destination took its first slot, and how many did so at each.
    first_origins: HashMap<DestinationId, Arc<str>>,
    destinations_by_origin: HashMap<Arc<str>, usize>,
    awaiting_script: HashMap<DestinationId, usize>,
}

/// The slots as they would be once some destinations have had one more each.
pub struct Trial<'s> {
    slots: &'s Slots,
    attempts: Attempts,
}

/// The bodies of the attempts in flight. One that goes to several destinations counts once.
#[derive(Clone, Debug, Default)]
pub struct Memory {
    bytes: i64,
    users: HashMap<DeliveryId, usize>,
}

/// A destination that wants slots.
#[derive(Clone, Debug)]
pub struct SlotRequest {
    destination: DestinationId,
    origin: Arc<str>,
    /// How many slots it may have whatever its origin holds.
    guaranteed: usize,
    has_script: bool,
    /// The revision of the destination's endpoint, which shows when these values are out of date.
    revision: i64,
}

impl SlotRequest {
    pub fn new(destination: &Destination, url: &DestinationUrl, revision: i64) -> Self {
        let guaranteed = destination.settings.max_concurrency.unwrap_or(0);
        Self {
            destination: destination.id,
            origin: url.origin(),
            guaranteed,
            has_script: destination.settings.transform.is_some(),
            revision,
        }
    }

    fn of(Claim { recipient, .. }: &Claim) -> Self {
        Self::new(&recipient.destination, &recipient.url, recipient.endpoint.revision)
    }
}

impl Slots {
    /// Up to `capacity` attempts, wherever they go.
    pub fn new(capacity: usize) -> Self {
        let attempts = Attempts { capacity, ..Attempts::default() };
        let (memory, leased, run_lengths, known_requests, limits) = Default::default();
        Self { attempts, memory, leased, run_lengths, known_requests, limits }
    }

    /// Many attempts in all, and for each origin as many as it takes well.
    pub fn automatic() -> Self {
        let mut slots = Self::new(AUTOMATIC_CAPACITY);
        slots.attempts.limits_origins = true;
        slots
    }

    pub fn used(&self) -> usize {
        self.attempts.used
    }

    /// If it gives true, call [`Self::script_has_run`] once the claim's transform is over.
    pub fn take(&mut self, claim: &Claim) -> bool {
        let awaits_script = self.attempts.take(&SlotRequest::of(claim));

        self.take_body(claim);
        awaits_script
    }

    pub fn script_has_run(&mut self, destination: DestinationId) {
        count_down(&mut self.attempts.awaiting_script, &destination);
    }

    /// Counts a claim's body without taking a slot. This and [`Self::release_body`] are for the later claims of a
    /// run, which share the first one's slot.
    pub fn take_body(&mut self, claim: &Claim) {
        self.leased += 1;
        self.memory.take(claim.payload, claim.size);
    }

    pub fn release(&mut self, claim: &Claim) {
        let SlotRequest { destination, origin, .. } = SlotRequest::of(claim);
        self.attempts.used -= 1;
        count_down(&mut self.attempts.by_origin, &origin);
        if count_down(&mut self.attempts.by_destination, &destination)
            && let Some(first_origin) = self.attempts.first_origins.remove(&destination)
        {
            count_down(&mut self.attempts.destinations_by_origin, &first_origin);
        }
        self.release_body(claim);
    }

    /// Lets an attempt's result move its origin's limit. Its slot must not have been released yet. `took` includes its
    /// script, and `latency` does not.
    pub fn observe(
        &mut self,
        claim: &Claim,
        signal: Signal,
        latency: Duration,
        took: Duration,
        now: Duration,
    ) {
        if self.attempts.limits_origins {
            let origin = claim.recipient.url.origin();
            let in_flight = self.attempts.at(&origin);
            let (limit, used_at) = self.limits.entry(origin).or_insert_with(|| (Limit::new(now), now));
            if claim.settings().transform.is_some() && took > latency * 2 {
                limit.note_held_up();
            }
            limit.observe(signal, latency, in_flight, now);
            *used_at = now;
        }
    }

    /// It also forgets those that are idle.
    pub fn report_limits(&mut self, now: Duration) -> ForwarderLimits {
        self.limits
            .retain(|origin, (_, used_at)| now < *used_at + LIMIT_KEPT_FOR || self.attempts.at(origin) > 0);
        if self.used() == 0 && self.known_requests.get_mut().len() > MOST_REQUESTS_KNOWN {
            self.known_requests.take();
        }
        let changed = self.limits.iter().filter(|(_, (limit, _))| limit.present != Concurrency::FIRST);
        ForwarderLimits {
            batch_size: (!self.attempts.limits_origins).then_some(self.attempts.capacity),
            origins: changed.map(|(origin, (limit, _))| (super::short_hash(origin), limit.present)).collect(),
        }
    }

    fn limit_of(&self, origin: &str) -> usize {
        self.limits.get(origin).map_or(FIRST_LIMIT, |(limit, _)| limit.present.limit)
    }

    pub fn release_body(&mut self, claim: &Claim) {
        self.leased -= 1;
        if count_down(&mut self.memory.users, &claim.payload) {
            self.memory.bytes -= claim.size;
        }
    }

    /// Sets the length of each destination's runs for the next claim, from how long its latest attempt took.
    /// A fast app's slots would otherwise be empty most of the time, waiting for a commit. With a fixed number of slots
    /// there are no runs, so that number also bounds the leases.
    pub fn plan_runs<'o>(
        &mut self,
        ended: impl Iterator<Item = (DestinationId, &'o LeaseOutcome, Duration, RunSize)>,
    ) {
        self.run_lengths.clear();
        for (destination, outcome, duration, size) in ended.filter(|_| self.attempts.limits_origins) {
            let length = match outcome {
                LeaseOutcome::Attempted(report) if report.verdict.is_success() => size.length(duration),
                _ => 1,
            };
            self.run_lengths.insert(destination, length);
        }
    }

    /// A destination with limits of its own gets no runs, since those are judged when a forward is claimed.
    pub fn run_length(&self, destination: &Destination) -> usize {
        let is_limited = destination.concurrency().is_some() || destination.settings.max_per_second.is_some();
        self.run_lengths.get(&destination.id).filter(|_| !is_limited).map_or(1, |length| *length)
    }

    /// How many more forwards may wait in runs.
    pub fn room_in_runs(&self) -> usize {
        MOST_LEASED_AHEAD.saturating_sub(self.leased.saturating_sub(self.used()))
    }

    pub fn free(&self) -> usize {
        self.attempts.capacity.saturating_sub(self.attempts.used)
    }

    /// How many destinations hold a slot.
    pub fn destinations(&self) -> usize {
        self.attempts.by_destination.len()
    }

    pub fn held_by(&self, destination: DestinationId) -> usize {
        self.attempts.held_by(destination)
    }

    /// Whether [`Trial::take`] knows what this destination asks for.
    pub fn knows(&self, destination: DestinationId, revision: i64) -> bool {
        self.known_requests.borrow().get(&destination).is_some_and(|known| known.revision == revision)
    }

    /// One without a URL, such as one whose settings cannot be read, stays unknown.
    pub fn remember(&self, destination: &Destination, revision: i64) {
        let mut known = self.known_requests.borrow_mut();
        match &destination.settings.url {
            Some(url) => known.insert(destination.id, SlotRequest::new(destination, url, revision)),
            None => known.remove(&destination.id),
        };
    }

    pub fn trial(&self) -> Trial<'_> {
        Trial { slots: self, attempts: self.attempts.clone() }
    }

    /// Shares out the free slots. Each request comes with the most slots that it can use. The result has one index
    /// into `slot_requests` for each slot given. A slot goes to the destination that holds fewest, and on a tie to the
    /// one that is first in the list.
    pub fn deal(&self, slot_requests: &[(SlotRequest, usize)]) -> Vec<usize> {
        let mut attempts = self.attempts.clone();
        let mut line: BinaryHeap<_> = (0..slot_requests.len())
            .map(|index| Reverse((self.held_by(slot_requests[index].0.destination), index)))
            .collect();
        let mut dealt = Vec::new();
        while let Some(Reverse((held, index))) = line.pop() {
            let (slot_request, usable) = &slot_requests[index];
            if held - self.held_by(slot_request.destination) < *usable
                && attempts.admits(slot_request, self.limit_of(&slot_request.origin))
            {
                attempts.take(slot_request);
                dealt.push(index);
                line.push(Reverse((held + 1, index)));
            }
        }
        dealt
    }
}

impl Trial<'_> {
    /// Gives the destination one slot, if it may have one. One that is not known is taken to be the first at its origin.
    pub fn take(&mut self, destination: DestinationId) -> bool {
        let known = self.slots.known_requests.borrow();
        let Some(request) = known.get(&destination) else { return true };
        let is_admitted = self.attempts.admits(request, self.slots.limit_of(&request.origin));
        if is_admitted {
            self.attempts.take(request);
        }
        is_admitted
    }
}

impl Attempts {
    fn at(&self, origin: &str) -> usize {
        self.by_origin.get(origin).copied().unwrap_or(0)
    }
    fn held_by(&self, destination: DestinationId) -> usize {
        self.by_destination.get(&destination).copied().unwrap_or(0)
    }

    fn admits(&self, slot_request: &SlotRequest, origins_limit: usize) -> bool {
        let (held, free) = (self.held_by(slot_request.destination), self.capacity.saturating_sub(self.used));
        let at_origin = self.at(&slot_request.origin);
        // One path that hangs must not stop the others at its origin, nor thousands of them every other origin.
        if held == 0 {
            let siblings = self.destinations_by_origin.get(&slot_request.origin).copied().unwrap_or(0);
            return free > 0
                && (!self.limits_origins
                    || slot_request.guaranteed > 0
                    || siblings < HIGHEST_LIMIT.min(free));
        }
        if self
            .awaiting_script
            .get(&slot_request.destination)
            .is_some_and(|count| *count >= MOST_AWAITING_SCRIPT)
        {
            return false;
        }
        let is_within_share =
            at_origin < origins_limit.min(free) && held.min(FIRST_LIMIT) * FREE_PER_HELD < free;
        // The last slot is kept for a destination that has none.
        free > 1 && (!self.limits_origins || held < slot_request.guaranteed || is_within_share)
    }

    /// Gives whether the slot counts as waiting for its script.
    fn take(&mut self, slot_request: &SlotRequest) -> bool {
        let awaits_script = slot_request.has_script && self.held_by(slot_request.destination) >= FIRST_LIMIT;
        if awaits_script {
            *self.awaiting_script.entry(slot_request.destination).or_default() += 1;
        }
        if self.held_by(slot_request.destination) == 0 {
            self.first_origins.insert(slot_request.destination, slot_request.origin.clone());
            *self.destinations_by_origin.entry(slot_request.origin.clone()).or_default() += 1;
        }
        self.used += 1;
        *self.by_destination.entry(slot_request.destination).or_default() += 1;
        *self.by_origin.entry(slot_request.origin.clone()).or_default() += 1;
        awaits_script
    }
}

impl Memory {
    /// While it is not, [`Self::has_room`] holds for every body.
    pub fn is_tight(&self) -> bool {
        self.bytes >= USUAL_BYTES
    }

    /// Whether a destination that holds `held` slots may send this body too. A body must leave as
    /// much room as it takes, so smaller ones always get through.
    pub fn has_room(&self, payload: DeliveryId, size: i64, held: usize) -> bool {
        let has_priority = held == 0 || size <= SMALL_BODY;
        !self.is_tight()
            || self.users.contains_key(&payload)
            || (has_priority && self.bytes + 2 * size <= MOST_BYTES)
    }

    pub fn take(&mut self, payload: DeliveryId, size: i64) {
        let users = self.users.entry(payload).or_default();
        *users += 1;
        if *users == 1 {
            self.bytes += size;
        }
    }
}

/// Takes one off a count, and says whether that was the last.
fn count_down<K: Eq + Hash>(counts: &mut HashMap<K, usize>, key: &K) -> bool {
    let Some(count) = counts.get_mut(key) else { return false };
    *count -= 1;
    *count == 0 && counts.remove(key).is_some()
}
