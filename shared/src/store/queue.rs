//! Which of a destination's forwards may go, and when. Pause, order, concurrency, rate and the down
//! state are all judged here and in the claim, under the write lock,
//! so they hold across forwarders and crashes.
//!
//! A pending forward is in one of three queues, each with an index, and only their fronts are read:
//! never tried, in an attempt, or waiting for a retry.

use super::{Reader, Result};
use crate::model::{DeliveryId, Destination, DestinationId, Time};

/// A pending forward.
#[derive(Clone, Copy)]
pub(super) struct Queued {
    pub delivery: DeliveryId,
    pub next_attempt_at: Time,
    pub attempts: u32,
    /// Counts its present lease, which is lost if the forward is claimed again.
    pub lost_in_a_row: u32,
    pub is_leased: bool,
}

macro_rules! queue {
    ($index:literal, $rest:literal) => {
        concat!(
            "SELECT delivery_id, next_attempt_at, attempts, lost_in_a_row + leased, leased FROM forward INDEXED BY ",
            $index,
            " WHERE destination_id = ? AND next_attempt_at IS NOT NULL AND ",
            $rest
        )
    };
}

pub(super) const UNTRIED: &str = queue!("forward_untried", "attempts = 0 ORDER BY delivery_id");
pub(super) const LEASES_SOONEST: &str =
    queue!("forward_due", "attempts > 0 AND leased = 1 ORDER BY next_attempt_at");
pub(super) const LEASES_LATEST: &str =
    queue!("forward_due", "attempts > 0 AND leased = 1 ORDER BY next_attempt_at DESC");
pub(super) const RETRIES_SOONEST: &str =
    queue!("forward_due", "attempts > 0 AND leased = 0 ORDER BY next_attempt_at");
pub(super) const RETRIES_OLDEST: &str =
    queue!("forward_retried", "attempts > 0 AND leased = 0 ORDER BY delivery_id");

impl Queued {
    /// One that was never tried is due whatever the clock has done since.
    fn due_at(&self, now: Time) -> Time {
        if self.attempts == 0 { self.next_attempt_at.min(now) } else { self.next_attempt_at }
    }
}

impl Reader<'_> {
    pub(super) fn front(&self, queue: &str, destination: DestinationId, limit: usize) -> Result<Vec<Queued>> {
        self.first(limit, queue, [destination], |row| {
            let (delivery, next_attempt_at, attempts, lost_in_a_row, is_leased) = row.try_into()?;
            Ok(Queued { delivery, next_attempt_at, attempts, lost_in_a_row, is_leased })
        })
    }

    /// The fronts of its queues, without those that are in an attempt.
    pub(super) fn waiting(&self, destination: DestinationId, limit: usize, now: Time) -> Result<Vec<Queued>> {
        let [leases, retries, untried] =
            [LEASES_SOONEST, RETRIES_OLDEST, UNTRIED].map(|queue| self.front(queue, destination, limit));
        Ok([leases?, retries?, untried?]
            .into_iter()
            .flatten()
            .filter(|queued| !queued.is_leased || queued.next_attempt_at <= now)
            .collect())
    }

    /// The pending forward that arrived first.
    fn head(&self, destination: DestinationId) -> Result<Option<Queued>> {
        let fronts = [
            self.front(UNTRIED, destination, 1)?,
            self.front(RETRIES_OLDEST, destination, 1)?,
            self.front(LEASES_SOONEST, destination, usize::MAX)?,
        ];
        Ok(fronts.into_iter().flatten().min_by_key(|queued| queued.delivery))
    }

    /// When a claim could next take one of this destination's forwards.
    pub fn due_at(&self, destination: &Destination, now: Time) -> Result<Option<Time>> {
        let Destination { id, settings, progress, .. } = destination;
        if destination.deleted || settings.paused {
            return Ok(None);
        }
        let mut fronts =
            if settings.ordered { Vec::from_iter(self.head(*id)?) } else { self.front(UNTRIED, *id, 1)? };
        if fronts.is_empty() && !settings.ordered {
            fronts = [self.front(RETRIES_SOONEST, *id, 1)?, self.front(LEASES_SOONEST, *id, 1)?].concat();
        }
        let Some(soonest) = fronts.iter().map(|queued| queued.due_at(now)).min() else { return Ok(None) };
        let mut due_at = if progress.is_down() { progress.next_probe_at } else { soonest };
        if let Some(limit) = destination.concurrency() {
            let room_at =
                self.front(LEASES_LATEST, *id, limit)?.get(limit - 1).map(|lease| lease.next_attempt_at);
            due_at = due_at.max(room_at.unwrap_or(due_at));
        }
        Ok(Some(due_at.max(settings.max_per_second.map_or(due_at, |rate| progress.next_start(rate)))))
    }

    /// Up to `limit` forwards that may start now, in order, as far as anything but the rate goes.
    pub(super) fn due_forwards(
        &self,
        destination: &Destination,
        limit: usize,
        now: Time,
    ) -> Result<Vec<Queued>> {
        let id = destination.id;
        let mut room = limit;
        if let Some(most) = destination.concurrency() {
            let leases = self.front(LEASES_LATEST, id, most)?;
            room = room.min(most - leases.iter().filter(|lease| lease.next_attempt_at > now).count());
        }
        let is_down = destination.progress.is_down();
        if destination.deleted
            || destination.settings.paused
            || (is_down && destination.progress.next_probe_at > now)
        {
            return Ok(Vec::new());
        }
        let mut due = if destination.settings.ordered {
            Vec::from_iter(self.head(id)?)
        } else {
            let [leases, untried, retries] =
                [LEASES_SOONEST, UNTRIED, RETRIES_SOONEST].map(|queue| self.front(queue, id, room));
            [leases?, untried?, retries?].concat()
        };
        // A probe need not be due by its own clock, and goes to an untried forward first, so that one
        // delivery that the app always chokes on cannot keep it down.
        due.retain(|queued| queued.due_at(now) <= now || (is_down && !queued.is_leased));
        if !is_down {
            due.sort_by_key(|queued| (!queued.is_leased, queued.due_at(now)));
        }
        due.truncate(room);
        Ok(due)
    }
}
