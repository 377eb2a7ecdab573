//! Signs a request as its provider would.

use super::key::Key;
use super::scheme::{Layout, Place, Proof};
use super::{Request, Verifier};
use crate::model::{Headers, Time};

impl Verifier<'_> {
    /// The request's headers with a signature made at `now`. `None` if the key is a public one, or
    /// if the scheme cannot cover this request.
    pub fn sign(&self, request: &Request<'_>, now: Time) -> Option<Headers> {
        let scheme = self.scheme(request).ok()?;
        let keys = scheme.key.keys(self.secret).ok()?;
        let Key::Shared(key) = keys.first()? else { return None };

        let mut headers = request.headers.clone();
        let mut value = Vec::new();
        let mut signed_at = String::new();
        if let Some(timestamp) = scheme.timestamp {
            signed_at = timestamp.unit.format(now);
            match (timestamp.place, scheme.layout) {
                (Place::Entry(prefix), Layout::List { separator, .. }) => {
                    value.extend(format!("{prefix}{signed_at}{separator}").bytes());
                }
                (Place::Entry(_), Layout::Prefixed(_)) => return None,
                (Place::Apart(source), _) => source.write(&mut headers, signed_at.as_bytes()),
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
        scheme.signature.write(&mut headers, &value);
        Some(headers)
    }
}
