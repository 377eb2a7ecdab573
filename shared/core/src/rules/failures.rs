//! Which failure group a missed forward belongs to.

use super::cause::without_variable_parts;
use super::rows::DeliveryState;
use crate::model::{DestinationId, FailureKey};

/// Beyond this many, a destination's further causes share one group for each status code.
pub(crate) const MOST_GROUPS: usize = 50;

pub struct Cause<'a> {
    pub destination: DestinationId,

    pub status_code: Option<u16>,
    pub message: &'a str,
}

/// The destinations whose misses leave this delivery unresolved.
pub fn missed_by(delivery: &DeliveryState) -> Vec<DestinationId> {
    let owed =
        delivery.deciding_forwards().filter(|forward| delivery.row.is_unresolved && forward.is_dead_letter());
    owed.map(|forward| forward.key.destination).collect()
}

/// Returns the failure group for this cause. `groups` lists the destination's existing groups, and a
/// new group is added to it.
pub fn join_group(cause: &Cause<'_>, groups: &mut Vec<FailureKey>) -> FailureKey {
    let Cause { destination, status_code, message } = *cause;
    // Keys are stored, so this text must stay as it is.
    let own = key_of(&format!("{destination} {status_code:?} None {}", without_variable_parts(message)));
    let key = if groups.len() < MOST_GROUPS || groups.contains(&own) {
        own
    } else {
        mixed_group(destination, status_code)
    };
    if !groups.contains(&key) {
        groups.push(key);
    }
    key
}

pub fn mixed_group(destination: DestinationId, status_code: Option<u16>) -> FailureKey {
    key_of(&format!("{destination} {status_code:?}"))
}

fn key_of(description: &str) -> FailureKey {
    FailureKey(super::short_hash(description))
}
