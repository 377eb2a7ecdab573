//! Signs a request as its provider would.

use super::key::Key;
use super::scheme::{Layout, Place, Proof, Scheme};
use super::{Request, Verifier};
use crate::base::{Headers, Time};

impl Verifier<'_> {
    /// The request's headers with a signature made at `now`. `None` if the key is a public one, or
    /// if the scheme cannot cover this request.
    pub fn sign(&self, request: &Request<'_>, now: Time) -> Option<Headers> {
        let mut headers = request.headers.clone();
        self.sign_by(&self.scheme(request).ok()?, request, now, &mut headers)?;
        for twin in self.provider.twins.iter().filter(|twin| twin.signature.read(request).is_some()) {
            self.sign_by(twin, request, now, &mut headers)?;
        }
        Some(headers)
    }

    pub fn signs_url(&self) -> bool {
        self.provider.signs_url()
    }

    /// The headers that prove a request's origin, and so say nothing true of a request with another body.
    pub(crate) fn signature_headers(&self, request: &Request<'_>) -> Vec<&str> {
        let schemes = self.scheme(request).into_iter().chain(self.provider.twins.iter().copied());
        schemes.flat_map(|scheme| scheme.signature.header_names()).collect()
    }

    /// Whether the scheme signs the content with a shared secret, and this secret is one.
    pub fn can_resign(&self) -> bool {
        self.scheme(&Request::new("POST", "", &Headers::default(), &[]))
            .is_ok_and(|scheme| scheme.can_resign())
    }

    /// Whether the provider's own library would find the request's signed time too old.
    pub fn is_stale(&self, request: &Request<'_>, now: Time) -> bool {
        let scheme = self.provider.scheme;
        scheme.timestamp.is_some_and(|timestamp| {
            let signed_at = scheme.read_offer(request).ok().and_then(|offer| offer.signed_at);
            signed_at.is_some_and(|signed_at| timestamp.exceeded(signed_at, now, None).is_some())
        })
    }

    /// Where the time is never looked at, the start of a body could be moved into it and still verify.
    pub fn has_sound_time(&self, request: &Request<'_>) -> bool {
        let scheme = self.provider.scheme;
        scheme.timestamp.is_none() || scheme.read_offer(request).is_ok_and(|offer| offer.signed_at.is_some())
    }

    fn sign_by(
        &self,
        scheme: &Scheme<'_>,
        request: &Request<'_>,
        now: Time,
        headers: &mut Headers,
    ) -> Option<()> {
        let keys = scheme.key.keys(self.secret).ok()?;
        let Key::Shared(key) = keys.first()? else { return None };
        let mut value = Vec::new();
        let mut signed_at = String::new();
        if let Some(timestamp) = scheme.timestamp {
            signed_at = timestamp.unit.format(now);
            match (timestamp.place, scheme.layout) {
                (Place::Entry(prefix), Layout::List { separator, .. }) => {
                    value.extend(format!("{prefix}{signed_at}{separator}").bytes());
                }
                (Place::Entry(_), Layout::Prefixed(_)) => return None,
                (Place::Apart(source), _) => source.write(headers, signed_at.as_bytes()),
            }
        }
        value.extend(scheme.layout.prefix().bytes());
        match scheme.proof {
            Proof::Hmac(algorithm) => {
                let message = scheme.signed_bytes(request, request.url, signed_at.as_bytes())?;
                value.extend(scheme.encoding.encode(&algorithm.hmac(key, &message)).bytes());
            }
            Proof::Token => value.extend(key),
            Proof::PublicKey => return None,
        }
        // A secret may hold what a header cannot.
        value.iter().all(|byte| !byte.is_ascii_control()).then(|| scheme.signature.write(headers, &value))
    }
}
