//! Twilio signs the URL and the decoded form, not the body's bytes.

use std::borrow::Cow;
use std::collections::BTreeSet;

use sha2::{Digest, Sha256};

use crate::base::Verification;
use crate::signature::key::{Algorithm, Encoding};
use crate::signature::scheme::{Part, Scheme, toggle_port};
use crate::signature::source::Source::{Header, Rule};
use crate::signature::{Provider, Reply, Request};

/// Far more than Twilio sends. The fields are sorted before a signature can be checked, so a
/// stranger must not set their number.
const MAX_FIELDS: usize = 10_000;

pub const TWILIO: Provider = Provider {
    secret_hint: "It is the account's Auth Token, shown on the Twilio Console's home page; not an API key's secret.",
    variant: Some(with_announced_algorithm),
    event_id: Header("I-Twilio-Idempotency-Token"),
    event_type: Rule(event_type),
    // Any other content type is Twilio's error 12300.
    reply: Some(|| Reply::typed("text/xml", "<Response/>")),
    sample_type: "received",
    sample_body: Some(|kind, serial| {
        let fields =
            [("MessageSid", &*format!("SM{serial:032x}")), ("MessageStatus", kind), ("Body", "A sample")];
        form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish()
    }),
    complete_sample: Some(|sample, _, _| {
        if !Request::new("POST", "", &sample.headers, sample.body.as_bytes()).is_form() {
            sample.query = format!("?bodySHA256={}", Encoding::Hex.encode(&Sha256::digest(&sample.body)));
        }
        Some(())
    }),
    ..Provider::new(
        "twilio",
        "Twilio",
        Scheme::hex_hmac_of_body("X-Twilio-Signature")
            .base64()
            .hashed_with(Algorithm::Sha1)
            .over(&[Part::Url(toggle_port), Part::Rule(signed_fields)]),
    )
};

fn with_announced_algorithm(
    scheme: Scheme<'static>,
    _secret: &str,
    request: &Request<'_>,
) -> Result<Scheme<'static>, Verification> {
    let Some(settings) = request.headers.text("X-Twilio-Webhooks-Signature-Settings") else {
        return Ok(scheme);
    };
    match settings.split(',').find_map(|setting| setting.trim().strip_prefix("algorithm=")) {
        Some("HMAC_SHA1") => Ok(scheme),
        Some("HMAC_SHA256") => Ok(scheme.hashed_with(Algorithm::Sha256)),
        _ => Err(Verification::MalformedSignature),
    }
}

fn signed_fields<'r>(request: &Request<'r>) -> Option<Cow<'r, [u8]>> {
    if let Some(digest) = request.query_field("bodySHA256") {
        return (digest == Encoding::Hex.encode(&Sha256::digest(request.body))).then(Cow::default);
    }
    if !(request.body.is_empty() || request.is_form()) || request.form().nth(MAX_FIELDS).is_some() {
        return None;
    }
    let sorted: BTreeSet<_> = request.form().collect();
    Some(sorted.iter().flat_map(|(name, value)| name.bytes().chain(value.bytes())).collect())
}

fn event_type(request: &Request<'_>) -> Option<String> {
    const NAMES: [&str; 3] = ["MessageStatus", "SmsStatus", "CallStatus"];
    let in_form = NAMES.iter().find_map(|name| request.form_field(name));
    in_form.or_else(|| NAMES.iter().find_map(|name| request.query_field(name))).map(Cow::into_owned)
}
