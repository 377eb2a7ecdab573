//! Where a request itself carries a secret: as its proof, or to hand one over.

use hookshelf_base::{Headers, MASK, Secret};
use serde_json::json;

use super::scheme::Proof;
use super::source::Source;
use super::{Request, Verifier};

const LONGEST_LEARNED: usize = 1024;

impl<'a> Verifier<'a> {
    /// Marks the headers in which a sender puts the secret itself, the wrong ones too.
    pub fn mark_secrets(&self, headers: &mut Headers) {
        let scheme = self.configured_scheme();
        let mut names: Vec<String> = self.provider.secret_headers.iter().map(|name| (*name).into()).collect();
        if scheme.is_bearer() {
            names.extend(scheme.signature.header_names().into_iter().map(String::from));
        }
        if scheme.proof == Proof::Token {
            let secrets = [self.secret, self.previous_secret.unwrap_or_default()].map(str::trim);
            let holds_secret = |value: &[u8]| {
                secrets.iter().any(|secret| !secret.is_empty() && value.ends_with(secret.as_bytes()))
            };
            names
                .extend(headers.iter().filter(|(_, value)| holds_secret(value)).map(|(name, _)| name.into()));
        }
        for name in names {
            if headers.get(&name).is_some() {
                headers.mark_secret(&name);
            }
        }
    }

    /// The query parameter in which a sender puts the secret itself.
    pub fn secret_parameter(&self) -> Option<&'a str> {
        match self.configured_scheme().signature {
            Source::Query(name) => Some(name),
            _ => self.provider.secret_parameter,
        }
    }

    /// The secret that this handshake hands over, if the endpoint has none yet.
    pub fn secret_to_learn(&self, request: &Request<'_>) -> Option<Secret> {
        let offered = self.provider.offered_secret.text(request).filter(|_| self.secret.is_empty())?;
        // Never learn a secret from a replay. One from hookshelf has its delivery header, and a copy made by hand has
        // the mask.
        let is_replay = offered == MASK || request.headers.get("x-hookshelf-delivery").is_some();
        let is_usable = !is_replay && offered.len() <= LONGEST_LEARNED;
        (is_usable && offered.bytes().all(|byte| byte.is_ascii_graphic())).then(|| Secret::new(offered))
    }

    /// Takes the secret that it offers out of a handshake. Gives the body to store, if that had it.
    pub fn remove_offered_secret(&self, headers: &mut Headers, body: &[u8]) -> Option<String> {
        let offered = self.provider.offered_secret;
        offered.read(&Request::new("POST", "", headers, body))?;
        offered.write(headers, MASK.as_bytes());
        if let Source::Body(name) = offered { Some(json!({ name: MASK }).to_string()) } else { None }
    }
}
