//! What a delivery's forwards make of its status, and what makes up for a miss.

use super::rows::{DeliveryState, ForwardRow};
use crate::model::{DestinationId, Time};

/// Works out the delivery's status from its forwards, after one of them has ended or been made up for.
pub fn refresh(delivery: &mut DeliveryState, now: Time) {
    let is_waiting = delivery.has_pending_forward();
    let DeliveryState { row, forwards } = delivery;
    // A teammate's laptop must not make a delivery that the app accepted look pending or failed.
    let has_push = forwards.iter().any(|forward| !forward.role.is_pull);
    let deciding = || forwards.iter().filter(|forward| !(has_push && forward.role.is_pull));
    row.status = deciding().map(|forward| forward.status).max().unwrap_or(row.status);
    row.is_unresolved = row.status.is_missed() && deciding().any(ForwardRow::is_owed);
    row.finished_at = (!is_waiting && !row.is_unresolved).then_some(now);
}

/// Which of a delivery's misses a new copy of it makes up for.
#[derive(Clone, Copy)]
pub enum MakesUpFor<'a> {
    /// Those at these destinations.
    Only(&'a [DestinationId]),
    /// It goes to every destination that takes it. That also covers the misses of deleted
    /// destinations, which nothing else could.
    Everywhere(&'a [DestinationId]),
}

pub fn mark_replayed(delivery: &mut DeliveryState, copy: MakesUpFor<'_>) {
    for forward in delivery.forwards.iter_mut().filter(|forward| forward.is_owed()) {
        forward.is_replayed = match copy {
            MakesUpFor::Only(sent_to) => sent_to.contains(&forward.key.destination),
            MakesUpFor::Everywhere(sent_to) => {
                sent_to.contains(&forward.key.destination) || forward.role.is_deleted
            }
        };
    }
}
