//! `autoReplay`: when a failure group is probed, and when it is replayed.
//!
//! A probe is one more attempt of a dead letter, which stays a dead letter unless the app accepts it. A group has one
//! probe at a time, and its members take turns, so that one which can never pass does not hold up the rest. Each step
//! is taken under the destination's lock and stored with the group, so it holds across hosts and crashes.

use std::time::Duration;

use hookshelf_base::{Status, Time};

use super::rows::{DeliveryRow, ForwardRow};
use crate::model::DeliveryId;

const FIRST_WAIT: Duration = Duration::from_secs(60);
const LONGEST_WAIT: Duration = Duration::from_secs(15 * 60);
/// A dead letter is left alone once it has been one for this long.
pub const PROBED_FOR: Duration = Duration::from_secs(3 * 24 * 60 * 60);
/// A route that is missing during a deployment, or a proxy that gave up. Any other 4xx is the app's own verdict.
const PASSING_STATUSES: [u16; 2] = [404, 408];

/// How far a group has come. Zero stands for none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Probing {
    pub next_at: Time,
    pub probes: u32,
    /// The delivery of the latest probe.
    pub probed: DeliveryId,
    /// Set once a probe is accepted. The copies that fail again have later ids, so none is replayed twice.
    pub replay_until: DeliveryId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Set the time of the first probe.
    Start,
    Probe,
    Replay,
}

/// `status_code` is that of the forward's last attempt.
pub fn is_replayable(delivery: &DeliveryRow, forward: &ForwardRow, status_code: Option<u16>) -> bool {
    delivery.is_event()
        && (forward.status == Status::Dead
            || status_code.is_some_and(|code| PASSING_STATUSES.contains(&code)))
}

impl Probing {
    pub fn after_miss(missed_at: Time) -> Self {
        Self { next_at: missed_at + FIRST_WAIT, ..Self::default() }
    }

    pub fn after_probe(self, probed: DeliveryId, now: Time) -> Self {
        let probes = self.probes.saturating_add(1);
        Self { next_at: now + LONGEST_WAIT.min(FIRST_WAIT * (1 << probes.min(8))), probes, probed, ..self }
    }

    /// When the next probe is due. `missed_at` is the time of the group's newest miss.
    pub fn due_at(self, missed_at: Time) -> Time {
        if self.is_new_incident(missed_at) { missed_at + FIRST_WAIT } else { self.next_at }
    }

    /// Whether the group is new, or its probes had ended before this miss.
    fn is_new_incident(self, missed_at: Time) -> bool {
        self.next_at + LONGEST_WAIT < missed_at
    }

    /// `probe` is the forward of [`Self::probed`], if that is still stored. `None` if there is nothing to do yet.
    pub fn next_step(self, probe: Option<&ForwardRow>, missed_at: Time, now: Time) -> Option<Step> {
        // The clock may have gone back since the miss.
        let missed_at = missed_at.min(now);
        match probe {
            _ if self.replay_until != DeliveryId::default() => Some(Step::Replay),
            Some(probe) if probe.is_queued() => None,
            Some(probe) if !probe.status.is_missed() => Some(Step::Replay),
            _ if self.is_new_incident(missed_at) => Some(Step::Start),
            // A wait beyond the longest was set before the clock went back.
            _ => (self.next_at <= now || self.next_at.since(now) > LONGEST_WAIT).then_some(Step::Probe),
        }
    }
}
