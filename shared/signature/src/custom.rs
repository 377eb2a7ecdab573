//! A scheme that a user describes, for the providers `hmac`, `token` and `basic`.

use hookshelf_base::{Invalid, check_header_name, json};

use super::key::KeyForm;
use super::message::{Message, PLACEHOLDERS, Part};
use super::scheme::{Layout, Proof, Scheme, Separator};
use super::source::Source;
use super::timestamp::{Place, Unit, Window};
use super::{KeyEncoding, Provider, SchemeSettings, TimestampUnit};

const USUAL_WINDOW: Window = Window::EitherWay(300);
const LONGEST_TEMPLATE: usize = 500;

impl Provider {
    /// Whether the user must describe its scheme.
    pub fn is_custom(&self) -> bool {
        matches!(self.id, "hmac" | "token")
    }
}

impl SchemeSettings {
    pub(super) fn over<'a>(&'a self, base: Scheme<'a>) -> Scheme<'a> {
        let mut scheme = Scheme {
            proof: self.algorithm.map_or(base.proof, |algorithm| Proof::Hmac(algorithm.into())),
            alphabet: self.encoding.map_or(base.alphabet, Into::into),
            layout: self.prefix.as_deref().map_or(base.layout, Layout::Prefixed),
            ..base
        };
        let place = self.header.as_deref().map(Source::Header);
        scheme.signature =
            place.or(self.query_parameter.as_deref().map(Source::Query)).unwrap_or(base.signature);
        if let Some(separator) = &self.separator {
            scheme.layout =
                Layout::List { separator: Separator::Whole(separator), prefix: scheme.layout.prefix() };
        }
        scheme.message = self.signed.as_deref().map_or(base.message, Message::Template);
        scheme.key = match self.key {
            Some(KeyEncoding::Hex) => KeyForm::Hex,
            Some(KeyEncoding::Base64) => KeyForm::Base64,
            Some(KeyEncoding::Text) | None => base.key,
        };
        let unit = match self.timestamp_unit {
            Some(TimestampUnit::Seconds) | None => Unit::Seconds,
            Some(TimestampUnit::Milliseconds) => Unit::Milliseconds,
            Some(TimestampUnit::Rfc3339) => Unit::Rfc3339,
        };
        match (&self.timestamp_header, &self.timestamp_prefix) {
            (Some(header), _) => scheme.timed_by_header(header, unit, USUAL_WINDOW),
            (None, Some(prefix)) => scheme.timed(Place::Entry(prefix), unit, USUAL_WINDOW),
            (None, None) => scheme,
        }
    }

    pub(super) fn check_as_hmac(&self) -> Result<(), Invalid> {
        self.check_as_token()?;
        for (field, text) in
            [("scheme.prefix", &self.prefix), ("scheme.timestampPrefix", &self.timestamp_prefix)]
        {
            let text = text.as_deref().unwrap_or_default();
            if text.len() > 100 || text.starts_with(' ') || text.contains(char::is_control) {
                return Err(Invalid::new(
                    field,
                    "must be one line of at most 100 bytes, with no space first",
                ));
            }
            if self
                .separator
                .as_ref()
                .is_some_and(|separator| !separator.is_empty() && text.contains(separator))
            {
                return Err(Invalid::new(field, "must not contain the separator"));
            }
        }
        let is_separator = |text: &String| {
            (1..=8).contains(&text.len()) && text.chars().all(|c| c == ' ' || c.is_ascii_punctuation())
        };
        if !self.separator.as_ref().is_none_or(is_separator) {
            return Err(Invalid::new(
                "scheme.separator",
                "must be 1 to 8 spaces or punctuation marks, such as a comma",
            ));
        }
        self.check_template()?;
        self.check_time()
    }

