//! Amazon SNS signs fields of the body with a certificate that the message itself points to.

use std::borrow::Cow;

use hookshelf_base::{Invalid, Verification};

use crate::certificate::Certificate;
use crate::hash::Hash;
use crate::key::KeyForm;
use crate::message::Part;
use crate::remote::pinned;
use crate::scheme::{Proof, Scheme};
use crate::source::Source::Body;
use crate::{KeySource, Provider, Request, SchemeSettings, Setting, Verifier};

const NOTIFICATION: &[&str] = &["Message", "MessageId", "Subject", "Timestamp", "TopicArn", "Type"];
const CONFIRMATION: &[&str] =
    &["Message", "MessageId", "SubscribeURL", "Timestamp", "Token", "TopicArn", "Type"];

pub(crate) const AWS_SNS: Provider = Provider {
    aliases: &["sns", "amazon-sns", "amazon-ses"],
    secret_hint: "It has no secret. Give the topic's ARN, and turn raw message delivery off, since that is not signed.",
    settings: &[Setting::required(
        "topicArn",
        "Topic ARN",
        "Such as arn:aws:sns:us-east-1:123456789012:orders.",
    )],
    check_own_settings: Some(|settings| {
        let problem = "must be a topic's ARN, such as arn:aws:sns:us-east-1:123456789012:orders";
        regional_host(settings).map(drop).ok_or_else(|| Invalid::new("scheme.topicArn", problem))
    }),
    event_id: Body("MessageId"),
    event_type: Body("Type"),
    variant: Some(by_signature_version),
    is_for_user: Some(|settings, request| {
        settings.topic_arn.is_some() && request.field("TopicArn") == settings.topic_arn
    }),
    key_source: Some(certificate_url),
    sender_key: Some(|verifier, _, _| Certificate::from_pem(verifier.fetched?)?.rsa_key()),
    confirmation_url: Some(subscribe_url),
    ..Provider::new(
        "aws-sns",
        "Amazon SNS",
        Scheme::hex_hmac_of_body("")
            .found_in(Body("Signature"))
            .base64()
            .public_key(KeyForm::NoSecret)
            .over(&[Part::FromBody(signed_fields)]),
    )
};

/// Amazon's own libraries take any label for a region, and so would trust a bucket that is named `sns`.
fn regional_host(settings: &SchemeSettings) -> Option<String> {
    let parts: Vec<&str> = settings.topic_arn.as_deref()?.split(':').collect();
    let ["arn", partition, "sns", region, _account, _topic] = parts[..] else { return None };
    let (words, number) = region.rsplit_once('-')?;
    let is_region =
        words.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'-') && number.parse::<u8>().is_ok();
    let ending = match partition {
        "aws-cn" => "com.cn",
        "aws-eusc" => "eu",
        _ => "com",
    };
    is_region.then(|| format!("sns.{region}.amazonaws.{ending}"))
}

fn by_signature_version<'a>(
    scheme: Scheme<'a>,
    _: &Verifier<'a>,
    request: &Request<'_>,
) -> Result<Scheme<'a>, Verification> {
    match request.field("SignatureVersion").as_deref() {
        Some("1") => Ok(Scheme { proof: Proof::PublicKey(Hash::Sha1), ..scheme }),
        Some("2") => Ok(scheme),
        _ if scheme.signature.read(request).is_none() => Err(Verification::MissingSignature),
        _ => Err(Verification::MalformedSignature),
    }
}

fn signed_fields<'r>(request: &Request<'r>) -> Option<Cow<'r, [u8]>> {
    let names = match request.field("Type")?.as_str() {
        "Notification" => NOTIFICATION,
        "SubscriptionConfirmation" | "UnsubscribeConfirmation" => CONFIRMATION,
        _ => return None,
    };
    let mut signed = String::new();
    for name in names {
        // Read whole, since a message may be longer than other fields that hookshelf looks at.
        let value: Option<String> = serde_json::from_str(request.json_field(name).unwrap_or("null")).ok()?;
        match value {
            // A line break would let the end of a signed message pass for the fields after it.
            Some(value) if *name != "Message" && value.contains(['\n', '\r']) => return None,
            Some(value) => signed.extend([name, "\n", &value, "\n"]),
            None if *name == "Subject" => {}
            None => return None,
        }
    }
    Some(signed.into_bytes().into())
}

fn certificate_url(verifier: &Verifier<'_>, request: &Request<'_>) -> Option<KeySource> {
    let url = pinned(&request.field("SigningCertURL")?, &[&regional_host(verifier.settings())?])?;
    (url.path().ends_with(".pem") && url.query().is_none()).then(|| KeySource::at(url.into()))
}

/// That of an `UnsubscribeConfirmation` would subscribe again.
fn subscribe_url(settings: &SchemeSettings, request: &Request<'_>) -> Option<String> {
    request.field("Type").filter(|kind| kind == "SubscriptionConfirmation")?;
    pinned(&request.field("SubscribeURL")?, &[&regional_host(settings)?]).map(String::from)
}
