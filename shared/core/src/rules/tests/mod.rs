//! The rules by themselves, on rows that are made up.

mod admit;
mod alerts;
mod catch_up;
mod cause;
mod concurrency;
mod schedule;
mod search;
mod select;
mod settle;
mod slots;
mod status;

use std::time::Duration;

use hookshelf_base::*;

use super::rows::*;
use crate::model::*;
use crate::outbound::Trust;

const NOW: Time = Time(1_790_000_000_000);
const SECOND: Duration = Duration::from_secs(1);
const A: DestinationId = DestinationId(1);
const B: DestinationId = DestinationId(2);

fn destination(id: DestinationId, change: impl FnOnce(&mut DestinationSettings)) -> Destination {
    let mut settings = DestinationSettings::new(DestinationUrl::parse("http://app").unwrap());
    change(&mut settings);
    Destination::new(id, EndpointKey(1), Some(id.to_string()), settings)
}

fn forward(destination: DestinationId, status: Status) -> ForwardRow {
    ForwardRow {
        key: ForwardKey { delivery: DeliveryId(1), destination },
        status,
        next_attempt_at: (status == Status::Pending).then_some(NOW),
        is_leased: false,
        attempts: 0,
        failures: 0,
        lost_in_a_row: 0,
        is_replayed: false,
        reason: None,
        role: DestinationRole::default(),
    }
}

/// With the status that its forwards give it.
fn delivery(id: i64, forwards: &[ForwardRow]) -> DeliveryState {
    let row = DeliveryRow {
        id: DeliveryId(id),
        endpoint: EndpointKey(1),
        payload: DeliveryId(1),
        received_at: NOW,
        size: 0,
        unverified_bytes: 0,
        status: Status::Captured,
        reason: None,
        is_unresolved: false,
        is_refused: false,
        trust: Trust { verification: Verification::Valid, provider: None, signing: None },
        event: Default::default(),
        owns_event: false,
        replay_of: None,
        bulk_status: None,
        duplicate_of: None,
        split_of: None,
        finished_at: None,
    };
    let mut delivery = DeliveryState { row, forwards: forwards.into() };
    super::status::refresh(&mut delivery, NOW);
    delivery
}
