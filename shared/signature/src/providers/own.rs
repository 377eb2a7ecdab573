//! The providers whose scheme the user describes.

use super::tokens::BASIC;
use crate::scheme::Scheme;
use crate::{Provider, SchemeSettings, Setting, SettingKind};

const EVENT_ID_HEADER: Setting = Setting::optional(
    "eventIdHeader",
    "Event id header",
    "Its value is the same in each repeat of an event.",
);
const EVENT_ID_POINTER: Setting =
    Setting::optional("eventIdPointer", "Event id field", "Or else a JSON pointer to it, such as /id.");
const EVENT_TYPE_HEADER: Setting =
    Setting::optional("eventTypeHeader", "Event type header", "Such as X-Event.");
const EVENT_TYPE_POINTER: Setting =
    Setting::optional("eventTypePointer", "Event type field", "Or else a JSON pointer to it, such as /type.");

const HMAC_SETTINGS: &[Setting] = &[
    Setting::required("header", "Header", "The header that holds the signature, such as X-Signature."),
    Setting::optional("algorithm", "Algorithm", "The hash under the HMAC.")
        .one_of(&["sha256", "sha1", "sha512"]),
    Setting::optional("encoding", "Encoding", "How the signature is written.").one_of(&["hex", "base64"]),
    Setting::optional("prefix", "Prefix", "What stands before the signature, such as sha256=."),
    Setting::optional(
        "signed",
        "Signed text",
        "Such as {timestamp}.{body}. It may also have {url}, {method} and {header:Name}.",
    ),
    Setting::optional("separator", "Separator", "If the header is a list, what stands between its entries."),
    Setting::optional("timestampHeader", "Time header", "The header that holds the signed time."),
    Setting::optional(
        "timestampPrefix",
        "Time prefix",
        "Or else what stands before it in the list, such as t=.",
    ),
    Setting::optional("timestampUnit", "Time unit", "How that time is written.").one_of(&[
        "seconds",
        "milliseconds",
        "rfc3339",
    ]),
    Setting::optional("key", "Key", "How the secret becomes the key.").one_of(&["text", "hex", "base64"]),
    Setting::optional(
        "decompress",
        "Signed before gzip",
        "The signature covers the body before it was compressed.",
    )
    .of_kind(SettingKind::Boolean),
    EVENT_ID_HEADER,
    EVENT_ID_POINTER,
    EVENT_TYPE_HEADER,
    EVENT_TYPE_POINTER,
];

const TOKEN_SETTINGS: &[Setting] = &[
    Setting::optional("header", "Header", "The header that holds the token."),
    Setting::optional("queryParameter", "Query parameter", "Or else the parameter of the URL that holds it."),
    EVENT_ID_HEADER,
    EVENT_ID_POINTER,
    EVENT_TYPE_HEADER,
    EVENT_TYPE_POINTER,
];

pub(crate) const ROWS: &[Provider] = &[
    Provider {
        secret_hint: "It is the key that the sender signs each body with.",
        settings: HMAC_SETTINGS,
        check_own_settings: Some(SchemeSettings::check_as_hmac),
        ..Provider::new("hmac", "Other: HMAC of the body", Scheme::hex_hmac_of_body(""))
    },
    Provider {
        secret_hint: "It is the token's whole value, with any word such as Bearer that the sender puts first.",
        settings: TOKEN_SETTINGS,
        check_own_settings: Some(SchemeSettings::check_as_token),
        ..Provider::new("token", "Other: token in a header or the URL", Scheme::token_in(""))
    },
    Provider {
        secret_hint: "It is the user name and the password that the sender has, written as user:password.",
        settings: &[EVENT_ID_HEADER, EVENT_ID_POINTER, EVENT_TYPE_HEADER, EVENT_TYPE_POINTER],
        check_own_settings: Some(|settings| settings.check_labels("Authorization")),
        ..Provider::new("basic", "Other: Basic authentication", BASIC)
    },
];
