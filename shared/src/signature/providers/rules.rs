//! The odd rule that a row of the table points to.

use std::borrow::Cow;

use serde_json::json;
use sha2::{Digest, Sha256};

use crate::base::Time;
use crate::signature::key::Encoding;
use crate::signature::{Request, Sample};

/// Gitea signs the JSON, wherever it then puts it.
pub fn gitea_payload<'r>(request: &Request<'r>) -> Option<Cow<'r, [u8]>> {
    // The signature covers one field, so an app must not be able to read another in its place.
    if request.form().nth(1).is_some() {
        return None;
    }
    let in_query = || request.query_field("payload").filter(|_| request.body.is_empty());
    let field = request.form_field("payload").or_else(in_query);
    Some(field.map_or(request.body.into(), |json| json.into_owned().into_bytes().into()))
}

/// HubSpot's library signs the URL as it is; its documentation decodes these characters first.
pub fn hubspot_url(url: &str) -> Option<String> {
    let decode = |url: String, c: char| url.replace(&format!("%{:02X}", u32::from(c)), &c.to_string());
    url.contains('%').then(|| ":/?@!$'()*,;".chars().fold(url.to_owned(), decode))
}

/// Stripe may add the ends of the body's hash and of the secret to its header, unsigned.
pub fn stripe_clue(request: &Request<'_>, secret: &str) -> Option<&'static str> {
    let header = request.headers.text("Stripe-Signature")?;
    let hint = |prefix: &str| header.split(',').find_map(|entry| entry.strip_prefix(prefix));
    if hint("payload=").is_some_and(|end| !Encoding::Hex.encode(&Sha256::digest(request.body)).ends_with(end))
    {
        return Some(
            "The header's own hint says that the body was changed on the way, so look for a proxy that rewrites it.",
        );
    }
    let end = hint("secret=")?.rsplit('*').next().filter(|end| end.len() == 4)?;
    (!secret.ends_with(end))
        .then_some("The header's own hint says that Stripe signed with a secret that ends differently.")
}

/// A batch without events would be a handshake.
pub fn batch_of_one(kind: &str, _serial: u64) -> String {
    json!({ "events": [{ "type": kind }] }).to_string()
}

/// Shopify's library refuses a request without these.
pub fn complete_shopify(sample: &mut Sample, _secret: &str, _now: Time) -> Option<()> {
    sample.headers.push("X-Shopify-Shop-Domain", b"sample.myshopify.com");
    sample.headers.push("X-Shopify-API-Version", b"unstable");
    Some(())
}

pub fn complete_twitch(sample: &mut Sample, _secret: &str, _now: Time) -> Option<()> {
    sample.headers.push("Twitch-Eventsub-Message-Type", b"notification");
    Some(())
}
