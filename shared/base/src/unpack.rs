//! Undoes a body's `Content-Encoding`, up to a limit.

use std::io::Read;

use flate2::read::{MultiGzDecoder, ZlibDecoder};

pub struct Unpacked {
    pub bytes: Vec<u8>,
    /// False if it is damaged, cut short or over the limit. `bytes` then has what came before that.
    pub is_whole: bool,
}

/// The third byte names gzip's only method. Without it, one encrypted body in 65,536 would pass for damaged gzip.
pub fn is_gzip(body: &[u8]) -> bool {
    body.starts_with(&[0x1f, 0x8b, 0x08])
}

/// `None` unless it is gzip.
pub fn gunzip(body: &[u8], limit: usize) -> Option<Unpacked> {
    is_gzip(body).then(|| read_up_to(MultiGzDecoder::new(body), limit))
}

/// `None` for a coding other than `deflate`, `br` and `zstd`.
pub fn unpack(coding: &str, body: &[u8], limit: usize) -> Option<Unpacked> {
    match coding {
        "deflate" => Some(read_up_to(ZlibDecoder::new(body), limit)),
        "br" => Some(read_up_to(brotli_decompressor::Decompressor::new(body, 4096), limit)),
        "zstd" => Some(match ruzstd::decoding::StreamingDecoder::new(body) {
            Ok(decoder) => read_up_to(decoder, limit),
            Err(_) => Unpacked { bytes: Vec::new(), is_whole: false },
        }),
        _ => None,
    }
}

fn read_up_to(decoder: impl Read, limit: usize) -> Unpacked {
    let mut bytes = Vec::new();
    let is_sound = decoder.take(limit as u64 + 1).read_to_end(&mut bytes).is_ok();
    let is_whole = is_sound && bytes.len() <= limit;
    bytes.truncate(limit);
    Unpacked { bytes, is_whole }
}
