//! Signs a request as its provider would.

use hookshelf_base::{Headers, Time};

use super::hash::Alphabet;
use super::key::Key;
use super::scheme::{Layout, Proof, Scheme};
use super::timestamp::{Place, Timestamp, Window};
use super::{Request, Verifier};

impl<'a> Verifier<'a> {
    /// The request's headers with a signature made at `now`. `None` if the key is a public one, or
    /// if the scheme cannot cover this request.
    pub fn sign(&self, request: &Request<'_>, now: Time) -> Option<Headers> {
        self.with_signed_body(request, |request| {
            let mut headers = request.headers.clone();
            self.sign_by(&self.scheme(request).ok()?, request, now, &mut headers)?;
            for twin in
                self.provider.legacy_signatures.iter().filter(|twin| twin.signature.read(request).is_some())
            {
                self.sign_by(twin, request, now, &mut headers)?;
            }
            for outdated in self.provider.dropped_on_refresh {
                headers.retain(|name| !name.eq_ignore_ascii_case(outdated));
            }
            Some(headers)
        })?
    }

    /// The scheme of a request that announces nothing.
    pub(super) fn usual_scheme(&self) -> Scheme<'a> {
        self.scheme_for(&Request::new("POST", "", &Headers::default(), &[]))
    }

    pub(super) fn scheme_for(&self, request: &Request<'_>) -> Scheme<'a> {
        self.scheme(request).unwrap_or_else(|_| self.configured_scheme())
    }

    pub fn signs_url(&self) -> bool {
        self.usual_scheme().signs_url()
    }

    pub fn signs_time(&self) -> bool {
        self.usual_scheme().timestamp.is_some()
    }

    /// The headers that prove a request's origin, and so say nothing true of a request with another body.
    pub fn signature_headers(&self, request: &Request<'_>) -> Vec<&str> {
        let schemes = self.scheme(request).into_iter().chain(self.provider.legacy_signatures.iter().copied());
        let others = self.provider.dropped_on_refresh.iter().copied();
        schemes.flat_map(|scheme| scheme.signature.header_names()).chain(others).collect()
    }

    /// Whether the scheme signs the content with a shared secret, and this secret is one.
    pub fn can_resign(&self) -> bool {
        self.usual_scheme().can_resign()
    }

    /// Whether the provider's own library would find the request's signed time too old.
    pub fn is_stale(&self, request: &Request<'_>, now: Time) -> bool {
        let scheme = self.scheme_for(request);
        scheme.timestamp.is_some_and(|timestamp| {
            scheme
                .read_offer(request)
                .is_ok_and(|offer| timestamp.exceeded(offer.times(), now, None).is_some())
        })
    }

    /// Whether its signed time was good when it arrived, and may no longer be.
    pub fn has_aged(&self, request: &Request<'_>, arrived_at: Time, now: Time) -> bool {
        let scheme = self.scheme_for(request);
        scheme.timestamp.is_some_and(|timestamp| {
            scheme.read_offer(request).is_ok_and(|offer| timestamp.has_aged(offer.times(), arrived_at, now))
        })
    }

    /// Whether an app that checks the signed time would have taken it when it arrived.
    pub fn was_fresh(&self, request: &Request<'_>, arrived_at: Time) -> bool {
        let scheme = self.scheme_for(request);
        scheme.timestamp.is_none_or(|timestamp| {
            scheme.read_offer(request).is_ok_and(|offer| timestamp.is_fresh(offer.times(), arrived_at))
        })
    }

    /// Whether it has the provider's signature at all, right or wrong.
    pub fn is_signed(&self, request: &Request<'_>) -> bool {
        self.scheme_for(request).signature.read(request).is_some()
    }

    /// What was signed, where that is new for each request but leaves the body out. Whoever has seen such a signature
    /// could send any body with it, so it must count only once.
    pub fn single_use_proof(&self, request: &Request<'_>) -> Option<Vec<u8>> {
        let Scheme { proof: Proof::Hmac(_), timestamp: Some(_), .. } = self.provider.scheme else {
            return None;
        };
        let scheme = Some(self.scheme_for(request)).filter(|scheme| !scheme.covers_body())?;
        let offer = scheme.read_offer(request).ok()?;
        Some(scheme.signed_bytes(request, request.url, &offer.timestamp)?.concat())
    }

    /// Whether the signed time, if the scheme has one, really parses as a time. Some schemes never check it, so a
    /// forger could move the start of the body into the timestamp and still verify. Such a request must not be
    /// re-signed.
    pub fn has_sound_time(&self, request: &Request<'_>) -> bool {
        let scheme = self.scheme_for(request);
        scheme.timestamp.is_none()
            || matches!(scheme.proof, Proof::Jwt(_))
            || scheme.read_offer(request).is_ok_and(|offer| offer.signed_at.is_some())
    }

    fn sign_by(
        &self,
        scheme: &Scheme<'_>,
        request: &Request<'_>,
        now: Time,
        headers: &mut Headers,
    ) -> Option<()> {
        let time = scheme.timestamp.map(|timestamp| timestamp.unit.format(now)).unwrap_or_default();
        let place = scheme.timestamp.map(|timestamp| timestamp.place);
        if let Some(Place::Apart(source)) = place {
            source.write(headers, time.as_bytes());
        }
        let request = Request::new(request.method, request.url, headers, request.body);
        // Where senders differ in how they make the key, an app may too, so it gets a signature for each.
        let mut entries = Vec::new();
        for key in scheme.key.keys(self.secret).ok()? {
            if let Key::Shared(key) = key {
                entries.push(
                    [scheme.layout.prefix().as_bytes(), &proof(scheme, &key, &request, &time, now)?].concat(),
                );
            }
        }
        entries.first()?;
        match place {
            Some(Place::Entry(prefix)) => entries.insert(0, format!("{prefix}{time}").into()),
            Some(Place::LastEntry(prefix)) => entries.push(format!("{prefix}{time}").into()),
            _ => {}
        }
        let separator =
            if let Layout::List { separator, .. } = scheme.layout { separator.written() } else { "" };
        let value = entries.join(separator.as_bytes());
        // A secret may hold what a header cannot.
        value.iter().all(|byte| !byte.is_ascii_control()).then(|| scheme.signature.write(headers, &value))
    }
}

fn proof(scheme: &Scheme<'_>, key: &[u8], request: &Request<'_>, time: &str, now: Time) -> Option<Vec<u8>> {
    match scheme.proof {
        Proof::Jwt(claims) if claims.has_shared_secret() => {
            let earlier =
                scheme.read_offer(request).ok().and_then(|offer| claims.read(offer.candidates.first()?));
            let time_claims = match scheme.timestamp {
                Some(Timestamp { place: Place::Claim(name), window: Window::UntilExpiry(_), .. }) => {
                    vec![name, "exp"]
                }
                Some(Timestamp { place: Place::Claim(name), .. }) => vec![name],
                _ => Vec::new(),
            };
            claims.make(key, request, earlier, &time_claims, now).map(Vec::from)
        }
        Proof::Basic => Some(Alphabet::Base64.encode(key).into()),
        _ => scheme.proof_of(key, &scheme.signed_bytes(request, request.url, time.as_bytes())?),
    }
}
