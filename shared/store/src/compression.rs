//! How bodies and responses are made smaller for the disk. Both use LZ4's block format, which costs
//! less time than it saves in writing.

use bytes::Bytes;
use hookshelf_base::Headers;
use hookshelf_core::model::AttemptReport;
use hookshelf_core::rules::cause::error_line;
use lz4_flex::block;

use super::{Result, StoreError};

/// A response this small is kept as it is, in its attempt's row.
const LARGEST_PLAIN_RESPONSE: usize = 512;
/// The most that LZ4 can shrink anything. A length beyond that comes from damage.
const GREATEST_RATIO: usize = 256;

/// A request's body as it is stored: compressed if that makes it shorter, and else as it arrived.
/// The two lengths tell which, so a body that format 1 stored needs no conversion.
#[derive(Clone, Debug)]
pub struct StoredBody {
    pub(super) bytes: Bytes,
    /// The length that arrived.
    pub(super) size: usize,
}

impl StoredBody {
    pub(super) fn compress(body: Bytes) -> Self {
        let (size, compressed) = (body.len(), block::compress(&body));
        // A small saving is not worth decompressing for.
        Self { bytes: if compressed.len() < size - size / 16 { compressed.into() } else { body }, size }
    }

    /// The length that arrived.
    pub fn size(&self) -> usize {
        self.size
    }

    /// The bytes that arrived.
    pub fn decompress(self) -> Result<Bytes> {
        if self.bytes.len() == self.size {
            return Ok(self.bytes);
        }
        let mut body = Vec::new();
        decompress_into(&self.bytes, self.size, &mut body)?;
        Ok(body.into())
    }
}

/// The bytes that arrived, for a caller that reads many bodies with one buffer.
pub(super) fn decompress_into<'a>(
    stored: &'a [u8],
    size: usize,
    buffer: &'a mut Vec<u8>,
) -> Result<&'a [u8]> {
    if stored.len() == size {
        return Ok(stored);
    }
    if buffer.len() < size && size / GREATEST_RATIO <= stored.len() {
        *buffer = vec![0; size];
    }
    let body = buffer.get_mut(..size).ok_or(StoreError::Damaged)?;
    if block::decompress_into(stored, body).ok() == Some(size) { Ok(body) } else { Err(StoreError::Damaged) }
}

/// What an app sent back to one attempt.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AttemptResponse {
    pub headers: Headers,
    /// `None` if there was no response.
    pub body: Option<Vec<u8>>,
}

#[derive(Clone, Debug)]
pub enum StoredResponse {
    Plain(AttemptResponse),
    /// `base` is an earlier attempt of the same forward, whose response is this one's dictionary. An
    /// app that fails sends much the same page each time, and that then takes next to no room.
    Compressed {
        bytes: Vec<u8>,
        base: Option<u32>,
    },
}

/// A response that later attempts' responses can use as their dictionary. It was itself compressed without one.
pub struct BaseResponse {
    pub attempt: u32,
    pub bytes: Vec<u8>,
}

impl AttemptResponse {
    /// Its body for people to read.
    pub fn text(&self) -> Option<String> {
        Some(AttemptReport::body_text(&self.headers, self.body.as_deref()?))
    }

    pub fn error_line(&self) -> Option<String> {
        error_line(&self.text()?)
    }

    pub(crate) fn is_small_in(report: &AttemptReport) -> bool {
        let body = report.response_body.as_ref().map_or(0, Vec::len);
        report.response_headers.byte_len() + body <= LARGEST_PLAIN_RESPONSE
    }

    pub fn compress(report: &AttemptReport, base: Option<&BaseResponse>) -> StoredResponse {
        let AttemptReport { response_headers: headers, response_body: body, .. } = report;
        if Self::is_small_in(report) {
            return StoredResponse::Plain(Self { headers: headers.clone(), body: body.clone() });
        }
        let (length, has_body) = ((headers.byte_len() as u32).to_le_bytes(), [u8::from(body.is_some())]);
        let joined = [&length[..], &has_body, &headers.0, body.as_deref().unwrap_or_default()].concat();
        let alone = block::compress_prepend_size(&joined);
        let against_base = base.and_then(|base| {
            let dictionary = decompress_response(&base.bytes, &[]).ok()?;
            Some((block::compress_prepend_size_with_dict(&joined, &dictionary), base.attempt))
        });
        // Use the dictionary only if it at least halves the size. Otherwise this response becomes the new base.
        match against_base.filter(|(bytes, _)| bytes.len() < alone.len() / 2) {
            Some((bytes, attempt)) => StoredResponse::Compressed { bytes, base: Some(attempt) },
            None => StoredResponse::Compressed { bytes: alone, base: None },
        }
    }
}