    /// Checks where the proof, the event's id and its type are.
    pub(super) fn check_as_token(&self) -> Result<(), Invalid> {
        match (&self.header, &self.query_parameter) {
            (Some(header), None) => {
                check_header_name("scheme.header", header)?;
                self.check_labels(header)
            }
            (None, Some(name)) => {
                let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-._~".contains(&byte);
                if !(1..=100).contains(&name.len()) || !name.bytes().all(is_plain) {
                    return Err(Invalid::new(
                        "scheme.queryParameter",
                        "must be 1 to 100 letters, digits, -, ., _ or ~",
                    ));
                }
                self.check_labels("")
            }
            _ => Err(Invalid::new(
                "scheme",
                "needs either header or queryParameter, to say where the token is",
            )),
        }
    }

    /// Checks the fields for the event's id and type. Those are shown, so they must not come from `proof_header`.
    pub fn check_labels(&self, proof_header: &str) -> Result<(), Invalid> {
        for (name, header, pointer) in [
            ("eventId", &self.event_id_header, &self.event_id_pointer),
            ("eventType", &self.event_type_header, &self.event_type_pointer),
        ] {
            let (header_field, pointer_field) =
                (format!("scheme.{name}Header"), format!("scheme.{name}Pointer"));
            match (header, pointer) {
                (Some(_), Some(_)) => {
                    return Err(Invalid::new(pointer_field, format!("give it or {name}Header, not both")));
                }
                (Some(header), None) if header.eq_ignore_ascii_case(proof_header) => {
                    return Err(Invalid::new(header_field, "must not be the header that holds the proof"));
                }
                (Some(header), None) => check_header_name(&header_field, header)?,
                (None, Some(pointer)) if !json::is_pointer(pointer) => {
                    return Err(Invalid::new(pointer_field, "must be a JSON pointer, such as /data/id"));
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn signed_parts(&self) -> impl Iterator<Item = Part<'_>> {
        Message::Template(self.signed.as_deref().unwrap_or("{body}")).parts()
    }

    fn check_template(&self) -> Result<(), Invalid> {
        let refuse = |problem: &str| Err(Invalid::new("scheme.signed", problem));
        if self.signed.as_ref().is_some_and(|template| template.len() > LONGEST_TEMPLATE) {
            return refuse(&format!("must be at most {LONGEST_TEMPLATE} bytes long"));
        }
        for part in self.signed_parts() {
            match part {
                Part::Text(text) if text.contains(['{', '}']) => {
                    return refuse(&format!("has braces that are no placeholder; it takes {PLACEHOLDERS}"));
                }
                Part::Value(Source::Header(name))
                    if self.header.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(name)) =>
                {
                    return refuse("cannot include the header that holds the signature");
                }
                Part::Value(Source::Header(name)) => check_header_name("scheme.signed", name)?,
                _ => {}
            }
        }
        if self.signed_parts().filter(|part| matches!(part, Part::Body)).count() != 1 {
            return refuse(
                "must have {body} once; without it, anyone who saw one request could send any body",
            );
        }
        Ok(())
    }

    fn check_time(&self) -> Result<(), Invalid> {
        let is_signed = self.signed_parts().any(|part| match part {
            Part::Value(Source::Header(name)) => {
                self.timestamp_header.as_ref().is_some_and(|header| header.eq_ignore_ascii_case(name))
            }
            _ => matches!(part, Part::Timestamp),
        });
        let (field, problem) = match (&self.timestamp_header, &self.timestamp_prefix) {
            (Some(_), Some(_)) => ("timestampPrefix", "give it or timestampHeader, not both"),
            (None, None) if is_signed => {
                ("signed", "has {timestamp}, which needs timestampHeader or timestampPrefix")
            }
            (None, None) if self.timestamp_unit.is_some() => {
                ("timestampUnit", "needs timestampHeader or timestampPrefix")
            }
            (None, None) => return Ok(()),
            _ if !is_signed => {
                ("signed", "must have {timestamp}, since a time that is not signed proves nothing")
            }
            (None, Some(_)) if self.separator.is_none() => ("timestampPrefix", "needs a separator"),
            (None, Some(_)) => return Ok(()),
            (Some(header), None)
                if self.header.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(header)) =>
            {
                ("timestampHeader", "is the signature's own header; use separator and timestampPrefix")
            }
            (Some(header), None) => return check_header_name("scheme.timestampHeader", header),
        };
        Err(Invalid::new(format!("scheme.{field}"), problem))
    }
}
