//! Applies what a transform asks for to a stored request, within what a transform may do.

use std::collections::BTreeMap;

use bytes::Bytes;
use hookshelf_base::credentials::names_credential;
use hookshelf_base::{Headers, check_header_name, check_header_value, is_relayed};
use hookshelf_signature::Request;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde::{Deserialize, Serialize};

use crate::model::{EndpointSettings, Payload, SentRequest, Target, has_dot_segment};

const MOST_HEADERS: usize = 100;
const LONGEST_TARGET: usize = 16 << 10;
const ESCAPED_IN_QUERY: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'#').add(b'<').add(b'>');
const ESCAPED_IN_PATH: &AsciiSet = &ESCAPED_IN_QUERY.add(b'?').add(b'`').add(b'{').add(b'}');
/// Headers that describe the body as it arrived. They are dropped if a script changes the body and leaves them alone.
pub(crate) const OF_THE_BODY: [&str; 4] = ["content-encoding", "content-md5", "content-digest", "digest"];

/// The parts of a request, apart from its body, that a script sees and may change.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Edits {
    pub method: String,
    pub path: String,
    pub query: String,
    /// Names are in lower case, and the values of a repeated one are joined.
    pub headers: BTreeMap<String, String>,
}

pub struct Rewritten {
    pub payload: Payload,
    pub(super) has_new_body: bool,
    /// The provider's signature headers that no longer fit the body. They go, unless they are made again.
    pub(super) void_signatures: Vec<String>,
}

impl Edits {
    /// The request as it arrived, with its secrets masked.
    pub fn none(payload: &Payload) -> Self {
        let mut headers = BTreeMap::<String, String>::new();
        for [name, value] in payload.headers.end_to_end().shown() {
            headers.entry(name).and_modify(|earlier| earlier.extend([", ", &value])).or_insert(value);
        }
        let (method, target) = (payload.method.clone(), &payload.target);
        Self { method, path: target.sub_path().into(), query: target.shown_query(), headers }
    }

    /// Applies the script's edits to the payload. Parts that the script left unchanged keep their original bytes,
    /// including any secret that it saw masked. The error says what the script may not do.
    pub fn apply(
        self,
        mut payload: Payload,
        body: Option<Bytes>,
        endpoint: &EndpointSettings,
    ) -> Result<Rewritten, String> {
        let seen = Self::none(&payload);
        // A new body is usually for a third party, which must not get the sender's credentials.
        let mut credentials: Vec<String> = Vec::new();
        if body.is_some() {
            let marked = payload.headers.secrets().map(|(name, _)| name);
            credentials.extend(
                seen.headers
                    .keys()
                    .map(String::as_str)
                    .filter(|name| names_credential(name))
                    .chain(marked)
                    .map(String::from),
            );
            payload.target = payload.target.without_secrets(names_credential);
        }
        payload.target = self.target(&seen, &payload.target)?;
        if self.method != seen.method {
            payload.method = self.method.to_ascii_uppercase();
            if check_header_name("", &self.method).is_err() || payload.method == "CONNECT" {
                return Err("method must be one such as POST or PUT".into());
            }
        }
        if self.headers.len() > MOST_HEADERS.max(seen.headers.len()) {
            return Err(format!("a request has at most {MOST_HEADERS} headers"));
        }
        let is_untouched =
            |name: &str| seen.headers.contains_key(name) && self.headers.get(name) == seen.headers.get(name);
        let mut void_signatures = Vec::new();
        if let (Some(verifier), Some(_)) = (endpoint.verifier(), &body) {
            let names = verifier.signature_headers(&Request::new(
                &payload.method,
                "",
                &payload.headers,
                &payload.body,
            ));
            void_signatures
                .extend(names.iter().map(|name| name.to_ascii_lowercase()).filter(|name| is_untouched(name)));
        }
        // `Connection` goes too, or a sender could name in it a header that the script sets.
        payload.headers.retain(|name| {
            let is_void =
                (body.is_some() && OF_THE_BODY.contains(&name)) || credentials.iter().any(|it| it == name);
            name.starts_with("x-hookshelf-") || (is_untouched(name) && !is_void)
        });
        for (name, value) in self.headers.iter().filter(|(name, _)| !is_untouched(name)) {
            set_header(&mut payload.headers, name, value)?;
        }
        let has_new_body = body.is_some();
        payload.body = body.unwrap_or(payload.body);
        Ok(Rewritten { payload, has_new_body, void_signatures })
    }

    fn target(&self, seen: &Self, arrived: &Target) -> Result<Target, String> {
        let (mut path, mut query) = (arrived.sub_path().to_owned(), arrived.query().to_owned());
        if self.path != seen.path {
            let slash = if self.path.is_empty() || self.path.starts_with('/') { "" } else { "/" };
            path = format!("{slash}{}", utf8_percent_encode(&self.path, ESCAPED_IN_PATH));
            if path.split('/').any(has_dot_segment) {
                return Err(
                    "path must stay under the destination's own, so it cannot have . or .. as a segment"
                        .into(),
                );
            }
        }
        if self.query != seen.query {
            query = utf8_percent_encode(self.query.trim_start_matches('?'), ESCAPED_IN_QUERY).to_string();
        }
        let target =
            format!("/in/{}{path}{}{query}", arrived.endpoint_id(), if query.is_empty() { "" } else { "?" });
        if target.len() > LONGEST_TARGET.max(arrived.0.len()) {
            return Err(format!("path and query must together be at most {LONGEST_TARGET} bytes long"));
        }
        Ok(arrived.changed_to(&target))
    }
}

fn set_header(headers: &mut Headers, name: &str, value: &str) -> Result<(), String> {
    let field = format!("the header {:?}", &name[..name.floor_char_boundary(200)]);
    check_header_name(&field, name)
        .and(check_header_value(&field, value))
        .map_err(|invalid| invalid.to_string())?;
    if !is_relayed(name) {
        return Err(format!("{field} is set by hookshelf for each attempt, and not by a script"));
    }
    headers.push(name, value.trim().as_bytes());
    Ok(())
}

impl Rewritten {
    pub(super) fn drop_void_signatures(&mut self) {
        self.payload.headers.retain(|name| !self.void_signatures.iter().any(|void| void == name));
    }

    /// As it would go without re-signing, and without the headers that hookshelf and the destination add.
    pub fn preview(mut self) -> SentRequest {
        self.drop_void_signatures();
        let Payload { method, target, headers, body, .. } = &self.payload;
        describe(method, target, &headers.end_to_end(), body, usize::MAX)
    }
}

pub(super) fn describe(
    method: &str,
    target: &Target,
    headers: &Headers,
    body: &[u8],
    most_bytes: usize,
) -> SentRequest {
    SentRequest {
        method: method.into(),
        path: target.sub_path().into(),
        query: target.shown_query(),
        headers: headers.shown(),
        body_text: str::from_utf8(body).ok().map(|text| text[..text.floor_char_boundary(most_bytes)].into()),
        size: body.len(),
        ..SentRequest::default()
    }
}
