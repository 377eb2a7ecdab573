//! Reads the status line and the headers of a response, and repairs those that awc would refuse. An app that said 200
//! has the delivery, however badly it wrote the rest.

use std::io::Write;

/// The most headers that awc accepts in a response.
const MOST_HEADERS: usize = 96;
const FRAMING: [&str; 2] = ["content-length", "transfer-encoding"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct ResponseHeaders {
    pub length: usize,
    pub status: u16,
    pub is_old_version: bool,
    pub ends_with_connection: bool,
    pub says_keep_alive: bool,
    /// Its status allows no body, and its headers say that one follows.
    pub announces_forbidden_body: bool,
}

/// The length of the status line and the headers, including the blank line. `None` until that line has arrived.
pub(super) fn length(bytes: &[u8]) -> Option<usize> {
    memchr::memchr_iter(b'\n', bytes).find_map(|at| match bytes[at + 1..] {
        [b'\n', ..] => Some(at + 2),
        [b'\r', b'\n', ..] => Some(at + 3),
        _ => None,
    })
}

pub(super) fn status(bytes: &[u8]) -> Option<u16> {
    let rest = bytes.strip_prefix(b"HTTP/1.")?.get(1..)?.trim_ascii_start();
    let digits = rest.split(u8::is_ascii_whitespace).next()?;
    str::from_utf8(digits).ok()?.parse().ok().filter(|status| (100..1000).contains(status))
}

fn content_length(value: &[u8]) -> Option<u64> {
    str::from_utf8(value.trim_ascii()).ok().filter(|text| !text.starts_with('+'))?.parse().ok()
}

impl ResponseHeaders {
    /// Returns `None` unless the bytes start with a status line and complete headers that awc accepts without repair.
    pub(super) fn parse(bytes: &[u8]) -> Option<Self> {
        let mut headers = [httparse::EMPTY_HEADER; MOST_HEADERS];
        let mut response = httparse::Response::new(&mut headers);
        let httparse::Status::Complete(length) = response.parse(bytes).ok()? else { return None };
        let named =
            |name: &'static str| response.headers.iter().filter(move |it| it.name.eq_ignore_ascii_case(name));
        let framing: Vec<&httparse::Header<'_>> = FRAMING.into_iter().flat_map(named).collect();
        let is_old_version = response.version == Some(0);
        let is_clear = match framing[..] {
            [] => true,
            [only] if only.name.eq_ignore_ascii_case(FRAMING[0]) => content_length(only.value).is_some(),
            [only] => only.value.eq_ignore_ascii_case(b"chunked") && !is_old_version,
            _ => false,
        };
        let status = response.code?;
        let ends_with_connection = framing.is_empty() && !matches!(status, 204 | 304);
        let announces_forbidden_body =
            matches!(status, 204 | 304) && framing.iter().any(|it| content_length(it.value) != Some(0));
        let says_keep_alive = (named("connection").chain(named("proxy-connection")))
            .any(|header| header.value.eq_ignore_ascii_case(b"keep-alive"));
        (is_clear && named("host").count() < 2).then_some(Self {
            length,
            status,
            is_old_version,
            ends_with_connection,
            says_keep_alive,
            announces_forbidden_body,
        })
    }
}

/// Rewrites a status line and its headers in a form that awc accepts. It adds `Connection: close`, since where the body
/// ends may be in doubt.
pub(crate) fn repair(head: &[u8]) -> Option<Vec<u8>> {
    let mut repaired = format!("HTTP/1.1 {} \r\nconnection: close\r\n", status(head)?).into_bytes();
    let mut headers: Vec<(String, Vec<u8>)> = Vec::new();
    for line in head.split(|byte| *byte == b'\n').skip(1) {
        match (line.first(), headers.last_mut(), memchr::memchr(b':', line)) {
            (Some(b' ' | b'\t'), Some((_, value)), _) => value.extend([b" ", line.trim_ascii()].concat()),
            (_, _, Some(colon)) => {
                let name = String::from_utf8_lossy(line[..colon].trim_ascii()).to_ascii_lowercase();
                headers.push((name, line[colon + 1..].trim_ascii().into()));
            }
            _ => {}
        }
    }
    let values = |wanted: &'static str| {
        let named = headers.iter().filter(move |(name, _)| name == wanted);
        named.flat_map(|(_, value)| value.split(|byte| *byte == b','))
    };
    let lengths: Vec<Option<u64>> = values(FRAMING[0]).map(content_length).collect();
    if values(FRAMING[1]).any(|coding| coding.trim_ascii().eq_ignore_ascii_case(b"chunked")) {
        repaired.extend(b"transfer-encoding: chunked\r\n");
    } else if let Some(length) =
        lengths.first().copied().flatten().filter(|it| lengths.iter().all(|other| *other == Some(*it)))
    {
        write!(repaired, "content-length: {length}\r\n").ok()?;
    }
    let is_kept = |(name, value): &&(String, Vec<u8>)| {
        !FRAMING.contains(&name.as_str())
            && !["connection", "host"].contains(&name.as_str())
            && hookshelf_base::check_header_name("", name).is_ok()
            && !value.iter().any(|byte| byte.is_ascii_control() && *byte != b'\t')
    };
    for (name, value) in headers.iter().filter(is_kept).take(MOST_HEADERS - 3) {
        repaired.extend([name.as_bytes(), b": ", value, b"\r\n"].concat());
    }
    repaired.extend(b"\r\n");
    Some(repaired)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn whatever_follows_a_status_line_is_repaired(
            lines in "((Content-Length|Transfer-Encoding|Host|a b| |\\t|x|é) ?:? ?\
                      (0|2|-1|chunked|gzip|,|\\x00|\\r){0,3}\\r?\\n){0,120}",
        ) {
            let repaired = repair(format!("HTTP/1.1 201 X\r\n{lines}\r\n").as_bytes()).unwrap();
            let parsed = ResponseHeaders::parse(&repaired);
            prop_assert_eq!(parsed.map(|it| (it.status, it.length)), Some((201, repaired.len())));
        }
    }
}
