//! Diagnoses a secret that has stray characters, was decoded differently, or belongs to another endpoint.

use super::{Case, Cause, Finding};
use crate::hash::{Alphabet, lenient_base64};
use crate::key::Key;

impl Case<'_> {
    fn matches_key(&self, key: Vec<u8>) -> bool {
        !key.is_empty()
            && (self.has_time)()
            && self.scheme.matches(&self.offer, &[Key::Shared(key)], self.request)
    }

    fn matches_secret(&self, secret: &str) -> bool {
        (self.has_time)() && self.scheme.matches_secret(&self.offer, secret, self.request)
    }
}

pub(crate) fn white_space(case: &Case<'_>) -> Option<Finding> {
    let saved = case.verifier.secret;
    let is_stray = |c: char| c.is_whitespace() || "\"'`“”‘’\u{feff}\u{200b}".contains(c);
    let bare = saved.trim_matches(is_stray);
    let without_escape = bare.trim_end_matches("\\n").trim_end_matches("\\r");
    if [saved.trim(), bare, without_escape].iter().any(|clean| *clean != saved && case.matches_secret(clean))
    {
        let message = "The secret that is saved here has stray white space or quotes round it, and the \
                       signature matches without them. Save the secret again without them.";
        return Some(Finding::proven(Cause::SecretWhitespace, message));
    }
    let strays = [
        ("", "\n", "a newline at its end, as `echo` without -n leaves"),
        ("", "\r\n", "a Windows line ending at its end"),
        ("", "\r", "a carriage return at its end, as a file saved on Windows leaves"),
        ("", " ", "a space at its end"),
        ("", "\t", "a tab at its end"),
        (" ", "", "a space at its start"),
        ("\n", "", "a newline at its start"),
        (" ", " ", "a space at each end"),
        ("\u{feff}", "", "a byte-order mark at its start"),
        ("\"", "\"", "double quotes round it"),
        ("'", "'", "single quotes round it"),
    ];
    let (.., stray) = strays.iter().find(|(before, after, _)| {
        let theirs = format!("{before}{bare}{after}");
        match case.scheme.key.keys(&theirs) {
            Ok(_) => case.matches_secret(&theirs),
            Err(_) => case.matches_key(theirs.into()),
        }
    })?;
    let message = format!(
        "The sender's copy of the secret has {stray}. Enter the secret at the sender again, without that."
    );
    Some(Finding::proven(Cause::SecretWhitespace, message))
}

pub(super) fn encoding(case: &Case<'_>) -> Option<Finding> {
    let secret = case.verifier.secret;
    let prefix = case.verifier.provider.secret_prefix.unwrap_or("whsec_");
    let bare = secret.strip_prefix(prefix);
    if case.matches_secret(&format!("{prefix}{secret}")) {
        let message = "The secret that is saved here lacks its prefix, which is part of the key. Save it \
                       whole, as the provider shows it.";
        return Some(Finding::proven(Cause::SecretEncoding, message));
    }
    let encoded = bare.unwrap_or(secret);
    let keys = [
        (Some(secret.into()), "used the secret's text as the key, where the scheme decodes it"),
        (bare.map(Vec::from), "dropped the secret's prefix and used the remaining text as the key"),
        (Some(format!("{prefix}{secret}").into()), "used the secret's text, with a prefix, as the key"),
        (Alphabet::Hex.decode(encoded.as_bytes()), "decoded the secret from hex to get the key"),
        (
            lenient_base64(&encoded.replace('-', "+").replace('_', "/")),
            "decoded the secret from base64 to get the key",
        ),
        (Some(Alphabet::Base64.encode(secret.as_bytes()).into()), "used the base64 of the secret as the key"),
    ];
    let (_, mistake) =
        keys.into_iter().find(|(key, _)| key.clone().is_some_and(|key| case.matches_key(key)))?;
    let or_else = if case.verifier.provider.id == "standard-webhooks" {
        " If the sender is Polar, choose the provider polar."
    } else {
        ""
    };
    let message = format!(
        "The secret is right, but the sender {mistake}. That is not this scheme's rule: fix the sender's \
         code, or save the secret here in the form that gives the sender's key.{or_else}"
    );
    Some(Finding::proven(Cause::SecretEncoding, message))
}

pub(crate) fn of_neighbour(case: &Case<'_>) -> Option<Finding> {
    let neighbour = case.neighbours.iter().find(|neighbour| case.matches_secret(neighbour.secret))?;
    let message = format!(
        "It was signed with the secret of the endpoint {}. Give the sender that endpoint's URL, or save \
         that secret here too.",
        neighbour.label
    );
    Some(Finding::proven(Cause::SecretOfOtherEndpoint, message))
}
