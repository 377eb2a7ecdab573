//! Diagnoses a signature that was made with the right secret, but has the wrong encoding, prefix or hash.

use super::{Case, Cause, Finding, unproven};
use crate::hash::{Alphabet, Hash, lenient_base64};
use crate::offer::Offer;
use crate::scheme::Proof;

const MOST_PIECES: usize = 8;
/// Shorter than any digest.
const SHORTEST_PIECE: usize = 20;

type Decoder = fn(&str) -> Option<Vec<u8>>;

const FORMS: [(&str, Decoder); 6] = [
    ("lower-case hex", |text| data_encoding::HEXLOWER.decode(text.as_bytes()).ok()),
    ("upper-case hex", |text| Alphabet::Hex.decode(text.as_bytes())),
    ("base64", |text| Alphabet::Base64.decode(text.as_bytes())),
    ("base64 without its padding", lenient_base64),
    ("URL-safe base64", |text| lenient_base64(&text.replace('-', "+").replace('_', "/"))),
    ("hex, and then base64", |text| Alphabet::Hex.decode(&lenient_base64(text)?)),
];

pub(super) fn form(case: &Case<'_>) -> Option<Finding> {
    let value = case.scheme.signature.text(case.request).filter(|_| {
        matches!(case.scheme.proof, Proof::Hmac(_) | Proof::HashWithSecret(_) | Proof::PublicKey(_))
    })?;
    // Padding is the only `=` that belongs to a digest.
    let pieces = value
        .split([',', ';', ' ', '"', ':'])
        .flat_map(|entry| [entry, entry.split_once('=').map_or("", |(_, rest)| rest)]);
    let pieces: Vec<&str> = pieces.filter(|piece| piece.len() >= SHORTEST_PIECE).take(MOST_PIECES).collect();
    let expected = unproven::expected_form(case);
    let found = FORMS.iter().find(|(_, decode)| {
        let rewritten =
            pieces.iter().filter_map(|piece| decode(piece)).map(|bytes| case.scheme.alphabet.encode(&bytes));
        let offer = Offer { candidates: rewritten.map(Vec::from).collect(), ..case.offer.clone() };
        !offer.candidates.is_empty() && case.matches(&case.scheme, &offer, case.request)
    });
    let fix = if case.verifier.provider.is_custom() {
        "Change the endpoint's scheme to match"
    } else {
        "Fix the sender's code"
    };
    let message = match found {
        Some((form, _)) => {
            let prefix = match &case.offer.candidates[..] {
                [] => ", without the right prefix",
                [only] if pieces.iter().any(|piece| piece.len() < only.len()) => {
                    ", after a prefix that the scheme does not have"
                }
                _ => "",
            };
            format!(
                "The signature is right, but it is written in {form}{prefix}. The scheme needs exactly \
                 {expected}. {fix}."
            )
        }
        None => format!(
            "The secret is right, but the sender's HMAC uses {}, not this scheme's hash. {fix}.",
            other_hash(case)?
        ),
    };
    Some(Finding::proven(Cause::DigestEncoding, message))
}

fn other_hash(case: &Case<'_>) -> Option<&'static str> {
    let hashes = [(Hash::Sha1, "SHA-1"), (Hash::Sha256, "SHA-256"), (Hash::Sha512, "SHA-512")];
    let matches =
        |(hash, _): &(Hash, &str)| case.matches(&case.scheme.hashed_with(*hash), &case.offer, case.request);
    hashes.into_iter().find(matches).map(|(_, name)| name)
}
