//! Writes a delivery with its body as JSON. The body appears twice, in base64 and as escaped text, which
//! can take seven times its size. So a large one is written piece by piece, as the client reads.

use std::iter;

use base64_simd::STANDARD as BASE64;
use bytes::Bytes;
use hookshelf_store::{StoredBody, StoredDelivery};
use json_escape_simd::escape_into;

/// A multiple of three, so that the pieces of base64 join.
const PIECE_BYTES: usize = 48 << 10;
const LARGEST_WRITTEN_AT_ONCE: usize = 4 * PIECE_BYTES;
const BEFORE_TEXT: &[u8] = br#"","bodyText":"#;

/// The JSON of a [`Delivery`](hookshelf_core::model::Delivery).
#[derive(Clone)]
pub(crate) struct DeliveryJson {
    /// All up to the opening quote of `bodyBase64`.
    start: Bytes,
    body: Bytes,
}

impl DeliveryJson {
    /// A damaged body is given as empty, with `damaged` set.
    pub(crate) fn new(StoredDelivery { mut details, body }: StoredDelivery) -> serde_json::Result<Self> {
        let body = body.map(StoredBody::decompress).and_then(Result::ok);
        details.summary.damaged |= body.is_none();
        let mut start = serde_json::to_vec(&details)?;
        start.pop();
        start.extend_from_slice(br#","bodyBase64":""#);
        Ok(Self { start: start.into(), body: body.unwrap_or_default() })
    }

    pub(crate) fn is_small(&self) -> bool {
        self.body.len() <= LARGEST_WRITTEN_AT_ONCE
    }

    pub(crate) fn write_whole(&self, into: &mut Vec<u8>) {
        into.extend_from_slice(&self.start);
        BASE64.encode_append(&self.body, into);
        into.extend_from_slice(BEFORE_TEXT);
        match str::from_utf8(&self.body) {
            Ok(text) => escape_into(text, into),
            Err(_) => into.extend_from_slice(b"null"),
        }
        into.push(b'}');
    }

    pub(crate) fn into_pieces(self) -> impl Iterator<Item = Bytes> + Send {
        let Self { start, body } = self;
        let (is_text, mut rest) = (str::from_utf8(&body).is_ok(), body.clone());
        let base64 = (0..body.len())
            .step_by(PIECE_BYTES)
            .map(move |at| Bytes::from(BASE64.encode_to_string(&body[at..body.len().min(at + PIECE_BYTES)])));
        let text = iter::from_fn(move || {
            let text = rest[..rest.len().min(PIECE_BYTES)].utf8_chunks().next().filter(|_| is_text)?.valid();
            let mut quoted = Vec::new();
            escape_into(text, &mut quoted);
            rest = rest.slice(text.len()..);
            Some(Bytes::from(quoted)).map(|quoted| quoted.slice(1..quoted.len() - 1))
        });
        let (open, close) = if is_text { ("\"", "\"}") } else { ("null", "}") };
        iter::once(start)
            .chain(base64)
            .chain([BEFORE_TEXT.into(), open.into()])
            .chain(text)
            .chain([close.into()])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pieces_join_to_the_whole() {
        let text = format!("{}é€😀", String::from_iter('\0'..='\x7f')).repeat(3000);
        for body in [text.as_bytes(), &text.as_bytes()[..text.len() - 1], b""] {
            let json = DeliveryJson { start: r#"{"bodyBase64":""#.into(), body: body.to_vec().into() };
            let mut whole = Vec::new();
            json.write_whole(&mut whole);
            assert!(whole == json.into_pieces().collect::<Vec<_>>().concat());
            let (base64, text) = (data_encoding::BASE64.encode(body), str::from_utf8(body).ok());
            let expected = serde_json::json!({ "bodyBase64": base64, "bodyText": text });
            assert!(serde_json::from_slice::<serde_json::Value>(&whole).unwrap() == expected);
        }
    }
}
