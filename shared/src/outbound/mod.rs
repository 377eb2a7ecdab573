//! The request that a destination gets for a stored one.

use bytes::Bytes;

use crate::model::{
    DeliveryId, DestinationSettings, DestinationUrl, EndpointSettings, Headers, Payload, Signing, Target,
    Time, Verification,
};
use crate::signature::{Request, Verifier};

pub const SAMPLE_HEADER: &str = "x-hookshelf-sample";

/// They describe the connection that brought the request, or are set anew for the one that relays it.
const NOT_RELAYED: [&str; 12] = [
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
    "host",
    "content-length",
    "expect",
];

#[derive(Clone, Debug)]
pub struct Outbound {
    pub method: String,
    pub url: DestinationUrl,
    /// As it arrived; its sub-path and query go after the URL's own.
    pub target: Target,
    pub headers: Headers,
    pub body: Bytes,
    /// Whether an app that verifies must refuse it: it signs a time long past, or another URL.
    pub is_outdated: bool,
}

/// What is known of a delivery's origin, and so what may be added to it.
#[derive(Clone, Debug)]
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
            self.verification == Verification::Valid && self.provider.as_deref() == Some(verifier.provider.id)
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
        mut destinations: impl Iterator<Item = &'d DestinationSettings>,
        now: Time,
    ) -> bool {
        let request = Request::new(&payload.method, "", &payload.headers, &payload.body);
        self.verifier(endpoint).is_some_and(|verifier| {
            destinations.any(|to| verifier.is_stale(&request, self.refreshes(to), now))
        })
    }
}

impl Outbound {
    pub fn new(payload: Payload, url: DestinationUrl, delivery: DeliveryId, attempt: u32) -> Self {
        let mut headers = end_to_end(&payload.headers);
        headers.push("x-hookshelf-delivery", delivery.to_string().as_bytes());
        headers.push("x-hookshelf-attempt", attempt.to_string().as_bytes());
        if payload.headers.get("x-hookshelf-delivery").is_some() {
            headers.push("x-hookshelf-hops", payload.headers.hops().saturating_add(1).to_string().as_bytes());
        }
        if let (None, Some(mark)) = (&payload.remote_address, payload.headers.get(SAMPLE_HEADER)) {
            headers.push(SAMPLE_HEADER, mark);
        }
        Self {
            method: payload.method,
            url,
            target: payload.target,
            headers,
            body: payload.body,
            is_outdated: false,
        }
    }

    /// Adds what the destination asks for and the delivery has earned.
    pub fn vouch(
        &mut self,
        trust: &Trust,
        endpoint: &EndpointSettings,
        destination: &DestinationSettings,
        now: Time,
    ) {
        if trust.verification == Verification::Valid
            || (trust.verification == Verification::Skipped && endpoint.provider.is_none())
        {
            for (name, value) in &destination.headers {
                self.headers.set(name, value.expose().trim().as_bytes());
            }
        }
        let Some(verifier) = trust.verifier(endpoint) else { return };
        let url = self.url.called(&self.target);
        let request = Request::new(&self.method, &url, &self.headers, &self.body);
        let signer = destination.shorthand.signer(endpoint).filter(|_| trust.refreshes(destination));
        match signer.and_then(|signer| signer.sign(&request, now)) {
            Some(headers) => self.headers = headers,
            None => {
                self.is_outdated = verifier.can_resign()
                    && (verifier.provider.signs_url() || verifier.is_stale(&request, false, now))
            }
        }
    }
}

/// The headers that are meant for the app rather than for a relay.
pub fn end_to_end(received: &Headers) -> Headers {
    let named_by_connection: Vec<&[u8]> = received
        .all("connection")
        .flat_map(|value| value.split(|byte| *byte == b','))
        .map(<[u8]>::trim_ascii)
        .collect();
    let mut headers = received.clone();
    headers.retain(|name| {
        is_relayed(name)
            && !named_by_connection.iter().any(|named| named.eq_ignore_ascii_case(name.as_bytes()))
    });
    headers
}

/// `name` is in lower case.
pub fn is_relayed(name: &str) -> bool {
    !NOT_RELAYED.contains(&name) && !name.starts_with("x-hookshelf-")
}

#[cfg(test)]
mod tests;
