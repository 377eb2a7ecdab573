//! PayPal signs a checksum of the body, with a certificate that a header points to.

use std::borrow::Cow;

use hookshelf_base::{Time, Verification};

use crate::certificate::Certificate;
use crate::key::{Key, KeyForm};
use crate::message::Part;
use crate::remote::pinned;
use crate::scheme::Scheme;
use crate::source::Source::{Body, Header};
use crate::timestamp::{Unit, Window};
use crate::{KeySource, Provider, Request, Setting, Verifier};

const HOSTS: &[&str] =
    &["api.paypal.com", "api-m.paypal.com", "api.sandbox.paypal.com", "api-m.sandbox.paypal.com"];
const CERTIFICATE_URL: &str = "PayPal-Cert-Url";
const BAR: Part<'_> = Part::Text("|");

pub(crate) const PAYPAL: Provider = Provider {
    secret_hint: "It has no secret. Give the webhook's id.",
    settings: &[Setting::required(
        "webhookId",
        "Webhook ID",
        "The developer dashboard shows it beside the webhook's URL. The simulator uses the text WEBHOOK_ID.",
    )],
    event_id: Body("id"),
    event_type: Body("event_type"),
    unconfirmed_detail: Some("the hosts of its certificates"),
    variant: Some(with_webhook_id),
    key_source: Some(certificate_url),
    sender_key: Some(certificate_key),
    ..Provider::new(
        "paypal",
        "PayPal",
        Scheme::hex_hmac_of_body("PayPal-Transmission-Sig")
            .base64()
            .public_key(KeyForm::NoSecret)
            .over(&[
                Part::Value(Header("PayPal-Transmission-Id")),
                BAR,
                Part::Timestamp,
                BAR,
                Part::Setting,
                BAR,
                Part::FromBody(checksum),
            ])
            .timed_by_header("PayPal-Transmission-Time", Unit::Rfc3339, Window::Unchecked),
    )
};

fn with_webhook_id<'a>(
    scheme: Scheme<'a>,
    verifier: &Verifier<'a>,
    request: &Request<'_>,
) -> Result<Scheme<'a>, Verification> {
    match (request.headers.get("PayPal-Auth-Algo"), request.headers.get(CERTIFICATE_URL)) {
        (Some(b"SHA256withRSA"), Some(_)) => {
            Ok(Scheme { setting: verifier.settings().webhook_id.as_deref().unwrap_or_default(), ..scheme })
        }
        (Some(_), Some(_)) => Err(Verification::MalformedSignature),
        _ => Err(Verification::MissingSignature),
    }
}

fn checksum<'r>(request: &Request<'r>) -> Option<Cow<'r, [u8]>> {
    let mut crc = flate2::Crc::new();
    crc.update(request.body);
    Some(crc.sum().to_string().into_bytes().into())
}

fn certificate_url(_: &Verifier<'_>, request: &Request<'_>) -> Option<KeySource> {
    let url = pinned(&request.headers.text(CERTIFICATE_URL)?, HOSTS)?;
    let name = url.path().strip_prefix("/v1/notifications/certs/")?;
    // A server may read an escape as a way to another path.
    (!name.contains(['%', ';']) && url.query().is_none()).then(|| KeySource::at(url.into()))
}

fn certificate_key(verifier: &Verifier<'_>, _: &Request<'_>, now: Time) -> Option<Key> {
    let certificate = Certificate::from_pem(verifier.fetched?)?;
    let is_paypals = certificate.common_name()?.to_ascii_lowercase().ends_with(".paypal.com");
    certificate.rsa_key().filter(|_| is_paypals && certificate.is_in_date(now))
}
