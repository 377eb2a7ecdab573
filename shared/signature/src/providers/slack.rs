//! Slack: events come as JSON, commands and interactions as forms.

use hookshelf_base::json;
use serde_json::json;

use crate::provider::Handshake;
use crate::scheme::Scheme;
use crate::source::Source::{Body, Rule};
use crate::timestamp::{Unit, Window};
use crate::{Provider, Reply, Request};

pub(crate) const SLACK: Provider = Provider {
    secret_hint: "Slack shows it on the app's Basic Information page, as the Signing Secret.",
    event_id: Body("event_id"),
    event_type: Rule(event_type),
    // Slack shows the response to a command to the person who typed it.
    reply: Some(|| Reply::empty(200)),
    handshake: Some(handshake),
    sample_type: "app_mention",
    sample_body: Some(|kind, _| json!({ "type": "event_callback", "event": { "type": kind } }).to_string()),
    // Its older verification token, which some apps still go by.
    secret_fields: &["token"],
    reply_says_nothing: true,
    ..Provider::new(
        "slack",
        "Slack",
        Scheme::hex_hmac_of_body("X-Slack-Signature")
            .prefixed("v0=")
            .signing("v0:{timestamp}:{body}")
            .timed_by_header("X-Slack-Request-Timestamp", Unit::Seconds, Window::EitherWay(300)),
    )
};

fn event_type(request: &Request<'_>) -> Option<String> {
    match request.field("type") {
        Some(kind) if kind == "event_callback" => request.field("event.type"),
        Some(kind) => Some(kind),
        None => match request.form_field("command") {
            Some(command) => Some(command.into_owned()),
            None => json::scalar(json::member(request.form_field("payload")?.as_bytes(), "type")?),
        },
    }
}

fn handshake(&Handshake { request, verified, .. }: &Handshake<'_>) -> Option<Reply> {
    if request.form_field("ssl_check").is_some_and(|value| value == "1") {
        return Some(Reply::empty(200));
    }
    (verified && request.field("type")? == "url_verification")
        .then(|| Reply::json(&json!({ "challenge": request.field("challenge") })))
}
