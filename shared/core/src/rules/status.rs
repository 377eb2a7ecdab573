//! What a delivery's forwards make of its status, and what makes up for a miss.

use hookshelf_base::{Status, Time};

use super::rows::{DeliveryState, ForwardRow};
use crate::model::DestinationId;

/// Works out the delivery's status from its forwards, after one of them has ended or been made up for.
pub fn refresh(delivery: &mut DeliveryState, now: Time) {
    let status =
        delivery.deciding_forwards().map(|forward| forward.status).max().unwrap_or(delivery.row.status);
    let is_unresolved = status.is_missed() && delivery.deciding_forwards().any(ForwardRow::is_dead_letter);
    delivery.row.finished_at = (!delivery.has_pending_forward() && !is_unresolved).then_some(now);
    delivery.row.status = if status == Status::Skipped { Status::Captured } else { status };
    delivery.row.is_unresolved = is_unresolved;
}

/// Which of a delivery's misses a new copy of it makes up for.
#[derive(Clone, Copy)]
pub enum MakesUpFor<'a> {
    /// Only the dead letters at these destinations.
    Only(&'a [DestinationId]),
    /// The replay goes to every destination whose filter takes it, as listed here. It also clears the dead letters of
    /// deleted destinations, which can never get the event.
    Everywhere(&'a [DestinationId]),
}

pub fn mark_replayed(delivery: &mut DeliveryState, copy: MakesUpFor<'_>) {
    for forward in delivery.forwards.iter_mut().filter(|it| it.status.is_missed() && !it.role.is_one_off) {
        let is_made_up_for = match copy {
            MakesUpFor::Only(sent_to) => sent_to.contains(&forward.key.destination),
            MakesUpFor::Everywhere(sent_to) => {
                sent_to.contains(&forward.key.destination) || forward.role.is_deleted
            }
        };
        if is_made_up_for {
            // If it was dismissed, the replay undoes that.
            forward.reason = None;
            forward.resolve();
        }
    }
}
