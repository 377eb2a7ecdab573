//! Providers that are described by data.

use crate::signature::Provider;
use crate::signature::key::KeyForm;
use crate::signature::scheme::{Part, Place, Scheme, Unit, Window};
use crate::signature::source::Source::{Body, Header, IfHeader, Rule};

pub const STRIPE: Provider = Provider {
    secret_hint: "Stripe shows it in Workbench under Webhooks, as the destination's signing secret (whsec_…). \
                  Each destination, each mode and `stripe listen` has its own.",
    secret_prefix: Some("whsec_"),
    event_id: Body("id"),
    event_type: Body("type"),
    ..Provider::new(
        "stripe",
        "Stripe",
        Scheme::hex_hmac_of_body("Stripe-Signature")
            .listed(",", "v1=")
            .over(&[Part::Timestamp, Part::Text("."), Part::Body])
            .timed(Place::Entry("t="), Unit::Seconds, Window::Age(300)),
    )
};

pub const GITHUB: Provider = Provider {
    secret_hint: "You choose it, in the Secret field of the webhook's settings on GitHub.",
    largest_body: Some(25_000_000),
    event_id: Header("X-GitHub-Delivery"),
    event_type: Header("X-GitHub-Event"),
    ..Provider::new("github", "GitHub", Scheme::hex_hmac_of_body("X-Hub-Signature-256").prefixed("sha256="))
};

/// Shopify's Events system sends the same headers without `X-`; its signature header picks the family.
const SHOPIFY_EVENTS: &str = "Shopify-Hmac-Sha256";

pub const SHOPIFY: Provider = Provider {
    secret_hint: "For an app's webhooks it is the app's client secret. Those made in a shop's admin use the key \
                  shown under Settings, Notifications, Webhooks.",
    event_id: IfHeader(SHOPIFY_EVENTS, &[Header("Shopify-Webhook-Id"), Header("X-Shopify-Webhook-Id")]),
    event_type: IfHeader(SHOPIFY_EVENTS, &[Header("Shopify-Topic"), Header("X-Shopify-Topic")]),
    ..Provider::new(
        "shopify",
        "Shopify",
        Scheme {
            signature: IfHeader(SHOPIFY_EVENTS, &[Header(SHOPIFY_EVENTS), Header("X-Shopify-Hmac-Sha256")]),
            // Shopify's library refuses an empty body, whatever its digest.
            message: &[Part::Rule(|request| (!request.body.is_empty()).then_some(request.body.into()))],
            ..Scheme::hex_hmac_of_body("").base64()
        },
    )
};

pub const PADDLE: Provider = Provider {
    secret_hint: "Paddle shows it under Developer tools, Notifications, as the destination's secret key \
                  (pdl_ntfset_…).",
    secret_prefix: Some("pdl_ntfset_"),
    event_id: Body("event_id"),
    event_type: Body("event_type"),
    ..Provider::new(
        "paddle",
        "Paddle",
        Scheme::hex_hmac_of_body("Paddle-Signature")
            .listed(";", "h1=")
            .over(&[Part::Timestamp, Part::Text(":"), Part::Body])
            .timed(Place::Entry("ts="), Unit::Seconds, Window::EitherWay(5)),
    )
};

pub const TELEGRAM: Provider = Provider {
    secret_hint: "It is the secret_token that you gave to setWebhook, not the bot's token.",
    event_id: Body("update_id"),
    event_type: Rule(|request| request.fields().keys().find(|name| *name != "update_id").cloned()),
    ..Provider::new(
        "telegram",
        "Telegram",
        Scheme { key: KeyForm::TelegramToken, ..Scheme::token_in("X-Telegram-Bot-Api-Secret-Token") },
    )
};
