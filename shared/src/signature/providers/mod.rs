//! The providers. One that differs from the others only in data is a row in `table`; one with
//! rules of its own has a file.

mod handshakes;
mod in_body;
mod rules;
mod slack;
mod standard_webhooks;
mod table;
mod twilio;

use super::Provider;

pub(super) const ALL: &[&[Provider]] = &[
    table::TABLE,
    &[slack::SLACK, standard_webhooks::STANDARD_WEBHOOKS, standard_webhooks::POLAR, twilio::TWILIO],
    &[in_body::LINEAR, in_body::MAILGUN, in_body::MICROSOFT_GRAPH],
];
