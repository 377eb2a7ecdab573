//! Twilio signs the URL and the decoded form, not the body's bytes.

use std::borrow::Cow;

use hookshelf_base::Verification;

use super::rules::{join_fields, sorted_form};
use crate::hash::{Hash, sha256_hex};
use crate::message::{Part, toggle_port};
use crate::sample::form;
use crate::scheme::Scheme;
use crate::source::Source::{Header, Rule};
use crate::{Provider, Reply, Request, Verifier};

pub(crate) const TWILIO: Provider = Provider {
    secret_hint: "It is the account's Auth Token, shown on the Twilio Console's home page; not an API key's secret.",
    variant: Some(with_announced_algorithm),
    event_id: Header("I-Twilio-Idempotency-Token"),
    event_type: Rule(event_type),
    // Any other content type is Twilio's error 12300.
    reply: Some(|| Reply::typed("text/xml", "<Response/>")),
    sample_type: "received",
    sample_body: Some(|kind, serial| {
        form([("MessageSid", &*format!("SM{serial:032x}")), ("MessageStatus", kind), ("Body", "A sample")])
    }),
    complete_sample: Some(|sample, _, _| {
        if !sample.request("").is_form() {
            sample.query = format!("?bodySHA256={}", sha256_hex(sample.body.as_bytes()));
        }
        Some(())
    }),
    deadline_ms: 15_000,
    ..Provider::new(
        "twilio",
        "Twilio",
        Scheme::hex_hmac_of_body("X-Twilio-Signature")
            .base64()
            .hashed_with(Hash::Sha1)
            .over(&[Part::Url(toggle_port), Part::FromBody(signed_fields)]),
    )
};

fn with_announced_algorithm<'a>(
    scheme: Scheme<'a>,
    _: &Verifier<'a>,
    request: &Request<'_>,
) -> Result<Scheme<'a>, Verification> {
    let settings =
        request.headers.text("X-Twilio-Webhooks-Signature-Settings").unwrap_or_default().to_ascii_uppercase();
    match settings.split(',').find_map(|setting| setting.trim().strip_prefix("ALGORITHM=")).map(str::trim) {
        None | Some("HMAC_SHA1") => Ok(scheme),
        Some("HMAC_SHA256") => Ok(scheme.hashed_with(Hash::Sha256)),
        Some(_) => Err(Verification::MalformedSignature),
    }
}

fn signed_fields<'r>(request: &Request<'r>) -> Option<Cow<'r, [u8]>> {
    if let Some(digest) = request.query_field("bodySHA256") {
        return (digest == sha256_hex(request.body)).then(Cow::default);
    }
    let mut fields = sorted_form(request)?;
    fields.dedup();
    Some(join_fields(&fields).into())
}

fn event_type(request: &Request<'_>) -> Option<String> {
    const NAMES: [&str; 3] = ["MessageStatus", "SmsStatus", "CallStatus"];
    let in_form = NAMES.iter().find_map(|name| request.form_field(name));
    in_form.or_else(|| NAMES.iter().find_map(|name| request.query_field(name))).map(Cow::into_owned)
}
