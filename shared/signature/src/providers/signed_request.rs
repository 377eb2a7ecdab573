//! Providers that sign the URL, a form's fields or chosen headers, and one that signs with RSA.

use std::borrow::Cow;

use hookshelf_base::Time;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::handshakes;
use super::rules::{join_fields, sorted_fields, sorted_form};
use crate::hash::Hash;
use crate::key::KeyForm;
use crate::message::{Part, split_url};
use crate::sample::form;
use crate::scheme::{Layout, Scheme, Separator};
use crate::settings::OneOrMore;
use crate::source::Source::{Body, Header};
use crate::timestamp::{Place, Unit, Window};
use crate::{Provider, Reply, Request, Sample, Setting, Verifier};

const CONTENTFUL_HEADERS: &str = "X-Contentful-Signed-Headers";
const CONTENTFUL_TIME: &str = "X-Contentful-Timestamp";
/// Far more than Contentful signs. Each takes a search through the headers, so a stranger must not set their number.
const MOST_SIGNED_HEADERS: usize = 64;
const LINE: Part<'_> = Part::Text("\n");

pub(crate) const ROWS: &[Provider] = &[
    Provider {
        secret_hint: "It is the signing secret under Settings, Webhooks, once request verification is on.",
        event_type: Header("X-Contentful-Topic"),
        sample_type: "ContentManagement.Entry.publish",
        unconfirmed_detail: Some("where its event type is"),
        complete_sample: Some(list_signed_headers),
        ..Provider::new(
            "contentful",
            "Contentful",
            Scheme::hex_hmac_of_body("X-Contentful-Signature")
                .over(&[
                    Part::Method,
                    LINE,
                    Part::FromUrl(contentful_path),
                    LINE,
                    Part::Rule(contentful_headers),
                    LINE,
                    Part::Body,
                ])
                .timed_by_header(CONTENTFUL_TIME, Unit::Milliseconds, Window::Younger(30)),
        )
    },
    Provider {
        aliases: &["mailchimp-transactional"],
        secret_hint: "It is the webhook's key, shown once the URL has passed its test. Set awaitingSecret until then.",
        secret_comes_later: true,
        unconfirmed_detail: Some("the handshake"),
        handshake: Some(handshakes::mandrill),
        sample_body: Some(|kind, _| {
            form([("mandrill_events", &*serde_json::json!([{ "event": kind }]).to_string())])
        }),
        item_types: &["/mandrill_events/*/event"],
        ..Provider::new(
            "mandrill",
            "Mandrill",
            Scheme::hex_hmac_of_body("X-Mandrill-Signature").base64().hashed_with(Hash::Sha1).over(&[
                Part::Url(|_| None),
                Part::FromBody(|request| Some(join_fields(&sorted_form(request)?).into())),
            ]),
        )
    },
    Provider {
        secret_hint: "It is the secret signature under Your integrations, Webhooks.",
        event_type: Body("action"),
        sample_type: "payment.updated",
        unconfirmed_detail: Some("where its event type is"),
        ..Provider::new(
            "mercadopago",
            "Mercado Pago",
            Scheme::hex_hmac_of_body("X-Signature")
                .laid_out(Layout::List { separator: Separator::Whole(","), prefix: "v1=" })
                .over(&[Part::Rule(mercadopago_ids), Part::Text("ts:"), Part::Timestamp, Part::Text(";")])
                // The body is not signed, so a proof must not last longer than it is remembered.
                .timed(
                    Place::Entry("ts="),
                    Unit::SecondsOrMilliseconds,
                    Window::Retried { late: 7 * 86_400, early: 300 },
                ),
        )
    },
    Provider {
        secret_hint: "It is the Auth Token, on the console's overview page.",
        // A voice call goes by the reply.
        reply: Some(|| Reply::typed("text/xml", "<Response/>")),
        dropped_on_refresh: &[
            "X-Plivo-Signature-Ma-V3",
            "X-Plivo-Signature-V2",
            "X-Plivo-Signature-Ma-V2",
            "X-Plivo-Signature",
        ],
        sample_body: Some(|_, serial| form([("MessageUUID", &*serial.to_string()), ("Text", "A sample")])),
        ..Provider::new(
            "plivo",
            "Plivo",
            Scheme::hex_hmac_of_body("X-Plivo-Signature-V3").listed(",", "").base64().over(&[
                Part::FromUrl(|request| request.url.split('?').next().map(|base| base.as_bytes().into())),
                Part::FromBody(plivo_fields),
                Part::Text("."),
                Part::Value(Header("X-Plivo-Signature-V3-Nonce")),
            ]),
        )
    },
    Provider {
        secret_hint: "It is the Power-Up's secret, beside its API key.",
        event_id: Body("action.id"),
        event_type: Body("action.type"),
        sample_type: "updateCard",
        unconfirmed_detail: Some("where its event id and type are"),
        handshake: Some(handshakes::any_head),
        // One action goes to the webhook of each board and card that it touches.
        event_scope: Body("model.id"),
        ..Provider::new(
            "trello",
            "Trello",
            Scheme::hex_hmac_of_body("X-Trello-Webhook")
                .base64()
                .hashed_with(Hash::Sha1)
                .signing("{body}{url}"),
        )
    },
    Provider {
        aliases: &["transferwise"],
        secret_hint: "It is the public key in Wise's documentation of webhooks, in PEM. Each environment has its own.",
        settings: &[Setting::required(
            "subscriptionId",
            "Subscription ID",
            "Wise signs for all its customers with one key, so only this keeps out the events of others. Separate \
             several with commas.",
        )],
        event_type: Body("event_type"),
        is_for_user: Some(|settings, request| {
            let sent = request.field("subscription_id");
            settings.subscription_id.iter().flat_map(OneOrMore::each).any(|own| Some(own) == sent.as_deref())
        }),
        ..Provider::new(
            "wise",
            "Wise",
            Scheme::hex_hmac_of_body("X-Signature-SHA256").base64().public_key(KeyForm::Rsa),
        )
    },
];

