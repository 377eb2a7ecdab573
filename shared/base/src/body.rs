//! The one reader of bodies, for filters, event ids, search, erasure, transforms and apps' responses. It follows the
//! declared encoding and charset, and knows JSON, forms and multipart forms. What is stored and sent never changes.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8};
use memchr::memmem;
use mime::Mime;
use percent_encoding::percent_decode;
use serde::de::IgnoredAny;

use super::Headers;
use super::unpack::{gunzip, is_gzip, unpack};

/// A small body can unpack to a thousand times its size.
const LARGEST_UNPACKED: usize = 32 << 20;
const MOST_CODINGS: usize = 2;
/// The fields in which a form names its own charset: PayPal's, and the HTML standard's.
const CHARSET_FIELDS: [&str; 2] = ["charset", "_charset_"];

/// A form's name and value.
pub type Field<'a> = (Cow<'a, str>, Cow<'a, str>);

pub struct Body<'a> {
    /// Unpacked. Unless it is a form, whose fields are decoded one by one, it is in UTF-8 too.
    bytes: Cow<'a, [u8]>,
    shape: Shape,
    charset: &'static Encoding,
    has_other_charset: bool,
    unreadable: Option<Unreadable>,
}

#[derive(PartialEq, Eq)]
enum Shape {
    Json,
    Form,
    /// With the text that starts each part.
    Multipart(String),
    Other,
}

/// Why a body cannot be read whole. No message quotes the sender.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unreadable {
    #[error("its Content-Encoding is not gzip, deflate, br or zstd")]
    UnknownCoding,
    #[error("its compression is damaged, or it unpacks to over {} MiB", LARGEST_UNPACKED >> 20)]
    Damaged,
    #[error("its charset is unknown")]
    UnknownCharset,
    #[error("it is not UTF-8, and declares no other charset")]
    NotUtf8,
    #[error("it is not valid JSON")]
    BrokenJson,
    #[error("it is not a valid multipart form")]
    BrokenMultipart,
}

pub fn without_bom(body: &[u8]) -> &[u8] {
    body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body)
}

/// It goes by the first character, since senders often give the wrong content type.
pub fn looks_like_json(body: &[u8]) -> bool {
    matches!(without_bom(body).trim_ascii_start().first(), Some(b'{' | b'['))
}

fn media_type(value: &[u8]) -> Option<Mime> {
    str::from_utf8(value).ok()?.trim_end_matches([';', ' ']).parse().ok()
}

fn unescape(text: &[u8]) -> Cow<'_, [u8]> {
    if !text.contains(&b'+') {
        return percent_decode(text).into();
    }
    let spaced: Vec<u8> = text.iter().map(|byte| if *byte == b'+' { b' ' } else { *byte }).collect();
    percent_decode(&spaced).collect()
}

impl<'a> Body<'a> {
    /// Whether reading it means unpacking it, which is slow.
    pub fn is_packed(headers: &Headers, bytes: &[u8]) -> bool {
        is_gzip(bytes) || headers.get("content-encoding").is_some()
    }

    pub fn read(headers: &Headers, bytes: &'a [u8]) -> Self {
        Self::read_up_to(headers, bytes, LARGEST_UNPACKED)
    }