impl StoredResponse {
    /// `base` is the stored response that it names as its base, if any.
    pub fn decompress(self, base: Option<&Self>) -> Result<AttemptResponse> {
        let (bytes, dictionary) = match (self, base) {
            (Self::Plain(response), _) => return Ok(response),
            (Self::Compressed { bytes, .. }, Some(Self::Compressed { bytes: base, .. })) => {
                (bytes, decompress_response(base, &[])?)
            }
            (Self::Compressed { bytes, .. }, _) => (bytes, Vec::new()),
        };
        let joined = decompress_response(&bytes, &dictionary)?;
        let ([length @ .., has_body], rest) = joined.split_first_chunk::<5>().ok_or(StoreError::Damaged)?;
        let (headers, body) =
            rest.split_at_checked(u32::from_le_bytes(*length) as usize).ok_or(StoreError::Damaged)?;
        Ok(AttemptResponse {
            headers: Headers(headers.to_vec()),
            body: (*has_body == 1).then(|| body.to_vec()),
        })
    }
}

fn decompress_response(bytes: &[u8], dictionary: &[u8]) -> Result<Vec<u8>> {
    let plausible =
        block::uncompressed_size(bytes).ok().filter(|(size, _)| size / GREATEST_RATIO <= bytes.len());
    let (size, compressed) = plausible.ok_or(StoreError::Damaged)?;
    block::decompress_with_dict(compressed, size, dictionary).map_err(|_| StoreError::Damaged)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// From random to very repetitive.
    fn any_bytes() -> impl Strategy<Value = Vec<u8>> {
        (prop::collection::vec(any::<u8>(), 0..900), 1..9usize).prop_map(|(piece, times)| piece.repeat(times))
    }

    fn compressed(response: &AttemptResponse, base: Option<&BaseResponse>) -> StoredResponse {
        let AttemptResponse { headers: response_headers, body: response_body } = response.clone();
        let (verdict, duration) = (hookshelf_core::model::Verdict::Failed, Default::default());
        let report = AttemptReport {
            verdict,
            duration,
            status_code: None,
            error: None,
            response_headers,
            response_body,
        };
        AttemptResponse::compress(&report, base)
    }

    #[test]
    fn the_most_repetitive_body_is_not_taken_for_damage() {
        let body = Bytes::from(vec![0; 8 << 20]);
        assert_eq!(StoredBody::compress(body.clone()).decompress(), Ok(body));
    }

    proptest! {
        #[test]
        fn a_body_comes_back_whole_and_never_grows(body in any_bytes()) {
            let stored = StoredBody::compress(body.clone().into());
            prop_assert!(stored.bytes.len() <= body.len());
            prop_assert_eq!(stored.decompress().unwrap(), body);
        }

        #[test]
        fn damaged_bytes_cause_no_panic(bytes in any_bytes(), size in 0..100_000usize) {
            let body = StoredBody { bytes: bytes.clone().into(), size }.decompress();
            prop_assert!(body.is_err() || body.unwrap().len() == size);
            let _ = StoredResponse::Compressed { bytes, base: None }.decompress(None);
        }

        #[test]
        fn a_repeated_response_takes_next_to_no_room(body in any_bytes()) {
            let dated = |date: &str| AttemptResponse {
                headers: Headers::from_iter([("date", date)]),
                body: Some(body.clone()),
            };
            let first = compressed(&dated("1"), None);
            prop_assert_eq!(first.clone().decompress(None).unwrap(), dated("1"));
            let StoredResponse::Compressed { bytes, .. } = first.clone() else { return Ok(()) };
            let second = compressed(&dated("2"), Some(&BaseResponse { attempt: 1, bytes }));
            let StoredResponse::Compressed { bytes, base } = second.clone() else { unreachable!() };
            prop_assert!(bytes.len() < 200);
            prop_assert_eq!(second.decompress(base.map(|_| &first)).unwrap(), dated("2"));
        }
    }
}
