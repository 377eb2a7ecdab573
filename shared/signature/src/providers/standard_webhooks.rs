//! The Standard Webhooks specification, and those who follow it or send through Svix.

use hookshelf_base::{Time, Verification};
use serde_json::json;

use crate::hash::{Alphabet, Hash};
use crate::key::{Key, KeyForm};
use crate::message::Part;
use crate::provider::Handshake;
use crate::scheme::{Layout, Scheme, Separator};
use crate::source::Source::{self, Body, FirstOf, Header};
use crate::timestamp::{Place, Unit, Window};
use crate::{Provider, Reply, Request, Sample, Verifier};

const ID: Source<'_> = FirstOf(&[Header("svix-id"), Header("webhook-id")]);
const TIMESTAMP: Source<'_> = FirstOf(&[Header("svix-timestamp"), Header("webhook-timestamp")]);

pub(crate) const SCHEME: Scheme<'_> = Scheme::hex_hmac_of_body("")
    .found_in(FirstOf(&[Header("svix-signature"), Header("webhook-signature")]))
    .keyed_with(KeyForm::StandardWebhooks)
    .listed(" ", "v1,")
    .base64()
    .over(&[Part::Value(ID), Part::Text("."), Part::Timestamp, Part::Text("."), Part::Body])
    .timed(Place::Apart(TIMESTAMP), Unit::Seconds, Window::EitherWay(300));

pub(crate) const ROWS: &[Provider] = &[
    Provider {
        aliases: &["svix"],
        secret_hint: "The sender shows it on the endpoint's page, as the signing secret (whsec_…) or public \
                      key (whpk_…).",
        variant: Some(by_kind_of_key),
        event_id: ID,
        handshake: Some(reply_to_challenge),
        event_type: Body("type"),
        ..Provider::new("standard-webhooks", "Standard Webhooks", SCHEME)
    },
    Provider {
        secret_hint: "Polar shows it in the organization's settings, under Webhooks, on the endpoint's page.",
        event_id: ID,
        event_type: Body("type"),
        sample_type: "order.paid",
        ..Provider::new("polar", "Polar", SCHEME.keyed_with(KeyForm::TextOrStandardWebhooks))
    },
    Provider {
        secret_hint: "The Console shows it with the webhook endpoint (whsec_…).",
        event_id: Body("id"),
        event_type: Body("data.type"),
        sample_type: "session.status_idled",
        ..Provider::new("anthropic", "Anthropic", SCHEME)
    },
    Provider {
        secret_hint: "It is the endpoint's Signing Secret in the Dashboard, under Webhooks.",
        event_id: ID,
        event_type: Body("type"),
        sample_type: "user.created",
        variant: Some(by_kind_of_key),
        handshake: Some(reply_to_challenge),
        complete_sample: Some(as_svix),
        ..Provider::new("clerk", "Clerk", SCHEME)
    },
    Provider {
        secret_hint: "Dodo Payments shows it under Settings, Webhooks.",
        event_id: ID,
        event_type: Body("type"),
        sample_type: "payment.succeeded",
        ..Provider::new("dodo-payments", "Dodo Payments", SCHEME)
    },
    Provider {
        secret_hint: "It is the endpoint's signing secret under Settings, Webhooks.",
        event_id: ID,
        event_type: Body("event_type"),
        sample_type: "public_incident.incident_created_v2",
        unconfirmed_detail: Some("where its event type is"),
        aliases: &["incident.io"],
        ..Provider::new("incident-io", "incident.io", SCHEME)
    },
    Provider {
        secret_hint: "It is the event subscription's shared secret.",
        event_id: Body("id"),
        event_type: Body("category"),
        sample_type: "transaction.created",
        ..Provider::new("increase", "Increase", SCHEME.keyed_with(KeyForm::Text))
    },
    Provider {
        secret_hint: "It is the event subscription's secret (whsec_…).",
        event_id: ID,
        event_type: Body("event_type"),
        sample_type: "card.created",
        ..Provider::new("lithic", "Lithic", SCHEME)
    },
    Provider {
        secret_hint: "Liveblocks shows it in the dashboard, under Webhooks.",
        event_id: ID,
        event_type: Body("type"),
        sample_type: "storageUpdated",
        ..Provider::new("liveblocks", "Liveblocks", SCHEME)
    },
    Provider {
        secret_hint: "OpenAI shows it once, when the webhook endpoint is created (whsec_…).",
        event_id: ID,
        event_type: Body("type"),
        sample_type: "response.completed",
        ..Provider::new("openai", "OpenAI", SCHEME.keyed_with(KeyForm::Base64IfPrefixed))
    },
    Provider {
        secret_hint: "It is the workspace's secret on the API keys page. Older workspaces have one for each \
                      endpoint.",
        event_id: ID,
        event_type: Body("event"),
        sample_type: "bot.done",
        unconfirmed_detail: Some("where its event type is"),
        aliases: &["recall.ai"],
        ..Provider::new("recall-ai", "Recall.ai", SCHEME)
    },
    Provider {
        secret_hint: "Render shows it in the webhook's settings.",
        event_id: ID,
        event_type: Body("type"),
        sample_type: "deploy_ended",
        ..Provider::new("render", "Render", SCHEME)
    },
    Provider {
        secret_hint: "It is what GET /v1/webhooks/default/secret gives.",
        event_id: ID,
        event_type: Body("status"),
        sample_type: "succeeded",
        ..Provider::new("replicate", "Replicate", SCHEME)
    },
    Provider {
        secret_hint: "Resend shows it on the webhook's page, as the signing secret.",
        event_id: ID,
        event_type: Body("type"),
        sample_type: "email.delivered",
        variant: Some(by_kind_of_key),
        handshake: Some(reply_to_challenge),
        complete_sample: Some(as_svix),
        ..Provider::new("resend", "Resend", SCHEME)
    },
    Provider {
        secret_hint: "Supabase shows it under Authentication, Hooks (v1,whsec_…).",
        event_type: Body("metadata.name"),
        sample_type: "send-email",
        reply: Some(|| Reply::json(&json!({}))),
        deadline_ms: 5000,
        ..Provider::new(
            "supabase",
            "Supabase Auth hooks",
            SCHEME
                .keyed_with(KeyForm::Base64)
                .laid_out(Layout::List { separator: Separator::Whole(", "), prefix: "v1," }),
        )
    },
];