    pub fn read_up_to(headers: &Headers, bytes: &'a [u8], limit: usize) -> Self {
        let declared = headers.text("content-encoding").unwrap_or_default().to_ascii_lowercase();
        let (mut bytes, mut unreadable) = (Cow::Borrowed(bytes), None);
        for (place, coding) in declared.rsplit(',').map(str::trim).enumerate() {
            // gzip goes by its own mark, since proxies both drop that header and leave it behind.
            let unpacked = match coding {
                _ if place >= MOST_CODINGS => None,
                "" | "identity" | "gzip" | "x-gzip" => match gunzip(&bytes, limit) {
                    None => continue,
                    unpacked => unpacked,
                },
                _ if bytes.is_empty() => continue,
                coding => unpack(coding, &bytes, limit),
            };
            let Some(unpacked) = unpacked else {
                unreadable = Some(Unreadable::UnknownCoding);
                break;
            };
            unreadable = unreadable.or((!unpacked.is_whole).then_some(Unreadable::Damaged));
            bytes = unpacked.bytes.into();
        }
        let mut body = Self::unpacked(headers, bytes);
        body.unreadable = unreadable.or(body.unreadable);
        // JSON is UTF-8 by its standard, though some libraries put their own default in the header.
        let may_be_mislabelled =
            body.is_json() && body.charset != UTF_8 && body.charset.is_ascii_compatible();
        if may_be_mislabelled && str::from_utf8(&body.bytes).is_ok() {
            body.charset = UTF_8;
        }
        body.has_other_charset = body.charset != UTF_8;
        if body.charset != UTF_8 && !body.is_form() {
            body.bytes = body.charset.decode(&body.bytes).0.into_owned().into_bytes().into();
            body.shape = if looks_like_json(&body.bytes) { Shape::Json } else { Shape::Other };
            body.charset = UTF_8;
        }
        body
    }

    /// Takes the bytes as they are, so it is cheap enough for a request that is not verified yet.
    pub fn unpacked(headers: &Headers, bytes: impl Into<Cow<'a, [u8]>>) -> Self {
        let (bytes, media_type) = (bytes.into(), headers.get("content-type").and_then(media_type));
        let parameter = |name: &str| Some(media_type.as_ref()?.get_param(name)?.as_str());
        let shape = match (media_type.as_ref().map(Mime::essence_str), parameter("boundary")) {
            _ if looks_like_json(&bytes) => Shape::Json,
            (Some("application/x-www-form-urlencoded"), _) => Shape::Form,
            (Some("multipart/form-data"), Some(boundary)) => Shape::Multipart(format!("--{boundary}")),
            _ => Shape::Other,
        };
        let declared = headers.get("content-type").unwrap_or_default();
        let lacks_boundary =
            shape == Shape::Other && declared.to_ascii_lowercase().starts_with(b"multipart/form-data");
        let unreadable = lacks_boundary.then_some(Unreadable::BrokenMultipart);
        let mut body = Self { bytes, shape, charset: UTF_8, has_other_charset: false, unreadable };
        let own_charset = || {
            let names_one = body.is_form() && memmem::find(&body.bytes, b"charset").is_some();
            let (_, value) =
                names_one.then(|| body.fields())?.find(|(name, _)| CHARSET_FIELDS.contains(&&**name))?;
            Encoding::for_label(value.as_bytes())
        };
        match parameter("charset").map(|label| Encoding::for_label(label.as_bytes())) {
            Some(None) => {
                body.unreadable = Some(Unreadable::UnknownCharset).filter(|_| !body.bytes.is_ascii())
            }
            declared => body.charset = declared.flatten().or_else(own_charset).unwrap_or(UTF_8),
        }
        body
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Whether [`Self::bytes`] differs from what arrived.
    pub fn is_converted(&self) -> bool {
        matches!(self.bytes, Cow::Owned(_))
    }

    /// Whether [`Self::read`] took its text for something other than UTF-8.
    pub fn has_other_charset(&self) -> bool {
        self.has_other_charset
    }

    pub fn is_json(&self) -> bool {
        self.shape == Shape::Json
    }

    /// URL-encoded or multipart, by its content type.
    pub fn is_form(&self) -> bool {
        matches!(self.shape, Shape::Form | Shape::Multipart(_))
    }

    /// Why its text cannot be read whole, if it cannot. Bytes that are no text, such as an image, lack nothing.
    pub fn unreadable(&self) -> Option<Unreadable> {
        let is_garbled = || match self.shape {
            Shape::Json => str::from_utf8(&self.bytes).is_err(),
            Shape::Form => self.charset == UTF_8 && str::from_utf8(&unescape(&self.bytes)).is_err(),
            Shape::Multipart(_) => {
                self.fields().any(|(_, value)| value.contains(char::REPLACEMENT_CHARACTER))
            }
            Shape::Other => false,
        };
        let is_broken = matches!(&self.shape, Shape::Multipart(delimiter)
            if memmem::rfind(&self.bytes, format!("{delimiter}--").as_bytes()).is_none()
                || self.parts().any(|part| self.field_of(part).is_none()));
        self.unreadable
            .or(is_broken.then_some(Unreadable::BrokenMultipart))
            .or_else(|| is_garbled().then_some(Unreadable::NotUtf8))
    }

    /// Why a JSON pointer may miss a value that its sender put in it. It parses the whole body.
    pub fn unparsable(&self) -> Option<Unreadable> {
        let is_broken =
            || self.is_json() && serde_json::from_slice::<IgnoredAny>(without_bom(&self.bytes)).is_err();
        self.unreadable().or_else(|| is_broken().then_some(Unreadable::BrokenJson))
    }

    /// A form's fields, without its files. Whatever is not JSON is tried as a form, whatever its content type.
    pub fn fields(&self) -> impl Iterator<Item = Field<'_>> {
        let pairs = if matches!(self.shape, Shape::Form | Shape::Other) { &self.bytes[..] } else { &[] };
        let pairs = pairs.split(|byte| *byte == b'&').filter(|pair| !pair.is_empty()).map(|pair| {
            let mut halves = pair.splitn(2, |byte| *byte == b'=');
            let mut next = || decode(self.charset, unescape(halves.next().unwrap_or_default()));
            (next(), next())
        });
        pairs.chain(self.parts().filter_map(|part| self.field_of(part).flatten()))
    }

