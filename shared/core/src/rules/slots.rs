//! How one forwarder shares its attempts and its memory among destinations, so that those that hang
//! or get huge bodies leave room for the rest.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use crate::model::{DeliveryId, Destination, DestinationId, DestinationUrl, LeaseOutcome};
use crate::outbound::Claim;

/// This limit and the next two apply only when the user has not set a fixed number of slots.
const AUTOMATIC_CAPACITY: usize = 1000;
const MOST_PER_ORIGIN: usize = 9;
/// A destination gets a further slot only while this many are free for each that it holds. The more
/// destinations hang, the fewer each of them gets.
const FREE_PER_HELD: usize = 10;

/// Of a destination's slots beyond [`MOST_PER_ORIGIN`], only this many may be waiting for their script at once. Scripts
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
    /// For destinations whose slots take a run of forwards in the next claim, and not just one.
    run_lengths: HashMap<DestinationId, usize>,
}

#[derive(Clone, Debug)]
struct Attempts {
    capacity: usize,
    limits_origins: bool,
    used: usize,
    by_destination: HashMap<DestinationId, usize>,
    by_origin: HashMap<Arc<str>, usize>,
    awaiting_script: HashMap<DestinationId, usize>,
    /// For each destination that holds a slot, as of its latest claim.
    slot_requests: HashMap<DestinationId, SlotRequest>,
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
        let guaranteed = destination.settings.max_concurrency.unwrap_or(1);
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
        let (used, by_destination, by_origin, awaiting_script, slot_requests) = Default::default();
        let attempts = Attempts {
            capacity,
            limits_origins: false,
            used,
            by_destination,
            by_origin,
            awaiting_script,
            slot_requests,
        };
        Self { attempts, memory: Memory::default(), run_lengths: HashMap::new() }
    }

    /// Many attempts in all, and few for each origin.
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
        let slot_request = SlotRequest::of(claim);
        let awaits_script = self.attempts.take(&slot_request);
        self.attempts.slot_requests.insert(slot_request.destination, slot_request);
        self.take_body(claim);
        awaits_script
    }

    pub fn script_has_run(&mut self, destination: DestinationId) {
        count_down(&mut self.attempts.awaiting_script, &destination);
    }

    /// Counts a claim's body without taking a slot. This and [`Self::release_body`] are for the later claims of a
    /// run, which share the first one's slot.
    pub fn take_body(&mut self, claim: &Claim) {
        self.memory.take(claim.payload, claim.size);
    }

    pub fn release(&mut self, claim: &Claim) {
        let SlotRequest { destination, origin, .. } = SlotRequest::of(claim);
        self.attempts.used -= 1;
        count_down(&mut self.attempts.by_origin, &origin);
        if count_down(&mut self.attempts.by_destination, &destination) {
            self.attempts.slot_requests.remove(&destination);
        }
        self.release_body(claim);
    }

    pub fn release_body(&mut self, claim: &Claim) {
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
        self.run_lengths.get(&destination.id).copied().filter(|_| !is_limited).unwrap_or(1)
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

    pub fn admits(&self, slot_request: &SlotRequest) -> bool {
        self.attempts.admits(slot_request)
    }

    /// The same by the id alone, which spares reading the settings of every destination that hangs.
    /// `None` if they must be read after all, since they have changed.
    pub fn admits_id(&self, destination: DestinationId, revision: i64) -> Option<bool> {
        match self.attempts.slot_requests.get(&destination) {
            None => Some(self.free() > 0),
            Some(known) => (known.revision == revision).then(|| self.admits(known)),
        }
    }

    /// Shares out the free slots. Each request comes with the most slots that it can use. The result has one index
    /// into `slot_requests` for each slot given. A slot goes to the destination that holds fewest, and on a tie to the
    /// one that is first in the list.
    pub fn deal(&self, slot_requests: &[(SlotRequest, usize)]) -> Vec<usize> {
        let mut attempts = Attempts { slot_requests: HashMap::new(), ..self.attempts.clone() };
        let mut line: BinaryHeap<_> = (0..slot_requests.len())
            .map(|index| Reverse((self.held_by(slot_requests[index].0.destination), index)))
            .collect();
        let mut dealt = Vec::new();
        while let Some(Reverse((held, index))) = line.pop() {
            let (slot_request, usable) = &slot_requests[index];
            if held - self.held_by(slot_request.destination) < *usable && attempts.admits(slot_request) {
                attempts.take(slot_request);
                dealt.push(index);
                line.push(Reverse((held + 1, index)));
            }
        }
        dealt
    }
}

impl Attempts {
    fn held_by(&self, destination: DestinationId) -> usize {
        self.by_destination.get(&destination).copied().unwrap_or(0)
    }

    fn admits(&self, slot_request: &SlotRequest) -> bool {
        let (held, free) = (self.held_by(slot_request.destination), self.capacity.saturating_sub(self.used));
        if held == 0 {
            return free > 0;
        }
        if self
            .awaiting_script
            .get(&slot_request.destination)
            .is_some_and(|count| *count >= MOST_AWAITING_SCRIPT)
        {
            return false;
        }
        let at_origin = self.by_origin.get(&slot_request.origin).copied().unwrap_or(0);
        let is_within_share = at_origin < MOST_PER_ORIGIN && held * FREE_PER_HELD < free;
        // The last slot is kept for a destination that has none.
        free > 1 && (!self.limits_origins || held < slot_request.guaranteed || is_within_share)
    }

    /// Gives whether the slot counts as waiting for its script.
    fn take(&mut self, slot_request: &SlotRequest) -> bool {
        let awaits_script =
            slot_request.has_script && self.held_by(slot_request.destination) >= MOST_PER_ORIGIN;
        if awaits_script {
            *self.awaiting_script.entry(slot_request.destination).or_default() += 1;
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
