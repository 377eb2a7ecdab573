//! Looks into a body without changing it: gzip, forms and JSON.

use std::io::Read;

use flate2::read::MultiGzDecoder;

pub struct Unpacked {
    pub bytes: Vec<u8>,
    /// False if it is damaged, cut short or over the limit. `bytes` then has what came before that.
    pub is_whole: bool,
}

pub fn is_gzip(body: &[u8]) -> bool {
    body.starts_with(&[0x1f, 0x8b])
}

/// `None` unless it is gzip.
pub fn gunzip(body: &[u8], limit: usize) -> Option<Unpacked> {
    is_gzip(body).then(|| {
        let mut bytes = Vec::new();
        let is_sound = MultiGzDecoder::new(body).take(limit as u64 + 1).read_to_end(&mut bytes).is_ok();
        let is_whole = is_sound && bytes.len() <= limit;
        bytes.truncate(limit);
        Unpacked { bytes, is_whole }
    })
}

pub fn without_bom(body: &[u8]) -> &[u8] {
    body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body)
}

/// It goes by the first character, since senders often give the wrong content type.
pub fn looks_like_json(body: &[u8]) -> bool {
    matches!(without_bom(body).trim_ascii_start().first(), Some(b'{' | b'['))
}