    fn parts(&self) -> impl Iterator<Item = &[u8]> {
        let delimiter = if let Shape::Multipart(delimiter) = &self.shape { Some(delimiter) } else { None };
        delimiter.into_iter().flat_map(move |delimiter| {
            let mut start = None;
            memmem::find_iter(&self.bytes, delimiter)
                .filter_map(move |end| Some(&self.bytes[start.replace(end + delimiter.len())?..end]))
        })
    }

    /// `None` if it cannot be read, and `Some(None)` for a file.
    fn field_of<'p>(&self, part: &'p [u8]) -> Option<Option<Field<'p>>> {
        let (part, mut headers) = (part.strip_prefix(b"\r\n")?, [httparse::EMPTY_HEADER; 16]);
        let httparse::Status::Complete((length, headers)) =
            httparse::parse_headers(part, &mut headers).ok()?
        else {
            return None;
        };
        let header = |name: &str| Some(headers.iter().find(|it| it.name.eq_ignore_ascii_case(name))?.value);
        let disposition = header("content-disposition")?;
        if memmem::find(disposition, b"; filename").is_some() {
            return Some(None);
        }
        let coding = header("content-transfer-encoding").unwrap_or_default().to_ascii_lowercase();
        // Its parameters are written as a media type's are.
        let disposition = media_type(&[b"x/", disposition].concat())?;
        let name = disposition
            .get_param("name")
            .filter(|_| !matches!(&coding[..], b"base64" | b"quoted-printable"))?;
        let own_charset = || {
            Encoding::for_label(
                media_type(header("content-type")?)?.get_param("charset")?.as_str().as_bytes(),
            )
        };
        let value = part[length..].strip_suffix(b"\r\n")?;
        let value = decode(own_charset().unwrap_or(self.charset), value.into());
        Some(disposition.get_param("filename").is_none().then(|| (name.as_str().to_owned().into(), value)))
    }
}

