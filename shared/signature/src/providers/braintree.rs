//! Braintree posts a form with the event, as base64 of XML, and a signature for each of the merchant's keys.

use std::borrow::Cow;

use hookshelf_base::Time;

use crate::hash::{Alphabet, Hash, lenient_base64};
use crate::key::{Key, KeyForm};
use crate::message::{Message, Part};
use crate::provider::Handshake;
use crate::sample::form;
use crate::scheme::{Layout, Scheme};
use crate::source::Source::{Form, Rule};
use crate::{Provider, Reply, Request, Sample, Setting, Verifier};

const PAYLOAD: &str = "bt_payload";
const LONGEST_CHALLENGE: usize = 32;
/// Of the payload's base64. The kind comes at its start.
const READ_FOR_KIND: usize = 4096;

const SCHEME: Scheme<'_> = Scheme {
    other_message: Some(Message::Parts(&[Part::FromBody(payload), Part::Text("\n")])),
    ..Scheme::hex_hmac_of_body("")
        .found_in(Form("bt_signature"))
        .laid_out(Layout::NamedPairs)
        .hashed_with(Hash::Sha1)
        .keyed_with(KeyForm::Sha1OfText)
        .over(&[Part::FromBody(payload)])
};

pub(crate) const BRAINTREE: Provider = Provider {
    secret_hint: "It is the API private key, under Settings, API.",
    settings: &[Setting::required("publicKey", "Public key", "It is beside the private key.")],
    event_type: Rule(kind),
    variant: Some(|scheme, verifier, _| Ok(Scheme { setting: public_key(verifier), ..scheme })),
    handshake: Some(reply_to_challenge),
    sample_type: "check",
    sample_body: Some(|kind, _| format!("<notification><kind>{kind}</kind><subject/></notification>")),
    complete_sample: Some(wrap_in_form),
    ..Provider::new("braintree", "Braintree", SCHEME)
};

fn public_key<'a>(verifier: &Verifier<'a>) -> &'a str {
    verifier.settings().public_key.as_deref().unwrap_or_default()
}

/// An app must not be able to read a second field of the name, nor a stranger to pass a challenge off as an event.
fn payload<'r>(request: &Request<'r>) -> Option<Cow<'r, [u8]>> {
    let mut payloads = request.form().filter(|(name, _)| name == PAYLOAD);
    let (_, payload) = payloads.next().filter(|_| payloads.next().is_none())?;
    (payload.len() > LONGEST_CHALLENGE).then(|| payload.into_owned().into_bytes().into())
}

fn kind(request: &Request<'_>) -> Option<String> {
    let start: String =
        request.form_field(PAYLOAD)?.chars().filter(|c| !c.is_whitespace()).take(READ_FOR_KIND).collect();
    let xml = lenient_base64(&start)?;
    Some(String::from_utf8_lossy(&xml).split_once("<kind>")?.1.split_once("</kind>")?.0.trim().into())
}

fn signature(verifier: &Verifier<'_>, text: &str) -> Option<String> {
    let Key::Shared(key) = SCHEME.key.keys(verifier.secret).ok()?.pop()? else { return None };
    Some(format!("{}|{}", public_key(verifier), Alphabet::Hex.encode(&Hash::Sha1.hmac(&key, &[text]))))
}

/// The reply is made with the key that signs events, so only a short run of hex digits gets one.
fn reply_to_challenge(Handshake { request, verifier, .. }: &Handshake<'_>) -> Option<Reply> {
    let challenge = request.query_field("bt_challenge").filter(|_| request.method == "GET")?;
    let is_hex = challenge.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
    let response = signature(verifier, &challenge)
        .filter(|_| is_hex && (20..=LONGEST_CHALLENGE).contains(&challenge.len()));
    Some(response.map_or(Reply::empty(400), Reply::text))
}

fn wrap_in_form(sample: &mut Sample, verifier: &Verifier<'_>, _: Time) -> Option<()> {
    let payload = format!("{}\n", Alphabet::Base64.encode(sample.body.as_bytes()));
    sample.body = form([("bt_signature", &*signature(verifier, &payload)?), (PAYLOAD, &payload)]);
    sample.headers.set("content-type", b"application/x-www-form-urlencoded");
    Some(())
}
