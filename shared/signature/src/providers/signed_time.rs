//! Providers that sign a time along with the body.

use super::{handshakes, rules};
use crate::Provider;
use crate::hash::{Alphabet, Hash};
use crate::key::KeyForm;
use crate::scheme::{Layout, Proof, Scheme, Separator};
use crate::source::Source::{Body, Header};
use crate::timestamp::{Place, Unit, Window};

const V1_AFTER_COMMA_OR_SPACE: Layout<'_> =
    Layout::List { separator: Separator::AnyOf { read: ", ", written: "," }, prefix: "v1=" };

pub(crate) const ROWS: &[Provider] = &[
    Provider {
        secret_hint: "Airwallex shows it under Developer, Webhooks. Each endpoint has its own.",
        event_id: Body("id"),
        event_type: Body("name"),
        sample_type: "payment_intent.succeeded",
        unconfirmed_detail: Some("where its event type is"),
        ..Provider::new(
            "airwallex",
            "Airwallex",
            Scheme::hex_hmac_of_body("x-signature").signing("{timestamp}{body}").timed_by_header(
                "x-timestamp",
                Unit::Milliseconds,
                Window::Unchecked,
            ),
        )
    },
    Provider {
        secret_hint: "It is the notification service's Token, whether it is sent itself or signs.",
        event_type: Header("X-Buildkite-Event"),
        sample_type: "build.finished",
        secret_headers: &[rules::BUILDKITE_TOKEN],
        variant: Some(rules::buildkite_token_if_unsigned),
        ..Provider::new(
            "buildkite",
            "Buildkite",
            Scheme::hex_hmac_of_body("X-Buildkite-Signature")
                .listed(",", "signature=")
                .signing("{timestamp}.{body}")
                .timed(Place::Entry("timestamp="), Unit::Seconds, Window::EitherWay(300)),
        )
    },
    Provider {
        secret_hint: "It is the API client secret.",
        event_type: Body("type"),
        sample_type: "PAYMENT_SUCCESS_WEBHOOK",
        ..Provider::new(
            "cashfree",
            "Cashfree Payments",
            Scheme::hex_hmac_of_body("x-webhook-signature")
                .base64()
                .signing("{timestamp}{body}")
                .timed_by_header("x-webhook-timestamp", Unit::Milliseconds, Window::Unchecked),
        )
    },
    Provider {
        secret_hint: "It is the webhook's secret. Older versions of Chatwoot sign nothing.",
        event_type: Body("event"),
        sample_type: "message_created",
        ..Provider::new(
            "chatwoot",
            "Chatwoot",
            Scheme::hex_hmac_of_body("X-Chatwoot-Signature")
                .prefixed("sha256=")
                .signing("{timestamp}.{body}")
                .timed_by_header("X-Chatwoot-Timestamp", Unit::Seconds, Window::Unchecked),
        )
    },
    Provider {
        secret_hint: "It is in the API's response when the webhook is set or read.",
        event_type: Body("status.state"),
        sample_type: "ready",
        ..Provider::new(
            "cloudflare-stream",
            "Cloudflare Stream",
            Scheme::hex_hmac_of_body("Webhook-Signature")
                .listed(",", "sig1=")
                .signing("{timestamp}.{body}")
                .timed(Place::Entry("time="), Unit::Seconds, Window::Unchecked),
        )
    },
    Provider {
        secret_hint: "It is the API secret.",
        event_type: Body("notification_type"),
        sample_type: "upload",
        unconfirmed_detail: Some("where its event type is"),
        variant: Some(rules::with_cloudinary_hash),
        ..Provider::new(
            "cloudinary",
            "Cloudinary",
            Scheme {
                proof: Proof::HashWithSecret(Hash::Sha1),
                ..Scheme::hex_hmac_of_body("X-Cld-Signature").signing("{body}{timestamp}").timed_by_header(
                    "X-Cld-Timestamp",
                    Unit::Seconds,
                    Window::Age(7200),
                )
            },
        )
    },
    Provider {
        secret_hint: "It is the reporting webhook's signing key.",
        event_type: Body("metric"),
        sample_type: "delivered",
        unconfirmed_detail: Some("what is signed, and its encoding"),
        aliases: &["customer.io"],
        ..Provider::new(
            "customerio",
            "Customer.io",
            Scheme::hex_hmac_of_body("X-CIO-Signature").signing("v0:{timestamp}:{body}").timed_by_header(
                "X-CIO-Timestamp",
                Unit::Seconds,
                Window::Unchecked,
            ),
        )
    },
    Provider {
        secret_hint: "ElevenLabs shows it when the webhook is created.",
        event_type: Body("type"),
        sample_type: "post_call_transcription",
        unconfirmed_detail: Some("where its event type is"),
        ..Provider::new(
            "elevenlabs",
            "ElevenLabs",
            Scheme::hex_hmac_of_body("ElevenLabs-Signature")
                .listed(",", "v0=")
                .signing("{timestamp}.{body}")
                .timed(Place::Entry("t="), Unit::Seconds, Window::Age(1800)),
        )
    },
    Provider {
        secret_hint: "It is the app's signing key. A rule's webhooks need the provider hmac, with SHA-1 and \
            base64.",
        event_type: Body("type"),
        sample_type: "inbound_received",
        unconfirmed_detail: Some("the handshake's reply"),
        handshake: Some(handshakes::front),
        ..Provider::new(
            "front",
            "Front",
            Scheme::hex_hmac_of_body("X-Front-Signature")
                .base64()
                .signing("{timestamp}:{body}")
                .timed_by_header("X-Front-Request-Timestamp", Unit::Milliseconds, Window::Unchecked),
        )
    },
    Provider {
        secret_hint: "You choose it, with the integration's webhook.",
        ..Provider::new(
            "ghost",
            "Ghost",
            Scheme::hex_hmac_of_body("X-Ghost-Signature")
                .listed(", ", "sha256=")
                .signing("{body}{timestamp}")
                .timed(Place::LastEntry("t="), Unit::Milliseconds, Window::Unchecked),
        )
    },
    Provider {
        secret_hint: "You choose it when you create the webhook.",
        unconfirmed_detail: Some("what is signed, and the time's form"),
        ..Provider::new(
            "klaviyo",
            "Klaviyo",
            Scheme::hex_hmac_of_body("Klaviyo-Signature").signing("{body}{timestamp}").timed_by_header(
                "Klaviyo-Timestamp",
                Unit::HttpDate,
                Window::Unchecked,
            ),
        )
    },
    Provider {
        secret_hint: "Knock shows it on the webhook's page.",
        event_type: Body("type"),
        sample_type: "message.delivered",
        ..Provider::new(
            "knock",
            "Knock",
            Scheme::hex_hmac_of_body("x-knock-signature")
                .listed(",", "s=")
                .base64()
                .signing("{timestamp}.{body}")
                .timed(Place::Entry("t="), Unit::Milliseconds, Window::EitherWay(300)),
        )
    },
    Provider {
        secret_hint: "It is the webhook endpoint's secret.",
        event_id: Body("id"),
        event_type: Body("type"),
        sample_type: "invoice.issued",
        ..Provider::new(
            "orb",
            "Orb",
            Scheme::hex_hmac_of_body("X-Orb-Signature")
                .listed(" ", "v1=")
                .signing("v1:{timestamp}:{body}")
                .timed_by_header("X-Orb-Timestamp", Unit::Iso8601, Window::EitherWay(300)),
        )
    },
    Provider {
        secret_hint: "Persona shows it in the Dashboard, under Webhooks.",
        event_id: Body("data.id"),
        event_type: Body("data.attributes.name"),
        sample_type: "inquiry.completed",
        ..Provider::new(
            "persona",
            "Persona",
            Scheme::hex_hmac_of_body("Persona-Signature")
                .laid_out(V1_AFTER_COMMA_OR_SPACE)
                .signing("{timestamp}.{body}")
                .timed(Place::Entry("t="), Unit::Seconds, Window::Unchecked),
        )
    },
    Provider {
        secret_hint: "It is the secret of the app's oldest active key.",
        complete_sample: Some(|sample, _, now| sample.set("time_ms", now.0.into())),
        item_types: &["/events/*/name"],
        ..Provider::new(
            "pusher",
            "Pusher Channels",
            Scheme::hex_hmac_of_body("X-Pusher-Signature").timed(
                Place::Apart(Body("time_ms")),
                Unit::Milliseconds,
                Window::EitherWay(300),
            ),
        )
    },
    Provider {
        secret_hint: "It is the webhook endpoint's secret key.",
        event_type: Body("event_type"),
        sample_type: "renewed",
        unconfirmed_detail: Some("where its event type is"),
        ..Provider::new(
            "recurly",
            "Recurly",
            Scheme::hex_hmac_of_body("recurly-signature")
                .listed(",", "")
                .signing("{timestamp}.{body}")
                .timed(Place::Entry(""), Unit::Milliseconds, Window::EitherWay(300)),
        )
    },
    Provider {
        secret_hint: "It is the API key.",
        event_type: Body("event"),
        sample_type: "call_ended",
        ..Provider::new(
            "retell",
            "Retell AI",
            Scheme::hex_hmac_of_body("X-Retell-Signature")
                .listed(",", "d=")
                .signing("{body}{timestamp}")
                .timed(Place::Entry("v="), Unit::Milliseconds, Window::EitherWay(300)),
        )
    },
    Provider {
        secret_hint: "It is the signing secret (wsk_…) in the API's response for the webhook.",
        event_type: Body("event"),
        sample_type: "ORDER_COMPLETED",
        secret_prefix: Some("wsk_"),
        ..Provider::new(
            "revolut",
            "Revolut",
            Scheme::hex_hmac_of_body("Revolut-Signature")
                .listed(",", "v1=")
                .signing("v1.{timestamp}.{body}")
                .timed_by_header("Revolut-Request-Timestamp", Unit::Milliseconds, Window::EitherWay(300)),
        )
    },
    Provider {
        secret_hint: "You choose it, under API, Webhooks.",
        ..Provider::new(
            "sanity",
            "Sanity",
            Scheme {
                alphabet: Alphabet::UrlSafeBase64,
                ..Scheme::hex_hmac_of_body("sanity-webhook-signature")
                    .laid_out(V1_AFTER_COMMA_OR_SPACE)
                    .signing("{timestamp}.{body}")
                    .timed(Place::Entry("t="), Unit::Milliseconds, Window::Unchecked)
            },
        )
    },
    Provider {
        secret_hint: "Tailscale shows it once, when the webhook is created (tskey-webhook-…).",
        secret_prefix: Some("tskey-webhook-"),
        item_types: &["/*/type"],
        ..Provider::new(
            "tailscale",
            "Tailscale",
            Scheme::hex_hmac_of_body("Tailscale-Webhook-Signature")
                .listed(",", "v1=")
                .signing("{timestamp}.{body}")
                .timed(Place::Entry("t="), Unit::Seconds, Window::Age(300)),
        )
    },
    Provider {
        secret_hint: "It is the account's public key, in the portal beside the API keys.",
        event_id: Body("data.id"),
        event_type: Body("data.event_type"),
        ..Provider::new(
            "telnyx",
            "Telnyx",
            Scheme::hex_hmac_of_body("Telnyx-Signature-Ed25519")
                .base64()
                .public_key(KeyForm::Base64Ed25519)
                .signing("{timestamp}|{body}")
                .timed_by_header("Telnyx-Timestamp", Unit::Seconds, Window::EitherWay(300)),
        )
    },
    Provider {
        secret_hint: "It is the app's client secret. TikTok Shop signs in another way.",
        event_type: Body("event"),
        sample_type: "authorization.removed",
        unconfirmed_detail: Some("where its event type is"),
        ..Provider::new(
            "tiktok",
            "TikTok for Developers",
            Scheme::hex_hmac_of_body("TikTok-Signature")
                .listed(",", "s=")
                .signing("{timestamp}.{body}")
                .timed(Place::Entry("t="), Unit::Seconds, Window::Unchecked),
        )
    },
    Provider {
        secret_hint: "It is the key given when the webhook is created, or an OAuth app's client secret.",
        event_type: Body("triggerType"),
        sample_type: "form_submission",
        unconfirmed_detail: Some("the time's unit"),
        ..Provider::new(
            "webflow",
            "Webflow",
            Scheme::hex_hmac_of_body("x-webflow-signature").signing("{timestamp}:{body}").timed_by_header(
                "x-webflow-timestamp",
                Unit::Milliseconds,
                Window::Unchecked,
            ),
        )
    },
];
