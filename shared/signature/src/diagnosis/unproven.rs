//! What can be said when no change makes the signature match.

use hookshelf_base::body::looks_like_json;
use hookshelf_base::unpack::is_gzip;
use hookshelf_base::{Verification, json};

use super::{Case, Cause, Finding, url};
use crate::hash::Alphabet;
use crate::scheme::{Layout, Proof};
use crate::source::Source;
use crate::timestamp::Place;

/// Fewer names than this are often in order by chance.
const FEWEST_TELLING_NAMES: usize = 6;

pub(super) fn no_signature(case: &Case<'_>) -> Finding {
    let mut needed = [case.scheme.signature].into_iter().chain(case.scheme.needed_beside());
    let absent = needed.find(|source| source.read(case.request).is_none());
    let (absent, provider) =
        (absent.map_or("a header that goes with its signature".into(), describe), case.verifier.provider);
    let advice = if provider.needs_secret() {
        "Check that a secret is set at the sender, and that no proxy removes it."
    } else {
        provider.secret_hint
    };
    let message = format!(
        "The request lacks {absent}. {advice} A request from a browser, a scanner or plain curl has none."
    );
    Finding::unproven(Cause::NoSignature, message)
}

pub(super) fn unknown(case: &Case<'_>, result: Verification) -> Vec<Finding> {
    let provider = case.verifier.provider;
    if let Some(message) = no_key(case).filter(|_| result == Verification::SignatureMismatch) {
        return vec![Finding::unproven(Cause::Unknown, message)];
    }
    let rewrite = sign_of_rewrite(case)
        .filter(|_| case.scheme.covers_body() && result == Verification::SignatureMismatch);
    let opening = if !(case.has_time)() {
        "The search stopped at its time limit with no cause found. The likeliest is another secret.".into()
    } else if result == Verification::MalformedSignature {
        format!(
            "No cause was found. The scheme needs {} in the form {}, and this request has another. Check the \
             endpoint's provider, then its secret.",
            describe(case.scheme.signature),
            expected_form(case)
        )
    } else {
        let likely = if provider.sender_key.is_some() {
            "The request was changed on the way, is for another account, or is not the provider's."
        } else if rewrite.is_some() {
            "Either the body was changed on the way, or the sender uses another secret."
        } else if case.scheme.covers_body() {
            "Most likely the sender uses another secret, though a body that was changed on the way looks the same."
        } else {
            "Most likely the sender uses another secret."
        };
        let clue = provider.clue.and_then(|clue| clue(case.request, case.verifier.secret));
        format!("No cause was found. {}", clue.unwrap_or(likely))
    };
    let url = if case.scheme.signs_url() {
        format!(
            " The URL is signed too, and was taken to be {}; if the sender calls another, set HOOKSHELF_PUBLIC_URL.",
            url::without_query(case.request.url)
        )
    } else {
        String::new()
    };
    let unknown = Finding::unproven(
        Cause::Unknown,
        format!("{opening}{url} Where to find the secret: {}", provider.secret_hint),
    );
    [unknown].into_iter().chain(rewrite).collect()
}

/// Why the signature was not even looked at.
fn no_key(Case { verifier, request, keys, .. }: &Case<'_>) -> Option<String> {
    let (provider, name) = (verifier.provider, verifier.provider.name);
    if !verifier.is_for_this_user(request) {
        let settings: Vec<&str> = provider.settings.iter().map(|setting| setting.name).collect();
        return Some(format!(
            "The request is not for the account, topic or app in the endpoint's scheme ({}). If it is yours, correct \
             the scheme, and recover.",
            settings.join(", ")
        ));
    }
    provider.sender_key.filter(|_| keys.is_empty())?;
    Some(if provider.fetches_key() && verifier.key_source(request).is_none() {
        format!(
            "The request names no key at an address of {name}'s, so nothing was fetched. It is not from {name}."
        )
    } else if provider.fetches_key() && verifier.fetched.is_none() {
        format!("{name}'s key could not be fetched. Once it can, recover what was refused.")
    } else {
        format!("The key that the request names is not one of {name}'s, or is out of date.")
    })
}

/// What senders do not do, and a proxy or a gateway does.
fn sign_of_rewrite(case: &Case<'_>) -> Option<Finding> {
    let (headers, body) = (case.request.headers, case.request.body);
    let is_labelled_gzip = headers.text("content-encoding").is_some_and(|it| it.eq_ignore_ascii_case("gzip"));
    let (code, sign) = if is_labelled_gzip && !is_gzip(case.arrived) {
        (Cause::BodyCompressed, "it is labelled as gzip and is not compressed")
    } else if memchr::memmem::find(body, "\u{fffd}".as_bytes()).is_some() {
        (Cause::BodyReformatted, "it has the character that stands for bytes lost in a change of encoding")
    } else if body == b"[object Object]"
        || serde_json::from_slice::<String>(body).is_ok_and(|text| looks_like_json(text.as_bytes()))
    {
        (Cause::BodyReformatted, "it is JSON that was turned into text once more")
    } else if has_sorted_names(body) {
        (Cause::BodyReformatted, "its names are in alphabetical order, as Go and some gateways write them")
    } else if looks_like_json(body)
        && memchr::memmem::find(body, b"\n ").is_some()
        && case.verifier.provider.sends_compact_json
    {
        (Cause::BodyReformatted, "it is indented, and this provider sends its JSON on one line")
    } else {
        return None;
    };
    let message = format!(
        "The body may have been rewritten on the way: {sign}. Have every proxy pass the bytes on as they are."
    );
    Some(Finding::unproven(code, message))
}

fn has_sorted_names(body: &[u8]) -> bool {
    let (mut last, mut count, mut is_sorted) = (None, 0, true);
    json::each_child(body, |key, _| {
        if let json::Key::Name(name) = key {
            is_sorted &= last.as_ref().is_none_or(|last| *last < name);
            (last, count) = (Some(name), count + 1);
        }
    });
    is_sorted && count >= FEWEST_TELLING_NAMES
}

pub(crate) fn expected_form(Case { scheme, .. }: &Case<'_>) -> String {
    let proof = match (scheme.proof, scheme.alphabet) {
        (Proof::Token, _) => "<token>".into(),
        (Proof::Basic, _) => "<base64 of user:password>".into(),
        (Proof::Jwt(claims), _) => format!("<JWT signed with {:?}>", claims.algorithms[0]),
        (_, Alphabet::Hex) => "<lower-case hex>".into(),
        (_, Alphabet::Base64) => "<base64>".into(),
        (_, Alphabet::UrlSafeBase64) => String::from("<URL-safe base64>"),
    };
    let prefix = scheme.layout.prefix();
    match (scheme.timestamp.map(|timestamp| timestamp.place), scheme.layout) {
        (Some(Place::Entry(time) | Place::LastEntry(time)), Layout::List { separator, .. }) => {
            format!("{time}<time>{}{prefix}{proof}", separator.written())
        }
        (Some(Place::Apart(source)), _) => format!("{prefix}{proof}, with a time in {}", describe(source)),
        (_, Layout::NamedPairs) => format!("<scheme.publicKey>|{proof}"),
        _ => format!("{prefix}{proof}"),
    }
}

fn describe(source: Source<'_>) -> String {
    match (source, source.header_names().pop()) {
        (_, Some(name)) => format!("the header {name}"),
        (Source::Body(path) | Source::Form(path), _) => format!("the body's field {path}"),
        (Source::Query(name), _) => format!("the query parameter {name}"),
        (Source::FirstOf([.., usual]), _) => describe(*usual),
        _ => "a proof in each item of its body".into(),
    }
}
