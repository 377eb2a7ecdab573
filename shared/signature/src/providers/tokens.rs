//! Providers that sign nothing, and send the secret itself.

use hookshelf_base::Invalid;
use serde_json::json;

use super::handshakes;
use crate::key::KeyForm;
use crate::sample::form;
use crate::scheme::{Layout, Proof, Scheme};
use crate::source::Source::{Body, Form, Header, Joined, Query};
use crate::{Provider, Reply, SchemeSettings, Setting, SettingKind};

pub(crate) const BASIC: Scheme<'_> = Scheme {
    proof: Proof::Basic,
    ..Scheme::token_in("Authorization")
        .laid_out(Layout::Credentials("Basic "))
        .keyed_with(KeyForm::UserAndPassword)
};

const STRAVA_SETTINGS: &[Setting] = &[
    Setting::optional("queryParameter", "Query parameter", "Where the URL has the secret, if not in token."),
    Setting::optional("verifyToken", "Verify token", "You choose it, as verify_token, when you subscribe.")
        .of_kind(SettingKind::Secret),
];

pub(crate) const ROWS: &[Provider] = &[
    Provider {
        secret_hint: "You choose it, as user:password, in the webhook's settings under basic authentication.",
        event_id: Body("id"),
        event_type: Body("event_type"),
        sample_type: "subscription_created",
        // An id is unique only within its site.
        event_scope: Body("occurred_at"),
        ..Provider::new("chargebee", "Chargebee", BASIC)
    },
    Provider {
        secret_hint: "You choose it, under Notifications, Destinations.",
        event_type: Body("alert_type"),
        sample_type: "health_check_status_notification",
        unconfirmed_detail: Some("where its event type is"),
        ..Provider::new("cloudflare", "Cloudflare Notifications", Scheme::token_in("cf-webhook-auth"))
    },
    Provider {
        secret_hint: "You choose it, as the webhook's passcode.",
        event_type: Body("event_type"),
        sample_type: "FILE_UPDATE",
        complete_sample: Some(|sample, verifier, _| sample.set("passcode", verifier.secret.into())),
        secret_fields: &["passcode"],
        ..Provider::new("figma", "Figma", Scheme::token_in("").found_in(Body("passcode")))
    },
    Provider {
        secret_hint: "You choose it, as the secret hash. Version 4 of Flutterwave's API signs in another way.",
        event_type: Body("event"),
        sample_type: "charge.completed",
        ..Provider::new("flutterwave", "Flutterwave", Scheme::token_in("verif-hash"))
    },
    Provider {
        secret_hint: "You choose it, in the webhook's settings, with ASCII characters only.",
        event_type: Body("event.scope"),
        sample_type: "repo.content",
        ..Provider::new("huggingface", "Hugging Face", Scheme::token_in("X-Webhook-Secret"))
    },
    Provider {
        secret_hint: "You choose it, and add it to the URL that you give Mailchimp: ?secret=…",
        event_type: Form("type"),
        sample_type: "subscribe",
        unconfirmed_detail: Some("the token in the query, and the handshake"),
        settings: &[Setting::optional(
            "queryParameter",
            "Query parameter",
            "Where the URL has the secret, if not in secret.",
        )],
        check_own_settings: Some(check_parameter),
        handshake: Some(handshakes::any_get),
        sample_body: Some(|kind, _| form([("type", kind)])),
        ..Provider::new("mailchimp", "Mailchimp", Scheme::token_in("").found_in(Query("secret")))
    },
    Provider {
        secret_hint: "You choose it, as the event hook's authentication secret, with Authorization as its field.",
        reply: Some(|| Reply::empty(200)),
        handshake: Some(handshakes::okta),
        ..Provider::new("okta", "Okta", Scheme::token_in("Authorization"))
    },
    Provider {
        secret_hint: "You choose it, as user:password, in the webhook's basic auth credentials.",
        event_id: Header("X-PM-Webhook-Trace-Id"),
        event_type: Body("RecordType"),
        sample_type: "Delivery",
        unconfirmed_detail: Some("its event id"),
        // 35 MB of attachments, in base64.
        largest_body: 50 << 20,
        ..Provider::new("postmark", "Postmark", BASIC)
    },
    Provider {
        secret_hint: "You choose it, as the authorization header's whole value, with any word such as Bearer.",
        event_id: Body("event.id"),
        event_type: Body("event.type"),
        sample_type: "INITIAL_PURCHASE",
        ..Provider::new("revenuecat", "RevenueCat", Scheme::token_in("Authorization"))
    },
    Provider {
        secret_hint: "You choose it, and add it to the callback URL: ?token=…",
        event_type: Joined(&[Body("object_type"), Body("aspect_type")], "."),
        sample_type: "activity.create",
        settings: STRAVA_SETTINGS,
        check_own_settings: Some(check_parameter),
        handshake: Some(handshakes::strava),
        sample_body: Some(strava_event),
        ..Provider::new("strava", "Strava", Scheme::token_in("").found_in(Query("token")))
    },
    Provider {
        secret_hint: "It is the verification token, in the webhook settings.",
        event_type: Body("event"),
        sample_type: "payment.succeeded",
        ..Provider::new("xendit", "Xendit", Scheme::token_in("x-callback-token"))
    },
];

/// For a provider that has a usual place for its token, which the settings may change.
pub(crate) fn check_parameter(settings: &SchemeSettings) -> Result<(), Invalid> {
    if settings.header.is_none() && settings.query_parameter.is_none() {
        Ok(())
    } else {
        settings.check_as_token()
    }
}

fn strava_event(kind: &str, _serial: u64) -> String {
    let (object, aspect) = kind.split_once('.').unwrap_or((kind, "create"));
    json!({ "object_type": object, "aspect_type": aspect }).to_string()
}
