//! Which of a destination's forwards may go, and when: pause, order, concurrency, rate and the down
//! state. They are judged while the destination is locked, so they hold across forwarders and crashes.
//!
//! A pending forward is in one of three queues: never tried, in an attempt, or waiting for a retry.
//! Or it is parked at its [place in line](super::lines). Only the fronts are ever read, so a backlog adds nothing to
//! the cost of a claim.

use std::time::Duration;

use hookshelf_base::{Status, Time};

use super::lines::Lining;
use super::rows::ForwardRow;
use crate::model::{Activity, Destination, DestinationId, ForwardKey, Lease};

/// After this many lost attempts in a row a forward is dead, so that a delivery which crashes the
/// forwarder cannot do so for ever.
const MOST_LOST_IN_A_ROW: u32 = 3;
/// A clock that goes back by less than this is simply waited for.
pub const SMALLEST_CLOCK_STEP: Duration = Duration::from_secs(1);

/// How many forwards to read from the front of each of a destination's queues.
#[derive(Clone, Copy, Debug)]
pub struct QueueDepths {
    pub destination: DestinationId,
    pub untried: usize,
    pub leased: usize,
    pub retries: usize,
    /// Read the retries in order of arrival, not by when they are due.
    pub retries_by_arrival: bool,
    /// Places that are ready, in turn.
    pub ready: usize,
    /// Parked forwards, in order of arrival.
    pub parked: usize,
}

/// What a queue's index holds of a pending forward. The fields are those of its [`ForwardRow`].
#[derive(Clone, Copy, Debug)]
pub struct QueuedForward {
    pub key: ForwardKey,
    pub next_attempt_at: Time,
    pub is_leased: bool,
    pub attempts: u32,
}

#[derive(Clone, Debug, Default)]
pub struct QueueFronts {
    /// In order of arrival.
    pub untried: Vec<QueuedForward>,
    /// The lease that ends soonest comes first.
    pub leased: Vec<QueuedForward>,
    pub retries: Vec<QueuedForward>,
    /// Those that were asked for as `ready` or as `parked`. They count as due, and their attempts are not known.
    pub parked: Vec<QueuedForward>,
    /// When the next timed place is ready. It is read along with `ready`.
    pub next_timed_at: Option<Time>,
}

/// What the store keeps on a destination, so that a claim finds work without reading any queue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Schedule {
    /// When one of its forwards can next be claimed.
    pub due_at: Option<Time>,
    /// The earliest time at which a newly arrived forward could be claimed, given the destination's limits. An
    /// arrival uses it to set `due_at` without reading the queues or the settings. `None` means that forwarders must
    /// not claim from the destination, for example because it is paused.
    pub open_at: Option<Time>,
}

impl QueueDepths {
    /// What [`schedule`] needs, and what [`due_forwards`] needs to find up to `count`.
    pub fn to_start(destination: &Destination, count: usize) -> Self {
        let count = count.min(destination.concurrency().unwrap_or(count));
        let leased = if destination.concurrency().is_some() { usize::MAX } else { count };
        let retries_by_arrival = goes_by_arrival(destination);
        let ready = if destination.activity.lining == Lining::InUse { count } else { 0 };
        Self {
            untried: count,
            retries: count,
            retries_by_arrival,
            ready,
            ..Self::leases(destination.id, leased)
        }
    }

    pub fn leases(destination: DestinationId, count: usize) -> Self {
        Self {
            destination,
            untried: 0,
            leased: count,
            retries: 0,
            retries_by_arrival: false,
            ready: 0,
            parked: 0,
        }
    }

    /// The oldest forwards of each queue, for [`QueueFronts::idle`].
    pub fn oldest(destination: DestinationId, count: usize) -> Self {
        Self {
            untried: count,
            retries: count,
            retries_by_arrival: true,
            parked: count,
            ..Self::leases(destination, count)
        }
    }
}

impl QueueFronts {
    pub fn all(&self) -> impl Iterator<Item = QueuedForward> {
        self.leased.iter().chain(&self.untried).chain(&self.parked).chain(&self.retries).copied()
    }

    /// Those that are next in line: for an ordered destination, only the one that arrived first.
    fn next_in_line(&self, destination: &Destination) -> Vec<QueuedForward> {
        if goes_by_arrival(destination) {
            Vec::from_iter(self.all().min_by_key(|forward| forward.key.delivery))
        } else {
            self.all().collect()
        }
    }

    /// Those that no forwarder is working on.
    pub fn idle(&self, now: Time) -> impl Iterator<Item = QueuedForward> {
        self.all().filter(move |forward| !forward.is_leased || forward.due_at(now) <= now)
    }
}

impl QueuedForward {
    pub fn newest_attempt(&self) -> Lease {
        Lease { delivery: self.key.delivery, destination: self.key.destination, attempt: self.attempts }
    }

    /// An untried forward is always due, even if the clock has gone back since it arrived.
    pub fn due_at(&self, now: Time) -> Time {
        if self.attempts == 0 { self.next_attempt_at.min(now) } else { self.next_attempt_at }
    }
}

