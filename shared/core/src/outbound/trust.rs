//! Decides whether a delivery may be re-signed and given its destination's credentials. Both depend on how it verified.

use hookshelf_base::{Headers, Signing, Time, Verification};
use hookshelf_signature::{Request, Verifier};

use super::Recipient;
use crate::model::{DestinationSettings, DestinationUrl, EndpointSettings, Payload, Target};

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

/// The statuses with which apps refuse a signature.
pub const SIGNATURE_REFUSALS: [u16; 3] = [400, 401, 403];

/// What has happened to a delivery that bears on its signature.
#[derive(Clone, Copy, Debug)]
pub struct Journey {
    pub arrived_at: Time,
    /// A script has replaced its body.
    pub has_new_body: bool,
    /// The app has responded to it with one of [`SIGNATURE_REFUSALS`]. Set only where the scheme signs the URL.
    pub was_refused: bool,
}

/// How the time that a request signs looks to the provider's library.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Age {
    #[default]
    Fresh,
    Stale,
    StaleOnArrival,
}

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
    /// The id of the provider under which it verified or, if it was refused, whose signature it carries.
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

    fn signing(&self, destination: &DestinationSettings) -> Signing {
        self.signing.unwrap_or(destination.signing)
    }

    /// It may read the body.
    pub fn age(&self, payload: &Payload, endpoint: &EndpointSettings, arrived_at: Time, now: Time) -> Age {
        let request =
            Request::new(&payload.method, payload.target.as_sent(), &payload.headers, &payload.body);
        let arrived_at = payload.target.batch_arrival().unwrap_or(arrived_at);
        match self.verifier(endpoint).filter(|verifier| verifier.is_stale(&request, now)) {
            Some(verifier) if verifier.is_stale(&request, arrived_at) => Age::StaleOnArrival,
            Some(_) => Age::Stale,
            None => Age::Fresh,
        }
    }

    /// Whether any of these destinations would get a signed time that is too old.
    pub fn goes_stale<'d>(
        &self,
        age: Age,
        endpoint: &EndpointSettings,
        mut destinations: impl Iterator<Item = &'d DestinationSettings>,
    ) -> bool {
        let is_renewed = |to: &DestinationSettings| {
            let signing = self.signing(to);
            let is_asked_for = signing == Signing::Refresh || (signing, age) == (Signing::Auto, Age::Stale);
            to.signing == Signing::StandardWebhooks || (is_asked_for && to.signer(endpoint).is_some())
        };
        age != Age::Fresh && !destinations.all(is_renewed)
    }

    /// Whether its signature covers hookshelf's URL, and a refusal by the app would lead to one for the app's own.
    pub fn can_sign_for_other_url(
        &self,
        endpoint: &EndpointSettings,
        destination: &DestinationSettings,
    ) -> bool {
        self.signing(destination) == Signing::Auto
            && self.verifier(endpoint).is_some_and(|verifier| verifier.signs_url())
            && destination.signer(endpoint).is_some()
    }

    /// Gives the payload the signature that it is to go with. An item of a batch that gets no new one goes without.
    pub(super) fn sign(
        &self,
        payload: &mut Payload,
        recipient: &Recipient,
        journey: Journey,
        now: Time,
    ) -> SignatureState {
        let state = self.renew(payload, recipient, journey, now);
        let is_void = payload.is_item() && state != SignatureState::Renewed;
        let Some(verifier) =
            recipient.endpoint.settings.verifier().filter(|it| is_void && it.provider.signs_whole_body())
        else {
            return state;
        };
        let request = Request::new(&payload.method, "", &payload.headers, &payload.body);
        let void: Vec<String> =
            verifier.signature_headers(&request).iter().map(|name| name.to_ascii_lowercase()).collect();
        payload.headers.retain(|name| !void.iter().any(|void| void == name));
        SignatureState::Kept
    }

    /// Re-signs the payload for `url`, if the delivery verified and `signing` calls for it.
    ///
    /// It signs the headers as they were verified: a sender can have some dropped by naming them in `Connection`.
    fn renew(
        &self,
        payload: &mut Payload,
        Recipient { endpoint, destination, url }: &Recipient,
        Journey { arrived_at, has_new_body, was_refused }: Journey,
        now: Time,
    ) -> SignatureState {
        let (endpoint, destination) = (&endpoint.settings, &destination.settings);
        let Some(verifier) = self.verifier(endpoint).filter(Verifier::can_resign) else {
            return SignatureState::Kept;
        };
        let arrived =
            Request::new(&payload.method, payload.target.as_sent(), &payload.headers, &payload.body);
        let arrived_at = payload.target.batch_arrival().unwrap_or(arrived_at);
        let own_url = || Some(url_to_sign(url, destination, &payload.target));
        let signed_url = match self.signing(destination) {
            Signing::Refresh => own_url(),
            // The signature that arrived does not fit an edited body.
            _ if payload.is_edited() && self.signing != Some(Signing::Original) => own_url(),
            // The one that arrived was the whole batch's.
            _ if payload.is_item() && !(has_new_body || was_refused) => payload
                .target
                .signed_url()
                .or_else(own_url)
                .filter(|_| verifier.was_fresh(&arrived, arrived_at)),
            Signing::Original if !payload.is_item() => None,
            // The app would have refused a request that was stale already, and must not get it made fresh.
            _ if has_new_body || was_refused => {
                own_url().filter(|_| verifier.was_fresh(&arrived, arrived_at))
            }
            Signing::Auto if verifier.has_aged(&arrived, arrived_at, now) => {
                payload.target.signed_url().or_else(own_url)
            }
            _ => None,
        };
        let renew = |url: &String| {
            let request = Request::new(&payload.method, url, &payload.headers, &payload.body);
            destination.signer(endpoint).filter(|_| verifier.has_sound_time(&request))?.sign(&request, now)
        };
        let Some(headers) = signed_url.as_ref().and_then(renew) else {
            let is_outdated = verifier.signs_url() || verifier.is_stale(&arrived, now);
            return if is_outdated { SignatureState::Outdated } else { SignatureState::Kept };
        };
        payload.headers = headers;
        if verifier.signs_url() && signed_url != payload.target.signed_url() {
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
    pub(crate) fn add_headers(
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