fn decode<'t>(charset: &'static Encoding, text: Cow<'t, [u8]>) -> Cow<'t, str> {
    match text {
        Cow::Borrowed(text) => charset.decode_without_bom_handling(text).0,
        Cow::Owned(text) => charset.decode_without_bom_handling(&text).0.into_owned().into(),
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use proptest::prelude::*;

    use super::*;

    const FORM: &str = "application/x-www-form-urlencoded";

    fn read<'a>(content_type: &str, coding: &str, bytes: &'a [u8]) -> Body<'a> {
        Body::read(&Headers::from_iter([("content-type", content_type), ("content-encoding", coding)]), bytes)
    }

    fn fields(body: &Body<'_>) -> Vec<String> {
        body.fields().map(|(name, value)| format!("{name}: {value}")).collect()
    }

    fn gzip(bytes: &[u8]) -> Vec<u8> {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(bytes).and_then(|()| encoder.finish()).unwrap()
    }

    #[test]
    fn each_coding_is_undone() {
        let mut deflate = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
        deflate.write_all(b"[1]").unwrap();
        let (brotli, zstd) = (b"\x0b\x01\x80[1]\x03", b"\x28\xb5\x2f\xfd\x20\x03\x19\x00\x00[1]");
        for (coding, bytes) in [
            ("gzip", gzip(b"[1]")),
            ("", gzip(b"[1]")),
            ("gzip", b"[1]".into()),
            ("Deflate", deflate.finish().unwrap()),
            ("br", brotli.into()),
            ("zstd", zstd.into()),
            ("br, gzip", gzip(brotli)),
        ] {
            let body = read("application/json", coding, &bytes);
            assert_eq!((body.bytes(), body.unparsable()), (&b"[1]"[..], None), "{coding}");
        }
    }

    #[test]
    fn the_declared_charset_counts() {
        assert_eq!(
            fields(&read(&format!("{FORM}; charset=windows-1252"), "", b"name=M%FCller+X")),
            ["name: Müller X"]
        );
        assert_eq!(fields(&read(FORM, "", b"name=M%FCller&charset=windows-1252"))[0], "name: Müller");
        assert_eq!(
            read("application/json;charset=\"ISO-8859-1\"", "", b"[\"\xfc\"]").bytes(),
            "[\"ü\"]".as_bytes()
        );
        assert!(read("application/json; charset=utf-16le", "", b"[\x001\0]\0").is_json());
    }

    #[test]
    fn a_multipart_form_gives_its_fields_without_its_files() {
        let body = b"--b\r\nContent-Disposition: form-data; name=\"a\"\r\n\r\n1\r\n2\r\n\
            --b\r\ncontent-disposition: form-data; name=f; filename=\"f.png\"\r\n\r\n\xff\r\n\
            --b\r\nContent-Disposition: form-data; name=c\r\nContent-Type: text/plain; charset=latin1\r\n\r\n\xfc\r\n--b--";
        let body = read("multipart/form-data; boundary=\"b\"", "", body);
        assert_eq!((fields(&body), body.unreadable()), (vec!["a: 1\r\n2".into(), "c: ü".into()], None));
    }

    #[test]
    fn what_cannot_be_read_says_why() {
        let (packed, bomb) = (gzip(b"[1,2,3]"), gzip(&[0; 100]));
        for (body, cause) in [
            (read("", "compress", b"x"), Unreadable::UnknownCoding),
            (read("", "gzip", &packed[..14]), Unreadable::Damaged),
            (Body::read_up_to(&Headers::default(), &bomb, 99), Unreadable::Damaged),
            (read("text/plain; charset=made-up", "", b"\xfc"), Unreadable::UnknownCharset),
            (read(FORM, "", b"name=M%FCller"), Unreadable::NotUtf8),
            (read("", "", b"{\"a\":"), Unreadable::BrokenJson),
        ] {
            assert_eq!(body.unparsable(), Some(cause));
        }
        for binary in [b"\x89PNG\xff", b"\x1f\x8b\xff\0\0"] {
            let body = read("application/octet-stream", "", binary);
            assert_eq!((body.bytes(), body.unparsable()), (&binary[..], None));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_form_reads_back_whatever_it_holds(name in "[a-z]{1,5}", value in ".*") {
            let form = form_urlencoded::Serializer::new(String::new()).append_pair(&name, &value).finish();
            prop_assert_eq!(fields(&read(FORM, "", &gzip(form.as_bytes()))), [format!("{name}: {value}")]);
        }

        #[test]
        fn any_bytes_stay_within_the_limit(coding in "br|zstd|deflate|", bytes in any::<Vec<u8>>()) {
            let headers = Headers::from_iter([("content-type", "multipart/form-data; boundary=-"), ("content-encoding", &coding)]);
            let body = Body::read_up_to(&headers, &bytes, 100);
            prop_assert!(body.bytes().len() <= 100 && body.fields().count() <= 100);
        }
    }
}
