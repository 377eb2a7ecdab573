//! Decides whether a delivery may be re-signed and given its destination's credentials. Both depend on how it verified.

use crate::model::{
    DestinationSettings, DestinationUrl, EndpointSettings, Headers, Payload, Signing, Target, Time,
    Verification,
};
use crate::signature::{Request, Verifier};

/// What a proxy in front of hookshelf says of the URL that was called. An app that rebuilds its URL from these would
/// check a signature against another URL than the one that was signed.
const ABOUT_THE_URL: [&str; 12] = [
    "forwarded",
    "x-forwarded-proto",
    "x-forwarded-protocol",
    "x-forwarded-scheme",
    "x-forwarded-ssl",
    "x-forwarded-host",
    "x-forwarded-port",
    "x-forwarded-prefix",
    "x-original-url",
    "x-original-host",
    "x-url-scheme",
    "front-end-https",
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum SignatureState {
    Renewed,
    Kept,
    /// The original signature was kept although the scheme allows re-signing, and an app that verifies will refuse it.
    Outdated,
}

/// The URL as the app will see it. The destination's own headers have the last word, as a proxy's would.
fn url_to_sign(url: &DestinationUrl, destination: &DestinationSettings, target: &Target) -> String {
    let header = |wanted: &str| {
        destination
            .headers
            .iter()
            .find(|(name, _)| name.eq_ignore_ascii_case(wanted))
            .map(|(_, value)| value.expose().trim())
    };
    let scheme = header("x-forwarded-proto").unwrap_or(if url.is_https() { "https" } else { "http" });
    let host = header("x-forwarded-host").or(destination.host.as_deref()).unwrap_or(url.host());
    format!("{scheme}://{host}{}", url.request_target(target))
}

/// What is known of a delivery's origin, and so what may be added to it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Trust {
    pub verification: Verification,
    /// The id of the provider under which it verified.
    pub provider: Option<String>,
    /// Overrides the destination's setting.
    pub signing: Option<Signing>,
}

impl Trust {
    /// The endpoint's verifier, if the delivery passed under that same scheme. One that passed under
    /// another may have content that no signature ever covered.
    pub fn verifier<'a>(&self, endpoint: &'a EndpointSettings) -> Option<Verifier<'a>> {
        let passed = |verifier: &Verifier<'_>| {
            self.verification == Verification::Valid
                && self.provider.as_deref().is_some_and(|id| verifier.provider.checks_as(id))
        };
        endpoint.verifier().filter(passed)
    }

    pub fn refreshes(&self, destination: &DestinationSettings) -> bool {
        self.signing.unwrap_or(destination.shorthand.signing) == Signing::Refresh
    }

    /// Whether the time that it signs would be too old at any of these destinations.
    pub fn goes_stale<'d>(
        &self,
        payload: &Payload,
        endpoint: &EndpointSettings,
        destinations: impl Iterator<Item = &'d DestinationSettings>,
        now: Time,
    ) -> bool {
        self.is_stale(payload, endpoint, now) && self.keeps_signature(endpoint, destinations)
    }

    /// Whether the time that it signs is too old by now. It may read the body.
    pub(crate) fn is_stale(&self, payload: &Payload, endpoint: &EndpointSettings, now: Time) -> bool {
        let request =
            Request::new(&payload.method, payload.target.as_sent(), &payload.headers, &payload.body);
        self.verifier(endpoint).is_some_and(|verifier| verifier.is_stale(&request, now))
    }

    /// Whether any of these destinations gets the signature that it arrived with.
    pub(crate) fn keeps_signature<'d>(
        &self,
        endpoint: &EndpointSettings,
        mut destinations: impl Iterator<Item = &'d DestinationSettings>,
    ) -> bool {
        let can_resign = self.verifier(endpoint).is_some_and(|verifier| verifier.can_resign());
        destinations.any(|to| !(can_resign && self.refreshes(to)))
    }

    /// Re-signs the payload for `url`, if that is asked for and the delivery verified. Returns true if the original
    /// signature was kept although the scheme allows re-signing, and an app that verifies will refuse it.
    ///
    /// It signs the headers as they were verified: a sender can have some dropped by naming them in `Connection`.
    pub fn renew_signature(
        &self,
        payload: &mut Payload,
        url: &DestinationUrl,
        endpoint: &EndpointSettings,
        destination: &DestinationSettings,
        now: Time,
    ) -> bool {
        self.sign(payload, url, endpoint, destination, now) == SignatureState::Outdated
    }

    pub(super) fn sign(
        &self,
        payload: &mut Payload,
        url: &DestinationUrl,
        endpoint: &EndpointSettings,
        destination: &DestinationSettings,
        now: Time,
    ) -> SignatureState {
        let Some(verifier) = self.verifier(endpoint).filter(Verifier::can_resign) else {
            return SignatureState::Kept;
        };
        // The signature that arrived does not fit an edited body.
        let refreshes = self.refreshes(destination) || (self.signing.is_none() && payload.is_edited());
        let renewed = || {
            let url = url_to_sign(url, destination, &payload.target);
            let request = Request::new(&payload.method, &url, &payload.headers, &payload.body);
            destination.signer(endpoint).filter(|_| verifier.has_sound_time(&request))?.sign(&request, now)
        };
        let Some(headers) = refreshes.then(renewed).flatten() else {
            let is_outdated = verifier.signs_url() || self.is_stale(payload, endpoint, now);
            return if is_outdated { SignatureState::Outdated } else { SignatureState::Kept };
        };
        payload.headers = headers;
        if verifier.signs_url() {
            payload.headers.retain(|name| !ABOUT_THE_URL.contains(&name));
        }
        SignatureState::Renewed
    }

    /// Whether the delivery may be sent with a stored destination's credentials. It must have verified, or have been
    /// stored unchecked on an endpoint that has no provider.
    pub(crate) fn earns_credentials(&self, endpoint: &EndpointSettings) -> bool {
        self.verification == Verification::Valid
            || (self.verification == Verification::Skipped && endpoint.provider.is_none())
    }

    /// Sets the destination's own headers, which may be its credentials, if it earns them.
    pub fn add_headers(
        &self,
        headers: &mut Headers,
        endpoint: &EndpointSettings,
        destination: &DestinationSettings,
    ) {
        if self.earns_credentials(endpoint) {
            for (name, value) in &destination.headers {
                headers.set(name, value.expose().trim().as_bytes());
            }
        }
    }
}
