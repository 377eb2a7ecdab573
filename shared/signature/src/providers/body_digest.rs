//! Providers that send an HMAC of the body, and sign no time.

use serde_json::json;

use super::well_known::{GITEA_FAMILY, GITEA_PAYLOAD};
use super::{handshakes, rules};
use crate::hash::Hash;
use crate::key::KeyForm;
use crate::message::Part;
use crate::scheme::Scheme;
use crate::source::Source::{self, Body, FirstOf, Header, Repeated};
use crate::{Provider, Reply};

/// The first counts if both are there. It is named again as the usual one, which a sample gets.
const ATTIO_HEADERS: Source<'_> =
    FirstOf(&[Header("Attio-Signature"), Header("X-Attio-Signature"), Header("Attio-Signature")]);

pub(crate) const ROWS: &[Provider] = &[
    Provider {
        secret_hint: "AfterShip shows it under Settings, Notifications, as the webhook secret.",
        event_id: Body("event_id"),
        event_type: Body("event"),
        sample_type: "tracking_update",
        ..Provider::new(
            "aftership",
            "AfterShip Tracking",
            Scheme::hex_hmac_of_body("aftership-hmac-sha256").base64(),
        )
    },
    Provider {
        secret_hint: "It is macSecretBase64 in the API's response when the webhook is created.",
        reply: Some(|| Reply::empty(200)),
        ..Provider::new(
            "airtable",
            "Airtable",
            Scheme::hex_hmac_of_body("X-Airtable-Content-MAC")
                .prefixed("hmac-sha256=")
                .keyed_with(KeyForm::Base64),
        )
    },
    Provider {
        secret_hint: "It is that webhook's signing key, not the auth token.",
        event_type: Body("type"),
        sample_type: "ADDRESS_ACTIVITY",
        ..Provider::new("alchemy", "Alchemy", Scheme::hex_hmac_of_body("X-Alchemy-Signature"))
    },
    Provider {
        secret_hint: "Asana sends it when the webhook is created. Set awaitingSecret, and hookshelf learns it.",
        secret_comes_later: true,
        offered_secret: Header("X-Hook-Secret"),
        secret_headers: &["X-Hook-Secret"],
        handshake: Some(handshakes::asana),
        item_types: &["/events/*/action"],
        ..Provider::new("asana", "Asana", Scheme::hex_hmac_of_body("X-Hook-Signature"))
    },
    Provider {
        secret_hint: "Attio shows it on the webhook's page in the developer settings.",
        event_id: Header("Idempotency-Key"),
        item_types: &["/events/*/event_type"],
        ..Provider::new("attio", "Attio", Scheme::hex_hmac_of_body("").found_in(ATTIO_HEADERS))
    },
    Provider {
        secret_hint: "It is the webhook's secret, in the store's settings under Webhooks.",
        event_id: Body("originalDeliveryId"),
        event_type: Body("type"),
        sample_type: "InvoiceSettled",
        ..Provider::new("btcpay", "BTCPay Server", Scheme::hex_hmac_of_body("BTCPay-Sig").prefixed("sha256="))
    },
    Provider {
        secret_hint: "You choose it, in the webhook's Secret field.",
        event_type: Body("triggerEvent"),
        sample_type: "BOOKING_CREATED",
        aliases: &["cal.com"],
        ..Provider::new("cal-com", "Cal.com", Scheme::hex_hmac_of_body("X-Cal-Signature-256"))
    },
    Provider {
        secret_hint: "It is the configuration's signature key under Developers, Webhooks; not its authorization \
            key.",
        event_type: Body("type"),
        sample_type: "payment_captured",
        aliases: &["checkout.com"],
        secret_headers: &["Authorization"],
        ..Provider::new("checkout-com", "Checkout.com", Scheme::hex_hmac_of_body("Cko-Signature"))
    },
    Provider {
        secret_hint: "You choose it, under Project Settings, Webhooks.",
        event_id: Body("id"),
        event_type: Header("circleci-event-type"),
        sample_type: "workflow-completed",
        ..Provider::new(
            "circleci",
            "CircleCI",
            Scheme::hex_hmac_of_body("circleci-signature").listed(",", "v1="),
        )
    },
    Provider {
        secret_hint: "It is in the API's response when the webhook is created.",
        event_type: Body("event"),
        sample_type: "taskCreated",
        ..Provider::new("clickup", "ClickUp", Scheme::hex_hmac_of_body("X-Signature"))
    },
    Provider {
        secret_hint: "You choose it, on the project's Webhooks page.",
        event_type: Body("type"),
        sample_type: "config.secrets.update",
        unconfirmed_detail: Some("the header's form"),
        ..Provider::new(
            "doppler",
            "Doppler",
            Scheme::hex_hmac_of_body("X-Doppler-Signature").prefixed("sha256="),
        )
    },
    Provider {
        secret_hint: "You choose it when you create the webhook subscription.",
        event_type: Body("topic"),
        sample_type: "customer_created",
        ..Provider::new("dwolla", "Dwolla", Scheme::hex_hmac_of_body("X-Request-Signature-SHA-256"))
    },
    Provider {
        secret_hint: "You choose it, as the webhook's webhook_secret.",
        event_type: Body("description"),
        sample_type: "tracker.updated",
        unconfirmed_detail: Some("where its event type is"),
        dropped_on_refresh: &["X-Hmac-Signature-V2"],
        ..Provider::new(
            "easypost",
            "EasyPost",
            Scheme::hex_hmac_of_body("X-Hmac-Signature")
                .prefixed("hmac-sha256-hex=")
                .keyed_with(KeyForm::Decomposed),
        )
    },
    Provider {
        secret_hint: "You choose it in `eas webhook:create`, with 16 characters or more.",
        event_type: Body("status"),
        sample_type: "finished",
        aliases: &["eas"],
        ..Provider::new(
            "expo",
            "Expo EAS",
            Scheme::hex_hmac_of_body("expo-signature").prefixed("sha1=").hashed_with(Hash::Sha1),
        )
    },
    Provider {
        secret_hint: "You choose it, as the webhook's HMAC SHA256 Secret.",
        item_types: &["/events/*/type"],
        ..Provider::new("fastspring", "FastSpring", Scheme::hex_hmac_of_body("X-FS-Signature").base64())
    },
    Provider {
        secret_hint: "You choose it, in the Secret field of the webhook's settings.",
        event_id: Header("X-Forgejo-Delivery"),
        event_type: Header("X-Forgejo-Event"),
        sample_type: "push",
        aliases: &["codeberg"],
        legacy_signatures: GITEA_FAMILY,
        ..Provider::new(
            "forgejo",
            "Forgejo",
            Scheme::hex_hmac_of_body("X-Forgejo-Signature").over(GITEA_PAYLOAD),
        )
    },
    Provider {
        secret_hint: "It is the webhook endpoint's secret, in GoCardless's developer settings.",
        item_types: &["/events/*/action", "/events/*/resource_type"],
        ..Provider::new("gocardless", "GoCardless", Scheme::hex_hmac_of_body("Webhook-Signature"))
    },
    Provider {
        secret_hint: "You choose it, in the Secret field of the webhook's settings.",
        event_id: Header("X-Gogs-Delivery"),
        event_type: Header("X-Gogs-Event"),
        sample_type: "push",
        ..Provider::new("gogs", "Gogs", Scheme::hex_hmac_of_body("X-Gogs-Signature").over(GITEA_PAYLOAD))
    },
    Provider {
        secret_hint: "You choose it, as the contact point's HMAC secret. Leave its two header fields empty.",
        event_type: Body("status"),
        sample_type: "firing",
        ..Provider::new(
            "grafana",
            "Grafana Alerting",
            Scheme::hex_hmac_of_body("X-Grafana-Alerting-Signature"),
        )
    },
    Provider {
        secret_hint: "It is the webhook's secret key.",
        event_type: Header("X-HelpScout-Event"),
        sample_type: "convo.created",
        ..Provider::new(
            "helpscout",
            "Help Scout",
            Scheme::hex_hmac_of_body("X-HelpScout-Signature").base64().hashed_with(Hash::Sha1),
        )
    },
    Provider {
        secret_hint: "You choose it, or Heroku shows it once when the webhook is created.",
        event_type: Body("resource"),
        sample_type: "release",
        ..Provider::new("heroku", "Heroku", Scheme::hex_hmac_of_body("Heroku-Webhook-Hmac-SHA256").base64())
    },
    Provider {
        secret_hint: "You choose or generate it in an admin webhook's form. Connect and OAuth apps sign in \
            another way.",
        event_id: Header("X-Atlassian-Webhook-Identifier"),
        event_type: Body("webhookEvent"),
        sample_type: "jira:issue_created",
        confirmed: false,
        aliases: &["atlassian"],
        // An id is unique only within its site.
        event_scope: Body("timestamp"),
        ..Provider::new("jira", "Jira Cloud", Scheme::hex_hmac_of_body("X-Hub-Signature").prefixed("sha256="))
    },
    Provider {
        secret_hint: "You choose it when you create the webhook.",
        event_type: Body("kind"),
        sample_type: "flag",
        ..Provider::new("launchdarkly", "LaunchDarkly", Scheme::hex_hmac_of_body("X-LD-Signature"))
    },
    Provider {
        secret_hint: "It is the security token that Teams shows when the outgoing webhook is created.",
        event_type: Body("type"),
        sample_type: "message",
        unconfirmed_detail: Some("where its event type is"),
        aliases: &["teams"],
        // Teams posts the reply in the channel, and an error if there is none.
        reply: Some(|| Reply::json(&json!({ "type": "message", "text": "Received." }))),
        deadline_ms: 5000,
        ..Provider::new(
            "microsoft-teams",
            "Microsoft Teams outgoing webhooks",
            Scheme::hex_hmac_of_body("Authorization").prefixed("HMAC ").base64().keyed_with(KeyForm::Base64),
        )
    },
    Provider {
        secret_hint: "It is the webhook key, in the webhook settings.",
        event_id: Header("X-Webhook-ID"),
        event_type: Header("X-Topic"),
        sample_type: "payment_order",
        unconfirmed_detail: Some("where its event type is"),
        ..Provider::new("modern-treasury", "Modern Treasury", Scheme::hex_hmac_of_body("X-Signature"))
    },
    Provider {
        secret_hint: "It is the webhook's signing secret. Classic payment webhooks are not signed.",
        event_id: Body("id"),
        event_type: Body("type"),
        sample_type: "payment-link.paid",
        ..Provider::new(
            "mollie",
            "Mollie",
            Scheme::hex_hmac_of_body("").found_in(Repeated("X-Mollie-Signature")).listed(", ", "sha256="),
        )
    },
    Provider {
        secret_hint: "It is the signing key under Environment Settings, Webhooks; not the API key.",
        event_type: Body("type"),
        sample_type: "sync",
        dropped_on_refresh: &["X-Nango-Signature"],
        ..Provider::new("nango", "Nango", Scheme::hex_hmac_of_body("X-Nango-Hmac-Sha256"))
    },
    Provider {
        secret_hint: "Notion sends it when the subscription is created. Set awaitingSecret, and hookshelf learns \
            it for you to paste into Notion.",
        event_id: Body("id"),
        event_type: Body("type"),
        sample_type: "page.created",
        secret_comes_later: true,
        offered_secret: Body("verification_token"),
        handshake: Some(handshakes::notion),
        secret_fields: &["verification_token"],
        ..Provider::new(
            "notion",
            "Notion",
            Scheme::hex_hmac_of_body("X-Notion-Signature").prefixed("sha256="),
        )
    },
    Provider {
        secret_hint: "It is the webhook_secret that Nylas gives once the URL has passed its test. Set \
            awaitingSecret until then.",
        event_id: Body("id"),
        event_type: Body("type"),
        sample_type: "message.created",
        unconfirmed_detail: Some("where its event id and type are"),
        secret_comes_later: true,
        handshake: Some(handshakes::echo_challenge),
        ..Provider::new("nylas", "Nylas", Scheme::hex_hmac_of_body("X-Nylas-Signature"))
    },
    Provider {
        secret_hint: "It is the webhook's token.",
        event_type: Body("payload.action"),
        sample_type: "check.completed",
        unconfirmed_detail: Some("the header's name"),
        ..Provider::new("onfido", "Onfido", Scheme::hex_hmac_of_body("X-SHA2-Signature"))
    },
    Provider {
        secret_hint: "It is the webhook's secret, on Patreon's webhooks page.",
        event_type: Header("X-Patreon-Event"),
        sample_type: "members:create",
        ..Provider::new(
            "patreon",
            "Patreon",
            Scheme::hex_hmac_of_body("X-Patreon-Signature").hashed_with(Hash::Md5),
        )
    },
    Provider {
        secret_hint: "You choose it when you create the webhook.",
        event_type: Header("Pulumi-Webhook-Kind"),
        sample_type: "stack_update",
        ..Provider::new("pulumi", "Pulumi Cloud", Scheme::hex_hmac_of_body("Pulumi-Webhook-Signature"))
    },
    Provider {
        secret_hint: "It is the verifier token on the app's Webhooks page.",
        aliases: &["intuit"],
        item_types: &["/*/type"],
        ..Provider::new(
            "quickbooks",
            "QuickBooks Online",
            Scheme::hex_hmac_of_body("intuit-signature").base64(),
        )
    },
    Provider {
        secret_hint: "You choose it, as the destination's Shared Secret. Turn batching off: a batch is not signed \
            whole.",
        ..Provider::new("segment", "Segment", Scheme::hex_hmac_of_body("X-Signature").hashed_with(Hash::Sha1))
    },
    Provider {
        secret_hint: "It is sharedSecret in the API's response when the webhook is created. Set awaitingSecret \
            until then.",
        unconfirmed_detail: Some("the encoding and what is signed"),
        secret_comes_later: true,
        handshake: Some(handshakes::smartsheet),
        ..Provider::new("smartsheet", "Smartsheet", Scheme::hex_hmac_of_body("Smartsheet-Hmac-SHA256"))
    },
    Provider {
        secret_hint: "You choose it when you create the webhook.",
        aliases: &["sonarcloud"],
        ..Provider::new("sonarqube", "SonarQube", Scheme::hex_hmac_of_body("X-Sonar-Webhook-HMAC-SHA256"))
    },
    Provider {
        secret_hint: "You choose it when you create the webhook.",
        event_type: Body("action"),
        sample_type: "published",
        ..Provider::new(
            "storyblok",
            "Storyblok",
            Scheme::hex_hmac_of_body("webhook-signature").hashed_with(Hash::Sha1),
        )
    },
    Provider {
        secret_hint: "It is the Secret key under Dev space, Webhook manager.",
        event_type: Body("type"),
        sample_type: "applicantReviewed",
        confirmed: false,
        variant: Some(rules::with_sumsub_hash),
        complete_sample: Some(rules::complete_sumsub),
        ..Provider::new("sumsub", "Sumsub", Scheme::hex_hmac_of_body("X-Payload-Digest"))
    },
    Provider {
        secret_hint: "It is the webhook's signing secret.",
        event_type: Body("eventType"),
        sample_type: "FORM_RESPONSE",
        confirmed: false,
        ..Provider::new("tally", "Tally Forms", Scheme::hex_hmac_of_body("Tally-Signature").base64())
    },
    Provider {
        secret_hint: "You choose it, as the notification's Token.",
        event_type: FirstOf(&[Body("trigger"), Body("notifications.0.trigger")]),
        sample_type: "run:completed",
        aliases: &["terraform-cloud"],
        sample_body: Some(|kind, _| json!({ "notifications": [{ "trigger": kind }] }).to_string()),
        ..Provider::new(
            "terraform",
            "HCP Terraform",
            Scheme::hex_hmac_of_body("X-TFE-Notification-Signature").hashed_with(Hash::Sha512),
        )
    },
    Provider {
        secret_hint: "It is the app's client secret.",
        event_type: Body("event_name"),
        sample_type: "item:added",
        confirmed: false,
        ..Provider::new("todoist", "Todoist", Scheme::hex_hmac_of_body("X-Todoist-Hmac-SHA256").base64())
    },
    Provider {
        secret_hint: "You choose it when you create the webhook.",
        event_type: Body("resource"),
        sample_type: "messages",
        ..Provider::new(
            "webex",
            "Webex",
            Scheme::hex_hmac_of_body("X-Spark-Signature").hashed_with(Hash::Sha1),
        )
    },
    Provider {
        secret_hint: "It is the app's consumer secret, also called its API key secret.",
        aliases: &["twitter", "x"],
        handshake: Some(handshakes::x_twitter),
        ..Provider::new(
            "x-twitter",
            "X (Twitter)",
            Scheme::hex_hmac_of_body("x-twitter-webhooks-signature")
                .prefixed("sha256=")
                .base64()
                .over(&[Part::FromBody(rules::x_event)]),
        )
    },
];
