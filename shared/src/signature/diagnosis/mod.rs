//! Says why a request did not verify, by undoing one likely mistake at a time until the signature
//! matches. No message quotes a secret, a computed signature, or a header's value other than a host.

mod body;
mod digest;
mod json_layout;
mod secret;
mod sender;
mod url;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::scheme::{Layout, Place, Proof, Scheme};
use super::source::Source;
use super::verify::Offer;
use super::{Encoding, Request, Verifier};
use crate::base::{Time, Verification};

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
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Finding {
    pub code: Cause,
    /// Whether the signature matches once this one thing is undone.
    pub proven: bool,
    /// What happened, and the mend.
    pub message: String,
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
    request: &'a Request<'a>,
    neighbours: &'a [Neighbour<'a>],
    has_time: &'a dyn Fn() -> bool,
}

impl Finding {
    fn proven(code: Cause, message: impl Into<String>) -> Self {
        Self { code, proven: true, message: message.into() }
    }

    pub fn unproven(code: Cause, message: impl Into<String>) -> Self {
        Self { code, proven: false, message: message.into() }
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
        let scheme = self.scheme(request).unwrap_or(self.provider.scheme);
        let offer = scheme.read_offer(request).unwrap_or_default();
        let case = Case { verifier: *self, scheme, offer, request, neighbours, has_time };
        let findings = match result {
            Verification::TimestampOutOfTolerance => case.clock_skew(now, true).into_iter().collect(),
            Verification::MissingSignature => {
                match body::line_endings(&case) {
                    // A proof or a time that is in the body is missing if the body no longer parses.
                    Some(finding) => vec![finding],
                    None => {
                        let other = sender::other_provider(&case);
                        let elsewhere = other
                            .as_ref()
                            .filter(|other| !other.proven)
                            .and_then(|_| sender::other_endpoint(&case));
                        elsewhere.into_iter().chain(other).chain([case.no_signature()]).collect()
                    }
                }
            }
            _ => match case.prove() {
                Some(finding) => [finding].into_iter().chain(case.clock_skew(now, false)).collect(),
                None => vec![case.unknown(result)],
            },
        };
        Diagnosis { result, findings }
    }
}

impl Case<'_> {
    /// The narrowest explanations come first, and the slowest last.
    fn prove(&self) -> Option<Finding> {
        let checks: [fn(&Case<'_>) -> Option<Finding>; 8] = [
            secret::white_space,
            secret::encoding,
            digest::form,
            url::other_url,
            body::line_endings,
            secret::of_neighbour,
            |case| sender::other_provider(case).filter(|finding| finding.proven),
            body::reformatted,
        ];
        checks.iter().find_map(|check| check(self))
    }

    /// Whether the signature matches this changed request, under either of the endpoint's secrets.
    fn matches(&self, scheme: &Scheme<'_>, offer: &Offer, request: &Request<'_>) -> bool {
        let secrets = [Some(self.verifier.secret), self.verifier.previous_secret];
        (self.has_time)()
            && secrets.iter().flatten().any(|secret| scheme.matches_secret(offer, secret, request))
    }

    fn clock_skew(&self, now: Time, proven: bool) -> Option<Finding> {
        let signed = self.offer.signed_at?;
        let window = self.scheme.timestamp?.exceeded(signed, now, self.verifier.tolerance_seconds)?;
        let seconds = now.seconds().abs_diff(signed.seconds());
        let (side, or_else) = if signed < now {
            (
                "before",
                " If the request waited on the way, or was sent again by hand, raise toleranceSeconds.",
            )
        } else {
            ("after", "")
        };
        let message = format!(
            "The time that it signs is {seconds} seconds {side} its arrival, and the window is {window} seconds. \
             Check that this server's clock and the sender's are right.{or_else}"
        );
        Some(Finding { code: Cause::ClockSkew, proven, message })
    }

    fn no_signature(&self) -> Finding {
        let mut needed = [self.scheme.signature].into_iter().chain(self.scheme.needed_beside());
        let absent =
            needed.find(|source| source.read(self.request).is_none()).unwrap_or(self.scheme.signature);
        let message = format!(
            "The request lacks {}. Check that a secret is set at the sender, and that no proxy removes it. A \
             request from a browser, a scanner or plain curl has none.",
            describe(absent)
        );
        Finding::unproven(Cause::NoSignature, message)
    }

    fn unknown(&self, result: Verification) -> Finding {
        let provider = self.verifier.provider;
        let opening = if !(self.has_time)() {
            "The search stopped at its time limit with no cause found. The likeliest is another secret."
                .into()
        } else if result == Verification::MalformedSignature {
            format!(
                "No cause was found. The scheme needs {} in the form {}, and this request has another. Check the \
                 endpoint's provider, then its secret.",
                describe(self.scheme.signature),
                self.expected_form()
            )
        } else {
            let clue = provider.clue.and_then(|clue| clue(self.request, self.verifier.secret));
            format!("No cause was found. {}", clue.unwrap_or("Most likely the sender uses another secret."))
        };
        let url = if self.scheme.signs_url() {
            format!(
                " The URL is signed too, and was taken to be {}; if the sender calls another, set HOOKSHELF_PUBLIC_URL.",
                url::without_query(self.request.url)
            )
        } else {
            String::new()
        };
        Finding::unproven(Cause::Unknown, format!("{opening} {}{url}", provider.secret_hint))
    }

    fn expected_form(&self) -> String {
        let proof = match (self.scheme.proof, self.scheme.encoding) {
            (Proof::Token, _) => "<token>",
            (_, Encoding::Hex) => "<lower-case hex>",
            (_, Encoding::Base64) => "<base64>",
        };
        let prefix = self.scheme.layout.prefix();
        match (self.scheme.timestamp.map(|timestamp| timestamp.place), self.scheme.layout) {
            (Some(Place::Entry(time)), Layout::List { separator, .. }) => {
                format!("{time}<time>{separator}{prefix}{proof}")
            }
            (Some(Place::Apart(source)), _) => {
                format!("{prefix}{proof}, with a time in {}", describe(source))
            }
            _ => format!("{prefix}{proof}"),
        }
    }
}

fn describe(source: Source<'_>) -> String {
    match (source, source.header_names().pop()) {
        (_, Some(name)) => format!("the header {name}"),
        (Source::Body(path), _) => format!("the body's field {path}"),
        _ => "the secret in each item of its body".into(),
    }
}
