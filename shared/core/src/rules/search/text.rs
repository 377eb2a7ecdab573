//! The forms of a text that are searched. None of them needs it to be valid.

use percent_encoding::percent_decode;

/// Writes it in lower case, with each byte in its place, so that a match there is one in the text. The few
/// letters whose lower case has another length stay as they are.
pub(crate) fn fold_case(text: &[u8], folded: &mut Vec<u8>) {
    fold_ascii_case(text, folded);
    const BLOCK: usize = 64;
    for (number, block) in text.chunks(BLOCK).enumerate().filter(|(_, block)| !block.is_ascii()) {
        // In UTF-8, these bytes start a character of several.
        for at in (0..block.len()).filter(|at| block[*at] >= 0xc0).map(|at| number * BLOCK + at) {
            let first = text[at..text.len().min(at + 4)].utf8_chunks().next();
            let Some(letter) = first.and_then(|chunk| chunk.valid().chars().next()) else { continue };
            let lower = if letter == 'ς' { Some('σ') } else { letter.to_lowercase().next() };
            if let Some(lower) = lower.filter(|lower| lower.len_utf8() == letter.len_utf8()) {
                lower.encode_utf8(&mut folded[at..]);
            }
        }
    }
}

/// Quicker than [`fold_case`], and enough to find a term that is all ASCII.
pub(crate) fn fold_ascii_case(text: &[u8], folded: &mut Vec<u8>) {
    folded.clear();
    folded.extend(text.iter().map(u8::to_ascii_lowercase));
}

pub(crate) fn decode_form(text: &[u8]) -> Vec<u8> {
    let spaced: Vec<u8> = text.iter().map(|byte| if *byte == b'+' { b' ' } else { *byte }).collect();
    percent_decode(&spaced).collect()
}

/// Undoes JSON's escapes wherever they stand.
pub(crate) fn unescape_json(mut text: &[u8]) -> Vec<u8> {
    let mut plain = Vec::with_capacity(text.len());
    while let Some(at) = memchr::memchr(b'\\', text) {
        let (character, length) = read_escape(&text[at..]).unwrap_or(('\\', 1));
        plain.extend_from_slice(&text[..at]);
        plain.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
        text = &text[at + length..];
    }
    plain.extend_from_slice(text);
    plain
}

/// The character that the escape at the start stands for, and the escape's length.
fn read_escape(text: &[u8]) -> Option<(char, usize)> {
    let unit = |at: usize| {
        u16::from_str_radix(str::from_utf8(text.get(at..at + 6)?.strip_prefix(b"\\u")?).ok()?, 16).ok()
    };
    match *text.get(1)? {
        b'u' => {
            let character = char::decode_utf16([unit(0)?].into_iter().chain(unit(6))).next()?.ok()?;
            Some((character, 6 * character.len_utf16()))
        }
        b'n' => Some(('\n', 2)),
        b'r' => Some(('\r', 2)),
        b't' => Some(('\t', 2)),
        same @ (b'"' | b'/' | b'\\') => Some((same.into(), 2)),
        _ => None,
    }
}
