//! What an operator can take back: cancelling what waits, and dismissing what failed or was refused.

use hookshelf_base::{Reason, Time};

use super::rows::{DeliveryState, ForwardRow};
use crate::model::DestinationId;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Withdrawal {
    Cancel,
    Dismiss,
}

impl Withdrawal {
    /// Applies to the forward to `only`, or else to all. False if there was nothing to withdraw.
    pub fn apply(self, delivery: &mut DeliveryState, only: Option<DestinationId>, now: Time) -> bool {
        let before = delivery.clone();
        let DeliveryState { row, forwards } = delivery;
        for forward in forwards.iter_mut().filter(|it| only.is_none_or(|only| only == it.key.destination)) {
            match self {
                Self::Cancel if forward.is_pending() => forward.skip(Reason::Cancelled, now),
                Self::Dismiss if forward.is_dead_letter() => dismiss(forward),
                _ => {}
            }
        }
        if self == Self::Dismiss && row.is_refused && only.is_none() {
            // It still takes room, which is what tells it from one that was recovered.
            (row.is_refused, row.unverified_bytes, row.finished_at) =
                (false, row.unverified_bytes.max(1), Some(now));
        }
        *delivery != before
    }
}

fn dismiss(forward: &mut ForwardRow) {
    forward.resolve();
    forward.reason = Some(Reason::Dismissed);
}