/// Whether the queues alone keep its order. With places, they do.
fn goes_by_arrival(destination: &Destination) -> bool {
    destination.settings.ordered.is_one_at_a_time() && destination.activity.lining == Lining::Unused
}

fn is_stopped(destination: &Destination) -> bool {
    destination.deleted || destination.settings.paused
}

pub fn schedule(destination: &Destination, fronts: &QueueFronts, now: Time) -> Schedule {
    if is_stopped(destination) {
        return Schedule::default();
    }
    let Destination { settings, activity, .. } = destination;
    if activity.lining.is_changing() {
        // Attempts in flight must end before the retries can get their places.
        let lease_ends = fronts.leased.first().filter(|_| activity.lining != Lining::Clearing);
        let due_at = Some(lease_ends.map_or(now, |forward| forward.next_attempt_at));
        return Schedule { due_at, open_at: due_at };
    }
    let probe_at = activity.is_down().then_some(activity.next_probe_at);
    let room_at = destination
        .concurrency()
        .and_then(|most| Some(fronts.leased.get(fronts.leased.len().checked_sub(most)?)?.next_attempt_at));
    let rate_at = settings.max_per_second.map(|rate| activity.next_start(rate));
    let limits_end = probe_at.max(room_at).max(rate_at).unwrap_or_default();
    let soonest = fronts.next_in_line(destination).iter().map(|forward| forward.due_at(now)).min();
    let due_at = soonest.map(|soonest| probe_at.unwrap_or(soonest).max(limits_end));
    let due_at = due_at.into_iter().chain(fronts.next_timed_at.map(|at| at.max(limits_end))).min();
    Schedule { due_at, open_at: Some(due_at.filter(|_| goes_by_arrival(destination)).unwrap_or(limits_end)) }
}

/// Up to `count` forwards that may start now, in order, as far as anything but the rate goes.
pub fn due_forwards(
    destination: &Destination,
    fronts: &QueueFronts,
    count: usize,
    now: Time,
) -> Vec<QueuedForward> {
    let is_down = destination.activity.is_down();
    if is_stopped(destination) || (is_down && destination.activity.next_probe_at > now) {
        return Vec::new();
    }
    let running = fronts.leased.iter().filter(|forward| forward.due_at(now) > now).count();
    let room = destination.concurrency().map_or(count, |most| count.min(most.saturating_sub(running)));
    let mut due = fronts.next_in_line(destination);
    if destination.activity.lining != Lining::Unused {
        // These have no place yet.
        due.retain(|forward| fronts.untried.iter().all(|untried| untried.key != forward.key));
    }
    // While the destination is down, any forward that is not in an attempt can serve as the probe, even before its
    // retry is due. Untried ones go first, so that one delivery which always fails cannot keep the destination down.
    due.retain(|forward| forward.due_at(now) <= now || (is_down && !forward.is_leased));
    if !is_down {
        due.sort_by_key(|forward| (!forward.is_leased, forward.due_at(now)));
    }
    due.truncate(room);
    due
}

/// Records a claim on the destination, which moves it to the back of the line. Returns false if its
/// rate limit allows no start now.
pub fn take_turn(destination: &mut Destination, now: Time) -> bool {
    destination.activity.last_claim_at = now;
    destination.settings.max_per_second.is_none_or(|rate| destination.activity.take_start(rate, now))
}

/// Leases a due forward for its next attempt, or ends it if it was cancelled or too many in a row were lost.
pub fn lease(forward: &mut ForwardRow, until: Time) {
    forward.lost_in_a_row += u32::from(forward.is_leased);
    if forward.is_probe() && forward.is_leased {
        // It may be what crashed the forwarder, and its group has other probes coming.
        return forward.finish(forward.status);
    }
    if forward.is_in_last_attempt() {
        return forward.finish(Status::Skipped);
    }
    if forward.is_pending() && forward.lost_in_a_row >= MOST_LOST_IN_A_ROW {
        return forward.finish(Status::Dead);
    }
    (forward.is_leased, forward.next_attempt_at) = (true, Some(until));
    forward.attempts += 1;
}

/// How far the clock has gone back since the destination's times were written, if it has.
pub fn clock_step(activity: &Activity, now: Time) -> Option<Duration> {
    Some(activity.scheduled_at.since(now)).filter(|step| *step >= SMALLEST_CLOCK_STEP)
}

/// Moves a destination's times back with the clock, so that no wait is longer than it was meant to be.
pub fn follow_clock(activity: &mut Activity, step: Duration) {
    activity.next_probe_at = activity.next_probe_at - step;
    activity.last_claim_at = activity.last_claim_at - step;
    activity.scheduled_at = activity.scheduled_at - step;
    activity.lining.start_over();
    activity.last_start =
        activity.last_start.saturating_sub(i64::try_from(step.as_micros()).unwrap_or(i64::MAX));
}
