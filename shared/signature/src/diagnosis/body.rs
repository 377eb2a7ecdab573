//! Diagnoses a body that was changed after it was signed.

use hookshelf_base::body::looks_like_json;
use hookshelf_base::unpack::gunzip;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};

use super::json_layout::{Escapes, LAYOUTS, Tokens, with_sorted_names};
use super::{Case, Cause, Finding};
use crate::verify::LARGEST_UNPACKED;

const BOM: &[u8] = "\u{feff}".as_bytes();

type Change = fn(&[u8]) -> Option<Vec<u8>>;

/// Each gives the body as it was signed, and says what happened to it since.
const LINE_ENDINGS: [(Change, &str); 8] = [
    (|body| Some(body.strip_suffix(b"\n")?.to_vec()), "a final newline was added"),
    (|body| Some(body.strip_suffix(b"\r\n")?.to_vec()), "a final CRLF was added"),
    (|body| Some([body, b"\n"].concat()), "its final newline was removed"),
    (|body| Some([body, b"\r\n"].concat()), "its final CRLF was removed"),
    (|body| Some(with_line_ending(body, b"\n")), "its LF line endings became CRLF"),
    (|body| Some(with_line_ending(body, b"\r\n")), "its CRLF line endings became LF"),
    (|body| Some(body.strip_prefix(BOM)?.to_vec()), "a byte-order mark was added"),
    (|body| Some([BOM, body].concat()), "its byte-order mark was removed"),
];

fn with_line_ending(body: &[u8], ending: &[u8]) -> Vec<u8> {
    let mut changed = Vec::with_capacity(body.len());
    for line in body.split_inclusive(|byte| *byte == b'\n') {
        match line.strip_suffix(b"\r\n").or_else(|| line.strip_suffix(b"\n")) {
            Some(text) => [text, ending].iter().for_each(|part| changed.extend_from_slice(part)),
            None => changed.extend_from_slice(line),
        }
    }
    changed
}

impl Case<'_> {
    fn matches_body(&self, body: &[u8]) -> bool {
        let changed = self.request.with_body(body);
        body != self.request.body
            && self.scheme.offer(&changed).is_ok_and(|offer| self.matches(&self.scheme, &offer, &changed))
    }
}

pub(crate) fn line_endings(case: &Case<'_>) -> Option<Finding> {
    let mut changes = LINE_ENDINGS.iter().take_while(|_| (case.has_time)());
    let (_, what) =
        changes.find(|(undo, _)| undo(case.request.body).is_some_and(|body| case.matches_body(&body)))?;
    let message = format!(
        "The secret is right, but after the body was signed, {what}. Send the very bytes that are signed: \
         with curl, use --data-binary, and sign with printf rather than echo."
    );
    Some(Finding::proven(Cause::BodyLineEndings, message))
}

pub(super) fn compressed(case: &Case<'_>) -> Option<Finding> {
    let message = if case.matches_body(case.arrived) {
        "The secret is right, but the signature covers the body after its compression. Remove decompress \
         from the scheme."
    } else if !case.matches_body(&gunzip(case.request.body, LARGEST_UNPACKED)?.bytes) {
        return None;
    } else if case.verifier.provider.id == "hmac" {
        "The secret is right, but the signature covers the body before its compression. Set decompress in \
         the scheme."
    } else {
        "The secret is right, but the body was compressed after it was signed. Turn compression off at the \
         sender or the proxy, or use the provider hmac with decompress in its scheme."
    };
    Some(Finding::proven(Cause::BodyCompressed, message))
}

pub(super) fn converted(case: &Case<'_>) -> Option<Finding> {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    /// Libraries differ in which marks they leave as they are.
    const FORMS: [&AsciiSet; 5] = [
        &ESCAPED.remove(b'*'),
        &ESCAPED.remove(b'~'),
        &ESCAPED.remove(b'*').remove(b'~'),
        ESCAPED,
        &ESCAPED.remove(b'*').remove(b'~').remove(b'!').remove(b'\'').remove(b'(').remove(b')'),
    ];
    let body = case.request.body;
    let what = if looks_like_json(body) {
        let is_signed = |escaped: &&'static AsciiSet| {
            let form = format!("payload={}", percent_encode(body, escaped));
            case.matches_body(form.replace("%20", "+").as_bytes()) || case.matches_body(form.as_bytes())
        };
        FORMS
            .iter()
            .take_while(|_| (case.has_time)())
            .any(is_signed)
            .then_some("a payload= form, and it arrived as JSON")?
    } else {
        let (_, json) = form_urlencoded::parse(body).find(|(name, _)| name == "payload")?;
        case.matches_body(json.as_bytes()).then_some("JSON, and it arrived as a payload= form")?
    };
    let message = format!(
        "The secret is right, but the sender signed the body as {what}. Have whatever stands between pass \
         the bytes on as they are, or choose the other content type at the sender."
    );
    Some(Finding::proven(Cause::BodyConverted, message))
}

pub(crate) fn reformatted(case: &Case<'_>) -> Option<Finding> {
    let tokens = Tokens::of(case.request.body)?;
    let sorted = || {
        with_sorted_names(tokens.text(), case.has_time).filter(|sorted| !tokens.eq(Tokens::of_valid(sorted)))
    };
    let how = signed_layout(case, tokens)
        .or_else(|| {
            Some(
                signed_layout(case, Tokens::of_valid(&sorted()?))?
                    + ", and with its names in alphabetical order",
            )
        })
        .or_else(|| {
            let mut swapped = tokens.with_empties_swapped().take_while(|_| (case.has_time)());
            Some(
                swapped.find_map(|text| signed_layout(case, Tokens::of_valid(&text)))?
                    + ", and with {} and [] in each other's places",
            )
        })?;
    let message = format!(
        "The secret is right, but the signature is for the same JSON written {how}. Something parsed the \
         body and wrote it out again: a proxy, a gateway, or a sender that signs one text and sends \
         another. Have it pass the bytes on as they are."
    );
    Some(Finding::proven(Cause::BodyReformatted, message))
}

/// How these tokens must be written for the signature to match.
fn signed_layout(case: &Case<'_>, tokens: Tokens<'_>) -> Option<String> {
    for escapes in Escapes::worth_trying(case.request.body) {
        for layout in LAYOUTS.iter().take_while(|_| (case.has_time)()) {
            let Some(mut body) = tokens.write(layout, escapes, case.has_time) else { continue };
            let matches = case.matches_body(&body) || {
                body.push(b'\n');
                case.matches_body(&body)
            };
            if matches {
                return Some(format!("{}{}", layout.name, escapes.remark()));
            }
        }
    }
    None
}
