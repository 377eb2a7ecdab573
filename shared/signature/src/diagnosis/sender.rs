//! Diagnoses a request that comes from a different provider than the endpoint's.

use super::{Case, Cause, Finding};
use crate::source::Source;
use crate::{Provider, Request, Verifier};

/// Many senders use these names, so they alone point to no one.
const COMMON_HEADERS: [&str; 7] = [
    "Authorization",
    "Webhook-Signature",
    "X-Hmac-Signature",
    "X-Hub-Signature",
    "X-Signature",
    "X-Webhook-Secret",
    "X-Webhook-Signature",
];
/// The most providers that a message names. Many can share one specification, and the specification is listed first.
const MOST_NAMED: usize = 2;

/// How well a provider fits, beyond the shape of its signature: an id or a type in its own headers
/// counts for more than one in a field that any body might have.
fn fit(provider: &Provider, request: &Request<'_>) -> usize {
    let weight = |source: Source<'_>| if source.header_names().is_empty() { 1 } else { 3 };
    [provider.event_id, provider.event_type]
        .into_iter()
        .filter(|source| source.read(request).is_some())
        .map(weight)
        .sum()
}

/// How likely a provider is to be the sender. Earlier fields outweigh later ones.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    proven: bool,
    fit: usize,
    legacy_signatures: usize,
}

pub(crate) fn other_provider(case: &Case<'_>) -> Option<Finding> {
    let request = case.request;
    let mut ranked = Vec::new();
    for provider in Provider::all().filter(|other| other.id != case.verifier.provider.id && (case.has_time)())
    {
        let verifier = Verifier::new(provider, case.verifier.secret);
        // A scheme that depends on the secret's kind is tried in its usual form as well.
        let shapes = [verifier.scheme(request).unwrap_or(provider.scheme), provider.scheme];
        if shapes.iter().any(|scheme| scheme.offer(request).is_ok()) {
            let (proven, fit) = (verifier.proves(request), fit(provider, request));
            let is_common = match provider.scheme.signature {
                Source::Header(name) => COMMON_HEADERS.iter().any(|common| common.eq_ignore_ascii_case(name)),
                place => matches!(place, Source::Query(_)),
            };
            // Gitea sends GitHub's headers beside its own, so its own signature's header decides.
            let sent = provider
                .legacy_signatures
                .iter()
                .filter(|legacy| legacy.signature.read(request).is_some())
                .count();
            if proven || !is_common || fit > 1 {
                ranked.push((Rank { proven, fit, legacy_signatures: sent }, provider));
            }
        }
    }
    let best = ranked.iter().map(|(rank, _)| *rank).max()?;
    let names: Vec<String> = ranked
        .iter()
        .filter(|(rank, _)| *rank == best)
        .take(MOST_NAMED)
        .map(|(_, it)| format!("{} ({})", it.name, it.id))
        .collect();
    let (names, proven) = (names.join(" or "), best.proven);
    let message = if proven {
        format!(
            "The request is signed as by {names}, and the secret matches under that scheme. Change the \
             endpoint's provider."
        )
    } else {
        format!(
            "The request has the signature header of {names}. Change the endpoint's provider, and save that \
             provider's secret."
        )
    };
    Some(Finding { proven, ..Finding::unproven(Cause::WrongProvider, message) })
}

/// Another provider's request, which another endpoint's secret proves: the sender has the wrong URL.
pub(crate) fn other_endpoint(case: &Case<'_>) -> Option<Finding> {
    let fitting: Vec<&'static Provider> =
        Provider::all().filter(|provider| provider.scheme.offer(case.request).is_ok()).collect();
    let proves = |secret: &str| {
        fitting
            .iter()
            .any(|provider| (case.has_time)() && Verifier::new(provider, secret).proves(case.request))
    };
    let neighbour = case.neighbours.iter().find(|neighbour| proves(neighbour.secret))?;
    let message = format!(
        "It was signed with the secret of the endpoint {}, in another provider's scheme. Give the sender \
         that endpoint's URL, and leave this endpoint as it is.",
        neighbour.label
    );
    Some(Finding::proven(Cause::SecretOfOtherEndpoint, message))
}
