//! Says why a request did not verify, by undoing one likely mistake at a time until the signature
//! matches. No message quotes a secret, a computed signature, or a header's value other than a host.

mod body;
mod digest;
mod json_layout;
mod scheme_search;
mod secret;
mod sender;
mod unproven;
mod url;

use hookshelf_base::{Time, Verification};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::key::Key;
use super::offer::Offer;
use super::scheme::Scheme;
use super::timestamp::Place;
use super::verify::LARGEST_UNPACKED;
use super::{Request, SchemeSettings, Verifier};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    SecretWhitespace,
    SecretEncoding,
    SecretOfOtherEndpoint,
    WrongProvider,
    BodyReformatted,
    BodyLineEndings,
    DigestEncoding,
    UrlMismatch,
    ClockSkew,
    NoSignature,
    Unknown,
    SchemeFound,
    BodyCompressed,
    BodyConverted,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Finding {
    pub code: Cause,
    /// Whether the signature matches once this one thing is undone.
    pub proven: bool,
    /// What happened, and how to fix it.
    pub message: String,
    /// With `scheme_found`: the scheme to save, with the provider `hmac`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scheme: Option<Box<SchemeSettings>>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Diagnosis {
    pub result: Verification,
    /// Empty unless it was rejected.
    pub findings: Vec<Finding>,
}

/// Another endpoint's secret.
pub struct Neighbour<'a> {
    /// How a message names that endpoint.
    pub label: String,
    pub secret: &'a str,
}

/// A rejected request under examination.
struct Case<'a> {
    verifier: Verifier<'a>,
    scheme: Scheme<'a>,
    offer: Offer,
    /// Those of both of the endpoint's secrets, or the sender's own.
    keys: Vec<Key>,
    /// With the body that the scheme covers.
    request: &'a Request<'a>,
    /// The body as it arrived, which differs if the scheme unpacks it.
    arrived: &'a [u8],
    now: Time,
    neighbours: &'a [Neighbour<'a>],
    has_time: &'a dyn Fn() -> bool,
}

impl Finding {
    fn proven(code: Cause, message: impl Into<String>) -> Self {
        Self { code, proven: true, message: message.into(), scheme: None }
    }

    pub fn unproven(code: Cause, message: impl Into<String>) -> Self {
        Self { code, proven: false, message: message.into(), scheme: None }
    }
}

impl<'a> Verifier<'a> {
    /// Gives up, and says so, once `has_time` is false.
    pub fn diagnose(
        &self,
        request: &'a Request<'a>,
        now: Time,
        neighbours: &'a [Neighbour<'a>],
        has_time: &'a dyn Fn() -> bool,
    ) -> Diagnosis {
        let Err(result) = self.verify(request, now) else {
            return Diagnosis { result: Verification::Valid, findings: Vec::new() };
        };
        if self.secret.is_empty() && self.provider.needs_secret() {
            let message = format!(
                "The endpoint has no secret yet. Set it, and then recover what was refused. {}",
                self.provider.secret_hint
            );
            return Diagnosis { result, findings: vec![Finding::unproven(Cause::Unknown, message)] };
        }
        let findings = self.with_signed_body(request, |signed| {
            let (signed, scheme) = (signed.with_body(signed.body), self.scheme_for(signed));
            let offer = scheme.read_offer(&signed).unwrap_or_default();
            let verifiers = [Some(*self), self.previous()].into_iter().flatten();
            let keys = verifiers.flat_map(|verifier| verifier.keys(&scheme, &signed, now)).collect();
            let arrived = request.body;
            Case {
                verifier: *self,
                scheme,
                offer,
                keys,
                request: &signed,
                arrived,
                now,
                neighbours,
                has_time,
            }
            .explain(result)
        });
        let findings = findings.unwrap_or_else(|| {
            let message = format!(
                "The scheme covers the body before gzip, but this body is damaged, or unpacks to more than {} MiB.",
                LARGEST_UNPACKED >> 20
            );
            vec![Finding::unproven(Cause::BodyCompressed, message)]
        });
        Diagnosis { result, findings }
    }
}

impl Case<'_> {
    fn explain(&self, result: Verification) -> Vec<Finding> {
        let mut findings = match result {
            Verification::TimestampOutOfTolerance => {
                return Vec::from_iter(self.clock_skew().map(|skew| Finding { proven: true, ..skew }));
            }
            Verification::MissingSignature => self.explain_missing(),
            _ => match self.prove() {
                Some(finding) => [finding].into_iter().chain(self.clock_skew()).collect(),
                None => unproven::unknown(self, result),
            },
        };
        let is_explained = findings.iter().any(|finding| finding.proven);
        // For a scheme of the user's own, one that is ready to save helps even if the mistake has a name.
        if (!is_explained || self.verifier.provider.is_custom())
            && let Some(found) = scheme_search::work_out(self)
        {
            findings.retain(|finding| finding.proven);
            findings.push(found);
        }
        findings
    }

    fn explain_missing(&self) -> Vec<Finding> {
        // A proof or a time that is in the body is missing if the body no longer parses.
        let changes = [body::line_endings, body::compressed, body::converted];
        if let Some(finding) = changes.iter().find_map(|check| check(self)) {
            return vec![finding];
        }
        let other = sender::other_provider(self);
        let elsewhere =
            other.as_ref().filter(|other| !other.proven).and_then(|_| sender::other_endpoint(self));
        elsewhere.into_iter().chain(other).chain([unproven::no_signature(self)]).collect()
    }

    /// The narrowest explanations come first, and the slowest last.
    fn prove(&self) -> Option<Finding> {
        let checks: [fn(&Case<'_>) -> Option<Finding>; 10] = [
            secret::white_space,
            secret::encoding,
            digest::form,
            url::other_url,
            body::line_endings,
            body::compressed,
            body::converted,
            secret::of_neighbour,
            |case| sender::other_provider(case).filter(|finding| finding.proven),
            body::reformatted,
        ];
        checks.iter().find_map(|check| check(self))
    }

    /// Whether the signature matches this changed request.
    fn matches(&self, scheme: &Scheme<'_>, offer: &Offer, request: &Request<'_>) -> bool {
        (self.has_time)() && scheme.matches(offer, &self.keys, request)
    }

    fn clock_skew(&self) -> Option<Finding> {
        let (timestamp, signed, now) = (self.scheme.timestamp?, self.offer.signed_at?, self.now);
        let window = timestamp.exceeded(self.offer.times(), now, self.verifier.tolerance_seconds)?;
        let expiry =
            self.offer.expires_at.filter(|end| matches!(timestamp.place, Place::Claim(_)) && *end < now);
        let seconds = now.seconds().abs_diff(expiry.unwrap_or(signed).seconds());
        let what = if expiry.is_some() { "Its token expired" } else { "The time that it signs is" };
        let (side, advice) = if signed < now {
            ("before", "If the request waited on the way, or was sent again by hand, raise toleranceSeconds.")
        } else {
            ("after", "")
        };
        let message = format!(
            "{what} {seconds} seconds {side} its arrival, and the window is {window} seconds. Check that this \
             server's clock and the sender's are right. {advice}"
        );
        Some(Finding::unproven(Cause::ClockSkew, message.trim_end()))
    }
}
