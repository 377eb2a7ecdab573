//! The best known providers, of every kind.

use serde_json::json;

use super::{handshakes, rules};
use crate::hash::Hash;
use crate::key::KeyForm;
use crate::message::Part;
use crate::scheme::Scheme;
use crate::source::Source::{self, Body, FirstOf, Header, IfHeader, Numbered, Rule};
use crate::timestamp::{Place, Unit, Window};
use crate::{Provider, Reply};

const HUB_SHA256: Scheme<'_> = Scheme::hex_hmac_of_body("X-Hub-Signature-256").prefixed("sha256=");
const HUB_SHA1: Scheme<'_> =
    Scheme::hex_hmac_of_body("X-Hub-Signature").prefixed("sha1=").hashed_with(Hash::Sha1);
pub(crate) const GITEA_PAYLOAD: &[Part<'_>] = &[Part::FromBody(rules::gitea_payload)];
/// Gitea and Forgejo send all of these.
pub(crate) const GITEA_FAMILY: &[Scheme<'_>] = &[
    HUB_SHA256.over(GITEA_PAYLOAD),
    HUB_SHA1.over(GITEA_PAYLOAD),
    Scheme::hex_hmac_of_body("X-Gogs-Signature").over(GITEA_PAYLOAD),
    Scheme::hex_hmac_of_body("X-Gitea-Signature").over(GITEA_PAYLOAD),
    Scheme::hex_hmac_of_body("X-Forgejo-Signature").over(GITEA_PAYLOAD),
];
const TWITCH_ID: Source<'_> = Header("Twitch-Eventsub-Message-Id");
/// Shopify's Events system sends the same headers without `X-`; its signature header picks the family.
const SHOPIFY_EVENTS: &str = "Shopify-Hmac-Sha256";

pub(crate) const ROWS: &[Provider] = &[
    Provider {
        secret_hint: "Stripe shows it in Workbench under Webhooks, as the destination's signing secret \
                      (whsec_…). Each destination, each mode and `stripe listen` has its own.",
        secret_prefix: Some("whsec_"),
        clue: Some(rules::stripe_clue),
        sample_type: "payment_intent.succeeded",
        sample_body: Some(|_, _| {
            json!({ "object": "event", "livemode": false, "data": { "object": {} } }).to_string()
        }),
        event_id: Body("id"),
        event_type: Body("type"),
        // Of Issuing's authorization requests.
        deadline_ms: 2000,
        ..Provider::new(
            "stripe",
            "Stripe",
            Scheme::hex_hmac_of_body("Stripe-Signature")
                .listed(",", "v1=")
                .signing("{timestamp}.{body}")
                .timed(Place::Entry("t="), Unit::Seconds, Window::Age(300)),
        )
    },
    Provider {
        secret_hint: "You choose it, in the Secret field of the webhook's settings on GitHub.",
        never_retries: true,
        sends_compact_json: true,
        legacy_signatures: &[HUB_SHA1],
        sample_type: "push",
        event_id: Header("X-GitHub-Delivery"),
        event_type: Header("X-GitHub-Event"),
        deadline_ms: 10_000,
        ..Provider::new("github", "GitHub", HUB_SHA256)
    },
    Provider {
        secret_hint: "For an app's webhooks it is the app's client secret. Those made in a shop's admin use \
                      the key shown under Settings, Notifications, Webhooks.",
        sample_type: "orders/create",
        complete_sample: Some(rules::complete_shopify),
        event_id: IfHeader(SHOPIFY_EVENTS, &[Header("Shopify-Webhook-Id"), Header("X-Shopify-Webhook-Id")]),
        event_type: IfHeader(SHOPIFY_EVENTS, &[Header("Shopify-Topic"), Header("X-Shopify-Topic")]),
        deadline_ms: 5000,
        ..Provider::new(
            "shopify",
            "Shopify",
            Scheme::hex_hmac_of_body("")
                .found_in(IfHeader(
                    SHOPIFY_EVENTS,
                    &[Header(SHOPIFY_EVENTS), Header("X-Shopify-Hmac-Sha256")],
                ))
                .base64()
                // Shopify's library refuses an empty body, whatever its digest.
                .over(&[Part::FromBody(|request| (!request.body.is_empty()).then_some(request.body.into()))]),
        )
    },
    Provider {
        secret_hint: "Paddle shows it under Developer tools, Notifications, as the destination's secret key \
                      (pdl_ntfset_…).",
        secret_prefix: Some("pdl_ntfset_"),
        event_id: Body("event_id"),
        sample_type: "transaction.completed",
        event_type: Body("event_type"),
        ..Provider::new(
            "paddle",
            "Paddle",
            Scheme::hex_hmac_of_body("Paddle-Signature")
                .listed(";", "h1=")
                .signing("{timestamp}:{body}")
                .timed(Place::Entry("ts="), Unit::Seconds, Window::EitherWay(5)),
        )
    },
    Provider {
        secret_hint: "It is the secret_token that you gave to setWebhook, not the bot's token.",
        event_id: Body("update_id"),
        sample_type: "message",
        sample_body: Some(|kind, serial| json!({ "update_id": serial, kind: {} }).to_string()),
        event_type: Rule(|request| request.first_name_besides("update_id")),
        // Each bot counts its own updates, and starts anew after an idle week. A retry has the same bytes.
        event_scope: Source::Rule(|request| Some(crate::hash::sha256_hex(request.body))),
        ..Provider::new(
            "telegram",
            "Telegram",
            Scheme::token_in("X-Telegram-Bot-Api-Secret-Token").keyed_with(KeyForm::TelegramToken),
        )
    },
    Provider {
        secret_hint: "You choose it, in the Secret field of the repository's webhook.",
        event_id: FirstOf(&[Header("X-Request-UUID"), Header("X-Request-Id")]),
        event_type: Header("X-Event-Key"),
        sample_type: "repo:push",
        confirmed: false,
        ..Provider::new(
            "bitbucket",
            "Bitbucket",
            Scheme::hex_hmac_of_body("X-Hub-Signature").prefixed("sha256="),
        )
    },
    Provider {
        secret_hint: "It is the signing_key of the webhook subscription, or the OAuth app's webhook signing \
                      key.",
        event_type: Body("event"),
        sample_type: "invitee.created",
        unconfirmed_detail: Some("the time window"),
        ..Provider::new(
            "calendly",
            "Calendly",
            Scheme::hex_hmac_of_body("Calendly-Webhook-Signature")
                .listed(",", "v1=")
                .signing("{timestamp}.{body}")
                .timed(Place::Entry("t="), Unit::Seconds, Window::EitherWay(180)),
        )
    },
    Provider {
        secret_hint: "Coinbase Commerce shows it in its settings, beside the webhooks, as the shared secret.",
        event_id: Body("event.id"),
        event_type: Body("event.type"),
        sample_type: "charge:confirmed",
        unconfirmed_detail: Some("the header's name"),
        ..Provider::new(
            "coinbase-commerce",
            "Coinbase Commerce",
            Scheme::hex_hmac_of_body("X-CC-Webhook-Signature"),
        )
    },
    Provider {
        secret_hint: "It is the Public Key on the application's General Information page in the Developer \
                      Portal.",
        event_id: Body("id"),
        event_type: FirstOf(&[Body("event.type"), Body("type")]),
        handshake: Some(handshakes::discord),
        reply: Some(|| Reply::empty(204)),
        // An interaction is accepted with 202, and a webhook event with 204.
        reply_to: Some(|request| request.json_field("event").is_none().then(|| Reply::empty(202))),
        ..Provider::new(
            "discord",
            "Discord",
            Scheme::hex_hmac_of_body("X-Signature-Ed25519")
                .public_key(KeyForm::HexEd25519)
                .signing("{timestamp}{body}")
                .timed_by_header("X-Signature-Timestamp", Unit::Seconds, Window::Unchecked),
        )
    },
    Provider {
        secret_hint: "Docusign shows it once, when you add a key under Connect, Connect Keys.",
        event_type: Body("event"),
        sample_type: "envelope-completed",
        ..Provider::new(
            "docusign",
            "Docusign",
            Scheme::hex_hmac_of_body("")
                .found_in(Numbered("X-DocuSign-Signature-1"))
                .listed(",", "")
                .base64(),
        )
    },
    Provider {
        secret_hint: "It is the App secret on the app's page in the App Console.",
        handshake: Some(handshakes::echo_challenge),
        ..Provider::new("dropbox", "Dropbox", Scheme::hex_hmac_of_body("X-Dropbox-Signature"))
    },
    Provider {
        secret_hint: "You choose it, in the Secret field of the webhook's settings in Gitea.",
        event_id: Header("X-Gitea-Delivery"),
        event_type: Header("X-Gitea-Event"),
        sample_type: "push",
        legacy_signatures: GITEA_FAMILY,
        ..Provider::new("gitea", "Gitea", Scheme::hex_hmac_of_body("X-Gitea-Signature").over(GITEA_PAYLOAD))
    },
    Provider {
        secret_hint: "It is the webhook's signing token (whsec_…) on GitLab, or the secret token that you \
                      choose there.",
        variant: Some(rules::gitlab_signing_token),
        event_id: FirstOf(&[Header("Idempotency-Key"), Rule(|request| request.headers.text("webhook-id"))]),
        event_type: Header("X-Gitlab-Event"),
        sample_type: "Push Hook",
        never_retries: true,
        ..Provider::new("gitlab", "GitLab", Scheme::token_in("X-Gitlab-Token"))
    },
    Provider {
        secret_hint: "It is the client secret on the app's Auth tab.",
        dropped_on_refresh: &["X-HubSpot-Signature", "X-HubSpot-Signature-Version"],
        unconfirmed_detail: Some("which escapes in the URL are decoded"),
        item_types: &["/*/subscriptionType"],
        ..Provider::new(
            "hubspot",
            "HubSpot",
            Scheme::hex_hmac_of_body("X-HubSpot-Signature-v3")
                .base64()
                .over(&[Part::Method, Part::Url(rules::hubspot_url), Part::Body, Part::Timestamp])
                .timed_by_header("X-HubSpot-Request-Timestamp", Unit::Milliseconds, Window::Age(300)),
        )
    },
    Provider {
        secret_hint: "It is the client secret on the app's Basic information page.",
        event_id: Body("id"),
        event_type: Body("topic"),
        sample_type: "conversation.user.created",
        confirmed: false,
        handshake: Some(handshakes::intercom),
        ..Provider::new("intercom", "Intercom", HUB_SHA1)
    },
    Provider {
        secret_hint: "You choose it, as the webhook's signing secret under Settings, Webhooks.",
        event_type: Body("meta.event_name"),
        sample_type: "order_created",
        ..Provider::new("lemonsqueezy", "Lemon Squeezy", Scheme::hex_hmac_of_body("X-Signature"))
    },
    Provider {
        secret_hint: "It is the Channel secret on the channel's Basic settings tab.",
        handshake: Some(handshakes::empty_batch),
        item_types: &["/events/*/type"],
        ..Provider::new("line", "LINE", Scheme::hex_hmac_of_body("X-Line-Signature").base64())
    },
    Provider {
        secret_hint: "It is the App secret under App settings, Basic. The Verify token that you choose goes \
                      in verifyToken.",
        aliases: &["facebook", "instagram", "messenger", "whatsapp"],
        event_type: Body("object"),
        sample_type: "whatsapp_business_account",
        legacy_signatures: &[HUB_SHA1],
        handshake: Some(handshakes::meta),
        unconfirmed_detail: Some("the SHA-256 header"),
        ..Provider::new("meta", "Meta", HUB_SHA256)
    },
    Provider {
        secret_hint: "Mux shows it under Settings, Webhooks, as the signing secret.",
        event_id: Body("id"),
        event_type: Body("type"),
        sample_type: "video.asset.ready",
        ..Provider::new(
            "mux",
            "Mux",
            Scheme::hex_hmac_of_body("Mux-Signature").listed(",", "v1=").signing("{timestamp}.{body}").timed(
                Place::Entry("t="),
                Unit::Seconds,
                Window::Age(300),
            ),
        )
    },
    Provider {
        secret_hint: "PagerDuty shows it once, when the webhook subscription is created.",
        event_id: Header("X-Webhook-Id"),
        event_type: Body("event.event_type"),
        sample_type: "incident.triggered",
        ..Provider::new(
            "pagerduty",
            "PagerDuty",
            Scheme::hex_hmac_of_body("X-PagerDuty-Signature").listed(",", "v1="),
        )
    },
    Provider {
        secret_hint: "It is the secret key under Settings, API Keys & Webhooks. Test and live mode each \
                      have one.",
        event_type: Body("event"),
        sample_type: "charge.success",
        confirmed: false,
        ..Provider::new(
            "paystack",
            "Paystack",
            Scheme::hex_hmac_of_body("X-Paystack-Signature").hashed_with(Hash::Sha512),
        )
    },
    Provider {
        secret_hint: "You choose it, in the webhook's Secret field; it is not the API key's secret.",
        event_id: Header("X-Razorpay-Event-Id"),
        event_type: Body("event"),
        sample_type: "payment.captured",
        ..Provider::new("razorpay", "Razorpay", Scheme::hex_hmac_of_body("X-Razorpay-Signature"))
    },
    Provider {
        secret_hint: "It is the verification key in the Event Webhook's settings, once signing is turned on.",
        item_types: &["/*/event"],
        ..Provider::new(
            "sendgrid",
            "SendGrid",
            Scheme::hex_hmac_of_body("X-Twilio-Email-Event-Webhook-Signature")
                .base64()
                .public_key(KeyForm::P256)
                .signing("{timestamp}{body}")
                .timed_by_header("X-Twilio-Email-Event-Webhook-Timestamp", Unit::Seconds, Window::Unchecked),
        )
    },
    Provider {
        secret_hint: "It is the Client Secret on the integration's page.",
        event_type: Header("Sentry-Hook-Resource"),
        sample_type: "issue",
        unconfirmed_detail: Some("the hash and the key"),
        ..Provider::new("sentry", "Sentry", Scheme::hex_hmac_of_body("Sentry-Hook-Signature"))
    },
    Provider {
        secret_hint: "It is the signature key of the webhook subscription, in the Developer Console.",
        event_id: Body("event_id"),
        event_type: Body("type"),
        sample_type: "payment.created",
        ..Provider::new(
            "square",
            "Square",
            Scheme::hex_hmac_of_body("X-Square-HmacSha256-Signature").base64().signing("{url}{body}"),
        )
    },
    Provider {
        secret_hint: "It is the secret that you gave in the subscription's transport.",
        event_type: Header("Twitch-Eventsub-Subscription-Type"),
        sample_type: "stream.online",
        event_id: TWITCH_ID,
        complete_sample: Some(rules::complete_twitch),
        handshake: Some(handshakes::twitch),
        unconfirmed_detail: Some("the time window"),
        ..Provider::new(
            "twitch",
            "Twitch",
            Scheme::hex_hmac_of_body("Twitch-Eventsub-Message-Signature")
                .prefixed("sha256=")
                .over(&[Part::Value(TWITCH_ID), Part::Timestamp, Part::Body])
                .timed_by_header("Twitch-Eventsub-Message-Timestamp", Unit::Rfc3339, Window::EitherWay(600)),
        )
    },
    Provider {
        secret_hint: "You choose it, in the webhook's Secret field under Connect, Webhooks.",
        event_id: Body("event_id"),
        event_type: Body("event_type"),
        sample_type: "form_response",
        confirmed: false,
        ..Provider::new(
            "typeform",
            "Typeform",
            Scheme::hex_hmac_of_body("Typeform-Signature").prefixed("sha256=").base64(),
        )
    },
    Provider {
        secret_hint: "Vercel shows it once, when the webhook is created. An integration's is its client \
                      secret.",
        event_id: Body("id"),
        event_type: Body("type"),
        sample_type: "deployment.succeeded",
        confirmed: false,
        ..Provider::new(
            "vercel",
            "Vercel",
            Scheme::hex_hmac_of_body("X-Vercel-Signature").hashed_with(Hash::Sha1),
        )
    },
    Provider {
        secret_hint: "It is the webhook's Secret under WooCommerce, Settings, Advanced, Webhooks.",
        event_type: Header("X-WC-Webhook-Topic"),
        sample_type: "order.created",
        handshake: Some(handshakes::woocommerce),
        ..Provider::new(
            "woocommerce",
            "WooCommerce",
            Scheme::hex_hmac_of_body("X-WC-Webhook-Signature").base64().keyed_with(KeyForm::HtmlEscaped),
        )
    },
    Provider {
        secret_hint: "WorkOS shows it on the webhook endpoint's page, as the signing secret.",
        event_id: Body("id"),
        event_type: Body("event"),
        sample_type: "user.created",
        unconfirmed_detail: Some("the header's name"),
        ..Provider::new(
            "workos",
            "WorkOS",
            Scheme::hex_hmac_of_body("WorkOS-Signature")
                .listed(", ", "v1=")
                .signing("{timestamp}.{body}")
                .timed(Place::Entry("t="), Unit::Milliseconds, Window::EitherWay(180)),
        )
    },
    Provider {
        secret_hint: "It is the webhook key on the app's Webhooks page.",
        confirmed: false,
        handshake: Some(handshakes::empty_batch),
        needs_empty_refusal: true,
        reply: Some(|| Reply::empty(200)),
        item_types: &["/events/*/eventType", "/events/*/eventCategory"],
        ..Provider::new("xero", "Xero", Scheme::hex_hmac_of_body("X-Xero-Signature").base64())
    },
    Provider {
        secret_hint: "Zendesk shows it on the webhook's page in Admin Center, as the signing secret.",
        unconfirmed_detail: Some("the key's form and the time's form"),
        ..Provider::new(
            "zendesk",
            "Zendesk",
            Scheme::hex_hmac_of_body("X-Zendesk-Webhook-Signature")
                .base64()
                .signing("{timestamp}{body}")
                .timed_by_header("X-Zendesk-Webhook-Signature-Timestamp", Unit::Rfc3339, Window::Unchecked),
        )
    },
    Provider {
        secret_hint: "It is the Secret Token beside the app's event subscriptions.",
        event_type: Body("event"),
        sample_type: "meeting.started",
        handshake: Some(handshakes::zoom),
        unconfirmed_detail: Some("the time's unit"),
        secret_fields: &["download_token"],
        ..Provider::new(
            "zoom",
            "Zoom",
            Scheme::hex_hmac_of_body("X-Zm-Signature")
                .prefixed("v0=")
                .signing("v0:{timestamp}:{body}")
                .timed_by_header("X-Zm-Request-Timestamp", Unit::Seconds, Window::Unchecked),
        )
    },
];
