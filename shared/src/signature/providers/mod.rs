//! The providers. One that differs from the others only in data is a row in `table`; one with
//! rules of its own has a file.

mod slack;
mod standard_webhooks;
mod table;
mod twilio;

use super::Provider;

pub(super) const ALL: &[&Provider] = &[
    &table::STRIPE,
    &table::GITHUB,
    &table::SHOPIFY,
    &slack::SLACK,
    &standard_webhooks::STANDARD_WEBHOOKS,
    &table::PADDLE,
    &twilio::TWILIO,
    &table::TELEGRAM,
];
