//! Signs a verified delivery by the Standard Webhooks specification, so that an app checks one scheme for all providers.

use hookshelf_base::{Headers, Invalid, Secret, Time};
use hookshelf_signature::{Provider, Request, Verifier};

use super::Outbound;
use crate::model::{DeliveryId, DestinationSettings, EndpointSettings};

const SIGNATURE: &str = "webhook-signature";

/// The specification's headers, with this `webhook-id`. `None` if the secret cannot be a key.
fn signed(secret: &Secret, id: &str, body: &[u8], now: Time) -> Option<Headers> {
    let headers = Headers::from_iter([("webhook-id", id)]);
    Verifier::new(Provider::find("standard-webhooks")?, secret.expose())
        .sign(&Request::new("POST", "", &headers, body), now)
}

pub(crate) fn check(destination: &DestinationSettings, endpoint: &EndpointSettings) -> Result<(), Invalid> {
    if endpoint.provider.is_none() {
        return Err(Invalid::new(
            "signing",
            "standard-webhooks needs a provider, since only what has verified is signed",
        ));
    }
    let current = ("signingSecret", destination.signing_secret.as_ref());
    let previous =
        destination.previous_signing_secret.as_ref().map(|secret| ("previousSigningSecret", Some(secret)));
    for (field, secret) in [current].into_iter().chain(previous) {
        if secret
            .filter(|it| it.expose().len() <= 4096)
            .and_then(|it| signed(it, "msg", b"", Time(0)))
            .is_none()
        {
            return Err(Invalid::new(
                field,
                "must be whsec_ and a key in base64, as from `echo whsec_$(openssl rand -base64 32)`",
            ));
        }
    }
    Ok(())
}

/// A sender's own headers of this scheme would pass for hookshelf's, and Svix's libraries prefer theirs.
pub(super) fn remove_senders_own(headers: &mut Headers) {
    headers.retain(|name| {
        let field = name.strip_prefix("webhook-").or(name.strip_prefix("svix-"));
        !matches!(field, Some("id" | "timestamp" | "signature"))
    });
}

/// `payload` names the request, and so is the same for each retry and each replay.
pub(super) fn sign(
    outbound: &mut Outbound,
    destination: &DestinationSettings,
    payload: DeliveryId,
    now: Time,
) {
    let secrets = destination.signing_secret.iter().chain(&destination.previous_signing_secret);
    let all: Vec<Headers> =
        secrets.filter_map(|secret| signed(secret, &format!("msg_{payload}"), &outbound.body, now)).collect();
    for (name, value) in all.iter().take(1).flat_map(Headers::iter) {
        outbound.headers.set(name, value);
    }
    let signatures: Vec<&[u8]> = all.iter().filter_map(|headers| headers.get(SIGNATURE)).collect();
    outbound.headers.set(SIGNATURE, &signatures.join(&b' '));
}
