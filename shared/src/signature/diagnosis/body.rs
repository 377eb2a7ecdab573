//! The body was changed after it was signed.

use super::json_layout::{Escapes, LAYOUTS, Tokens};
use super::{Case, Cause, Finding};
use crate::signature::Request;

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
        let Request { method, url, headers, body: received, .. } = *self.request;
        let changed = Request::new(method, url, headers, body);
        body != received
            && self.scheme.offer(&changed).is_ok_and(|offer| self.matches(&self.scheme, &offer, &changed))
    }
}

pub fn line_endings(case: &Case<'_>) -> Option<Finding> {
    let mut changes = LINE_ENDINGS.iter().take_while(|_| (case.has_time)());
    let (_, what) =
        changes.find(|(undo, _)| undo(case.request.body).is_some_and(|body| case.matches_body(&body)))?;
    let message = format!(
        "The secret is right, but after the body was signed, {what}. Send the very bytes that are signed: with curl, \
         use --data-binary, and sign with printf rather than echo."
    );
    Some(Finding::proven(Cause::BodyLineEndings, message))
}

pub fn reformatted(case: &Case<'_>) -> Option<Finding> {
    let tokens = Tokens::of(case.request.body)?;
    for escapes in Escapes::worth_trying(case.request.body) {
        for layout in LAYOUTS.iter().take_while(|_| (case.has_time)()) {
            let Some(mut body) = tokens.write(layout, escapes, case.has_time) else { continue };
            let matches = case.matches_body(&body) || {
                body.push(b'\n');
                case.matches_body(&body)
            };
            if matches {
                let message = format!(
                    "The secret is right, but the signature is for the same JSON written {}{}. Something parsed the \
                     body and wrote it anew: a proxy, a gateway, or a sender that signs one text and sends another. \
                     Have it pass the bytes on as they are.",
                    layout.name,
                    escapes.remark()
                );
                return Some(Finding::proven(Cause::BodyReformatted, message));
            }
        }
    }
    None
}