fn plivo_fields<'r>(request: &Request<'r>) -> Option<Cow<'r, [u8]>> {
    let query: Vec<String> =
        sorted_fields(request.query())?.iter().map(|(name, value)| format!("{name}={value}")).collect();
    let mut parts = vec![query.join("&").into_bytes(), join_fields(&sorted_form(request)?)];
    parts.retain(|part| !part.is_empty());
    Some(if parts.is_empty() { Cow::default() } else { [&b"?"[..], &parts.join(&b'.')].concat().into() })
}

fn mercadopago_ids<'r>(request: &Request<'r>) -> Option<Cow<'r, [u8]>> {
    let ids = [
        ("id", request.query_field("data.id").map(Cow::into_owned)),
        ("request-id", request.headers.text("X-Request-Id")),
    ];
    let present =
        ids.into_iter().filter_map(|(name, value)| Some((name, value.filter(|value| !value.is_empty())?)));
    Some(present.flat_map(|(name, value)| format!("{name}:{value};").into_bytes()).collect())
}

/// Its library escapes the query as `querystring.escape` does, and then the whole as `encodeURI` does.
fn contentful_path<'r>(request: &Request<'r>) -> Option<Cow<'r, [u8]>> {
    const IN_QUERY: &AsciiSet = &NON_ALPHANUMERIC
        .remove(b'-')
        .remove(b'_')
        .remove(b'.')
        .remove(b'~')
        .remove(b'!')
        .remove(b'*')
        .remove(b'\'')
        .remove(b'(')
        .remove(b')');
    let (.., target) = split_url(request.url)?;
    let once = match target.split_once('?') {
        Some((path, query)) if !query.is_empty() => {
            format!("{path}?{}", utf8_percent_encode(query, IN_QUERY))
        }
        _ => target.trim_end_matches('?').into(),
    };
    Some(once.replace('%', "%25").into_bytes().into())
}

fn contentful_headers<'r>(request: &Request<'r>) -> Option<Cow<'r, [u8]>> {
    let list = request.headers.text(CONTENTFUL_HEADERS)?.to_ascii_lowercase();
    let mut names: Vec<&str> = list.split(',').map(str::trim).take(MOST_SIGNED_HEADERS).collect();
    let always = [CONTENTFUL_HEADERS, CONTENTFUL_TIME].map(str::to_ascii_lowercase);
    names.extend(always.iter().map(String::as_str));
    names.sort_unstable();
    names.dedup();
    let pairs =
        names.iter().filter_map(|name| Some(format!("{name}:{}", request.headers.text(name)?.trim())));
    Some(pairs.collect::<Vec<_>>().join(";").into_bytes().into())
}

fn list_signed_headers(sample: &mut Sample, _: &Verifier<'_>, _: Time) -> Option<()> {
    sample
        .headers
        .push(CONTENTFUL_HEADERS, b"x-contentful-signed-headers,x-contentful-timestamp,x-contentful-topic");
    Some(())
}
