//! The providers. One that differs from the others only in data is a row in the table of its kind, and a file in
//! `vectors/`. One with rules of its own has a file.

mod adyen;
mod apple;
mod aws_sns;
mod body_digest;
mod box_com;
mod braintree;
mod cloudevents;
mod google_pubsub;
mod handshakes;
mod in_body;
mod jwt_senders;
mod own;
mod paypal;
mod plaid;
mod rules;
mod signed_request;
mod signed_time;
mod slack;
mod standard_webhooks;
mod tokens;
mod twilio;
mod well_known;

use super::Provider;

/// The best known come first, since a diagnosis names the first that fit.
const ALL: &[&[Provider]] = &[
    well_known::ROWS,
    &[slack::SLACK, twilio::TWILIO, in_body::LINEAR, in_body::MAILGUN, in_body::MICROSOFT_GRAPH],
    standard_webhooks::ROWS,
    body_digest::ROWS,
    signed_time::ROWS,
    signed_request::ROWS,
    jwt_senders::ROWS,
    tokens::ROWS,
    cloudevents::ROWS,
    &[adyen::ADYEN, box_com::BOX, braintree::BRAINTREE],
    &[apple::APPLE, aws_sns::AWS_SNS, google_pubsub::GOOGLE_PUBSUB, paypal::PAYPAL, plaid::PLAID],
    own::ROWS,
];

impl Provider {
    pub fn all() -> impl Iterator<Item = &'static Self> {
        ALL.iter().copied().flatten()
    }

    pub fn find(id: &str) -> Option<&'static Self> {
        let is_it = |name: &&str| name.eq_ignore_ascii_case(id.trim());
        Self::all().find(|provider| is_it(&provider.id) || provider.aliases.iter().any(is_it))
    }
}