/// The secret's kind picks the version, so a public key is never taken for an HMAC key.
fn by_kind_of_key<'a>(
    scheme: Scheme<'a>,
    verifier: &Verifier<'a>,
    _: &Request<'_>,
) -> Result<Scheme<'a>, Verification> {
    let is_public = verifier.secret.trim().starts_with("whpk_");
    Ok(if is_public { scheme.public_key(scheme.key).listed(" ", "v1a,") } else { scheme })
}

/// Signing fills in the headers that are there, and the apps of these senders read Svix's.
fn as_svix(sample: &mut Sample, _: &Verifier<'_>, _: Time) -> Option<()> {
    sample.headers.push("svix-id", sample.headers.text("webhook-id")?.as_bytes());
    sample.headers.push("svix-timestamp", b"");
    sample.headers.push("svix-signature", b"");
    sample.headers.retain(|name| !name.starts_with("webhook-"));
    Some(())
}

/// The response is made with a derived key, so it is no signature of anything.
fn reply_to_challenge(Handshake { request, verifier, .. }: &Handshake<'_>) -> Option<Reply> {
    let challenge = request.headers.get("webhook-challenge")?;
    let Some(Key::Shared(key)) = SCHEME.key.keys(verifier.secret).ok()?.pop() else { return None };
    let derived = Hash::Sha256.hmac(&key, &["wev-v1"]);
    let response = Alphabet::Base64.encode(&Hash::Sha256.hmac(&derived, &[challenge]));
    Some(Reply::empty(204).with_header("webhook-challenge-response", format!("v1,{response}")))
}
