//! Functions for the providers whose rules cannot be expressed as data in a table.

use std::borrow::Cow;

use hookshelf_base::{Time, Verification};

use super::standard_webhooks;
use crate::hash::{Hash, same_secret, sha256_hex};
use crate::scheme::{Proof, Scheme};
use crate::{Request, Sample, Verifier};

pub(crate) const BUILDKITE_TOKEN: &str = "X-Buildkite-Token";
const SUMSUB_HASH: &str = "X-Payload-Digest-Alg";
/// Far more than a provider sends. The fields are sorted before a signature can be checked, so a
/// stranger must not set their number.
const MOST_FIELDS: usize = 10_000;

type Field<'r> = (Cow<'r, str>, Cow<'r, str>);
type Chosen<'a> = Result<Scheme<'a>, Verification>;

/// By name, and then by value.
pub(crate) fn sorted_fields<'r>(fields: form_urlencoded::Parse<'r>) -> Option<Vec<Field<'r>>> {
    let mut sorted: Vec<Field<'r>> = fields.take(MOST_FIELDS + 1).collect();
    sorted.sort_unstable();
    (sorted.len() <= MOST_FIELDS).then_some(sorted)
}

/// `None` if the body is not a form, and so would be covered by nothing.
pub(crate) fn sorted_form<'r>(request: &Request<'r>) -> Option<Vec<(Cow<'r, str>, Cow<'r, str>)>> {
    sorted_fields(request.form()).filter(|_| request.body.is_empty() || request.is_form())
}

pub(crate) fn join_fields(fields: &[Field<'_>]) -> Vec<u8> {
    fields.iter().flat_map(|(name, value)| name.bytes().chain(value.bytes())).collect()
}

/// X's handshake signs any text without a brace, so only a body with one can be an event.
pub(crate) fn x_event<'r>(request: &Request<'r>) -> Option<Cow<'r, [u8]>> {
    request.body.contains(&b'{').then_some(request.body.into())
}

pub(crate) fn buildkite_token_if_unsigned<'a>(
    scheme: Scheme<'a>,
    _: &Verifier<'a>,
    request: &Request<'_>,
) -> Chosen<'a> {
    let is_unsigned =
        scheme.signature.read(request).is_none() && request.headers.get(BUILDKITE_TOKEN).is_some();
    Ok(if is_unsigned { Scheme::token_in(BUILDKITE_TOKEN) } else { scheme })
}

/// A signing token makes GitLab follow Standard Webhooks. A secret token that merely looks like one is still
/// sent itself.
pub(crate) fn gitlab_signing_token<'a>(
    scheme: Scheme<'a>,
    verifier: &Verifier<'a>,
    request: &Request<'_>,
) -> Chosen<'a> {
    let signed = standard_webhooks::SCHEME;
    let is_signed = verifier.secret.trim().starts_with("whsec_")
        && signed.key.keys(verifier.secret).is_ok()
        && scheme.signature.read(request).is_none_or(|token| {
            !same_secret(&token, verifier.secret.as_bytes()) && signed.signature.read(request).is_some()
        });
    Ok(if is_signed { signed } else { scheme })
}

pub(crate) fn with_cloudinary_hash<'a>(
    scheme: Scheme<'a>,
    _: &Verifier<'a>,
    request: &Request<'_>,
) -> Chosen<'a> {
    let is_long = scheme.signature.read(request).is_some_and(|digest| digest.len() == 64);
    Ok(if is_long { Scheme { proof: Proof::HashWithSecret(Hash::Sha256), ..scheme } } else { scheme })
}

pub(crate) fn with_sumsub_hash<'a>(
    scheme: Scheme<'a>,
    _: &Verifier<'a>,
    request: &Request<'_>,
) -> Chosen<'a> {
    match request.headers.get(SUMSUB_HASH) {
        None | Some(b"HMAC_SHA256_HEX") => Ok(scheme),
        Some(b"HMAC_SHA512_HEX") => Ok(scheme.hashed_with(Hash::Sha512)),
        Some(b"HMAC_SHA1_HEX") => Ok(scheme.hashed_with(Hash::Sha1)),
        Some(_) => Err(Verification::MalformedSignature),
    }
}

pub(crate) fn complete_sumsub(sample: &mut Sample, _: &Verifier<'_>, _: Time) -> Option<()> {
    sample.headers.push(SUMSUB_HASH, b"HMAC_SHA256_HEX");
    Some(())
}

/// Gitea signs the JSON, wherever it then puts it.
pub(crate) fn gitea_payload<'r>(request: &Request<'r>) -> Option<Cow<'r, [u8]>> {
    // The signature covers one field, so an app must not be able to read another in its place.
    if request.form().nth(1).is_some() {
        return None;
    }
    let in_query = || request.query_field("payload").filter(|_| request.body.is_empty());
    let field = request.form_field("payload").or_else(in_query);
    Some(field.map_or(request.body.into(), |json| json.into_owned().into_bytes().into()))
}

/// HubSpot's library signs the URL as it is; its documentation decodes these characters first.
pub(crate) fn hubspot_url(url: &str) -> Option<String> {
    let decode = |url: String, c: char| url.replace(&format!("%{:02X}", u32::from(c)), &c.to_string());
    url.contains('%').then(|| ":/?@!$'()*,;".chars().fold(url.to_owned(), decode))
}

/// Stripe may add the ends of the body's hash and of the secret to its header, unsigned.
pub(crate) fn stripe_clue(request: &Request<'_>, secret: &str) -> Option<&'static str> {
    let header = request.headers.text("Stripe-Signature")?;
    let hint = |prefix: &str| header.split(',').find_map(|entry| entry.strip_prefix(prefix));
    if hint("payload=").is_some_and(|end| !sha256_hex(request.body).ends_with(end)) {
        return Some(
            "The header's own hint says that the body was changed on the way, so look for a proxy that rewrites it.",
        );
    }
    let end = hint("secret=")?.rsplit('*').next().filter(|end| end.len() == 4)?;
    (!secret.ends_with(end))
        .then_some("The header's own hint says that Stripe signed with a secret that ends differently.")
}

/// Shopify's library refuses a request without these.
pub(crate) fn complete_shopify(sample: &mut Sample, _: &Verifier<'_>, _: Time) -> Option<()> {
    sample.headers.push("X-Shopify-Shop-Domain", b"sample.myshopify.com");
    sample.headers.push("X-Shopify-API-Version", b"unstable");
    Some(())
}

pub(crate) fn complete_twitch(sample: &mut Sample, _: &Verifier<'_>, _: Time) -> Option<()> {
    sample.headers.push("Twitch-Eventsub-Message-Type", b"notification");
    Some(())
}
