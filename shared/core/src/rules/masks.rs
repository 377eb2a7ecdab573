//! What a reader of deliveries must not see.
//!
//! No one sees hookshelf's own credentials. A role below admin also sees nothing with which it could pose as the sender
//! or call the app: credentials in a request or a response, a destination's path, query and script, and any configured
//! secret, wherever it turns up.

use std::cmp::Reverse;
use std::ops::Range;

use hookshelf_base::credentials::{mask_own_tokens, names_credential};
use hookshelf_base::{HeaderPairs, Headers, MASK, Secret, header_text};
use memchr::memmem;

use super::cause::error_line;
use crate::model::{
    Attempt, AttemptReport, Destination, DestinationSettings, DestinationUrl, Details, Payload, Route,
    SentRequest, Target,
};

/// A shorter secret would match ordinary words. The second is for values that may not be secrets at all.
const SHORTEST_SECRET: usize = 4;
const SHORTEST_GUESS: usize = 12;

#[derive(Clone, Default)]
pub struct Masks<'a> {
    admin_token: Option<&'a Secret>,
    /// `None` for an admin.
    route: Option<&'a Route>,
    /// The endpoint's secrets, which a request may hold. The longest comes first, since one may contain another.
    in_requests: Vec<String>,
    /// Those and all else that an app may echo.
    in_responses: Vec<String>,
}

/// Adds a secret in each form in which JSON, a URL or a page would hold it.
fn add(known: &mut Vec<String>, secret: &str, shortest: usize) {
    let secret = secret.trim();
    if secret.len() >= shortest {
        let json = serde_json::Value::from(secret).to_string();
        let json = &json[1..json.len() - 1];
        let in_url = form_urlencoded::byte_serialize(secret.as_bytes()).collect();
        known.extend([
            secret.into(),
            json.into(),
            json.replace('/', "\\/"),
            in_url,
            html_escape::encode_safe(secret).into(),
        ]);
        known.sort_by(|a, b| (Reverse(a.len()), a).cmp(&(Reverse(b.len()), b)));
        known.dedup();
    }
}

/// Adds a header's value and its parts, such as the token after `Bearer`, or each cookie.
fn add_header(known: &mut Vec<String>, value: &str, shortest: usize) {
    add(known, value, shortest);
    value.split([' ', ';', '=']).skip(1).take(16).for_each(|part| add(known, part, shortest.max(8)));
}

/// Adds what the API shows to no one.
fn add_credentials(known: &mut Vec<String>, settings: &DestinationSettings) {
    let signing_secrets = settings.signing_secret.iter().chain(&settings.previous_signing_secret);
    signing_secrets.for_each(|secret| add(known, secret.expose(), SHORTEST_SECRET));
    for (name, value) in &settings.headers {
        add_header(
            known,
            value.expose(),
            if names_credential(name) { SHORTEST_SECRET } else { SHORTEST_GUESS },
        );
    }
    let Some(url) = &settings.url else { return };
    url.basic_authorization().iter().for_each(|value| add_header(known, value, SHORTEST_SECRET));
    add(known, &url.password(), SHORTEST_SECRET);
}

fn add_url(known: &mut Vec<String>, url: &DestinationUrl) {
    let (path, query) = url.path_and_query().split_once('?').unwrap_or((url.path_and_query(), ""));
    add_path_and_query(known, path, query);
}

fn add_path_and_query(known: &mut Vec<String>, path: &str, query: &str) {
    [path, query].into_iter().for_each(|part| add(known, part, SHORTEST_SECRET));
    path.split('/').for_each(|segment| add(known, segment, SHORTEST_GUESS));
    for (name, value) in form_urlencoded::parse(query.as_bytes()) {
        add(known, &value, if names_credential(&name) { SHORTEST_SECRET } else { SHORTEST_GUESS });
    }
}

/// The report to store, if the app has echoed a credential of the destination's. Once that is changed, no mask would
/// know it.
pub fn without_credentials(report: &AttemptReport, settings: &DestinationSettings) -> Option<AttemptReport> {
    let (body, mut known) = (report.response_body.as_ref().filter(|body| !body.is_empty())?, Vec::new());
    add_credentials(&mut known, settings);
    Some(AttemptReport { response_body: Some(hidden(&known, body)?), ..report.clone() })
}

/// The text with a token masked, if it holds that in any form.
pub fn without_token(text: &[u8], token: &str) -> Option<Vec<u8>> {
    let mut known = Vec::new();
    add(&mut known, token, 1);
    hidden(&known, text)
}

fn hidden(known: &[String], text: &[u8]) -> Option<Vec<u8>> {
    known.iter().find(|secret| memmem::find(text, secret.as_bytes()).is_some())?;
    let mut text = String::from_utf8_lossy(text).into();
    hide(known, &mut text);
    Some(text.into_bytes())
}

fn hide(known: &[String], text: &mut String) {
    for secret in known {
        if text.contains(secret) {
            *text = text.replace(secret, MASK);
        }
    }
}

/// Where the values of the JSON members and form fields of this name stand.
fn values_named<'b>(body: &'b [u8], name: &'b str) -> impl Iterator<Item = Range<usize>> {
    memmem::find_iter(body, name).filter_map(move |at| {
        let (before, rest) = (at.checked_sub(1).map(|at| body[at]), &body[at + name.len()..]);
        let (value, ends): (&[u8], &[u8]) = match (before, rest) {
            (Some(b'"'), [b'"', rest @ ..]) => {
                (rest.trim_ascii_start().strip_prefix(b":")?.trim_ascii_start().strip_prefix(b"\"")?, b"\"")
            }
            (None | Some(b'&'), [b'=', value @ ..]) => (value, b"&"),
            // JSON in a form's field, which is how Slack sends an interaction.
            (Some(b'2'), _) if body[..at].ends_with(b"%22") => (rest.strip_prefix(b"%22%3A%22")?, b"%22"),
            _ => return None,
        };
        let is_escaped =
            |end: &usize| value[..*end].iter().rev().take_while(|byte| **byte == b'\\').count() % 2 == 1;
        let length = memmem::find_iter(value, ends).find(|end| !is_escaped(end)).unwrap_or(value.len());
        Some(body.len() - value.len()..body.len() - value.len() + length)
    })
}

impl<'a> Masks<'a> {
    pub fn for_admin(admin_token: Option<&'a Secret>) -> Self {
        Self { admin_token, ..Self::default() }
    }

    pub fn below_admin(admin_token: Option<&'a Secret>, route: &'a Route) -> Self {
        let mut in_requests = Vec::new();
        for (_, secret) in route.endpoint.settings.secrets() {
            add(&mut in_requests, secret.expose(), SHORTEST_SECRET);
        }
        let mut in_responses = in_requests.clone();
        for Destination { settings, .. } in &route.destinations {
            add_credentials(&mut in_responses, settings);
            settings.url.iter().for_each(|url| add_url(&mut in_responses, url));
        }
        Self { admin_token, route: Some(route), in_requests, in_responses }
    }

    pub fn is_for_admin(&self) -> bool {
        self.route.is_none()
    }

    pub fn hide_in_target(&self, target: &mut Target) {
        mask_own_tokens(&mut target.0, self.admin_token);
        if let Some(route) = self.route {
            let verifier = route.endpoint.settings.verifier();
            let own = verifier.and_then(|verifier| verifier.secret_parameter());
            target.mark_secrets(|name| names_credential(name) || own == Some(name));
            let mut query = target.query().to_owned();
            hide(&self.in_requests, &mut query);
            let start = &target.as_sent()[..target.as_sent().len() - target.query().len()];
            *target = target.changed_to(&format!("{start}{query}"));
        }
    }

    /// It goes by the endpoint's present provider, so it also covers what arrived before that was set.
    pub fn hide_in_head(&self, target: &mut Target, headers: &mut Headers) {
        self.hide_in_target(target);
        headers.remove_own_credentials(self.admin_token);
        if let Some(route) = self.route {
            route.endpoint.settings.verifier().iter().for_each(|verifier| verifier.mark_secrets(headers));
            let holds_secret =
                |value: &[u8]| self.in_requests.iter().any(|it| memmem::find(value, it.as_bytes()).is_some());
            let holding: Vec<String> = headers
                .iter()
                .filter(|(_, value)| holds_secret(value))
                .map(|(name, _)| name.into())
                .collect();
            headers.mark_secrets(|name| names_credential(name) || holding.iter().any(|held| held == name));
        }
    }

    /// `None` if the unpacked body has nothing to hide.
    pub fn masked_body(&self, body: &[u8]) -> Option<Vec<u8>> {
        let fields =
            self.route?.endpoint.settings.provider.map_or(&[][..], |provider| provider.secret_fields);
        let whole =
            self.in_requests.iter().flat_map(|it| memmem::find_iter(body, it).map(|at| at..at + it.len()));
        let mut secrets: Vec<Range<usize>> =
            fields.iter().flat_map(|name| values_named(body, name)).chain(whole).collect();
        secrets.sort_by_key(|secret| secret.start);
        let (mut masked, mut copied) = (Vec::new(), 0);
        for secret in &secrets {
            if secret.start >= copied {
                masked.extend([&body[copied..secret.start], MASK.as_bytes()].concat());
            }
            copied = copied.max(secret.end);
        }
        (!secrets.is_empty()).then(|| [&masked, &body[copied..]].concat())
    }

    /// A body that had something to hide is given unpacked.
    pub fn hide_in_payload(&self, payload: &mut Payload) {
        self.hide_in_head(&mut payload.target, &mut payload.headers);
        if let Some(masked) = self.route.and_then(|_| self.masked_body(payload.read_body().bytes())) {
            payload.headers.retain(|name| name != "content-encoding");
            payload.body = masked.into();
        }
    }

    /// A signed body stays whole, or the app could not verify it. It holds no secret that would pass for a signature.
    pub fn hide_from_listener(&self, payload: &mut Payload) {
        match self.route.and_then(|route| route.endpoint.settings.provider) {
            Some(provider) if provider.signs_body() && !provider.learns_secret() => {
                self.hide_in_head(&mut payload.target, &mut payload.headers)
            }
            _ => self.hide_in_payload(payload),
        }
    }

    /// The masks for an app's responses to this request, whose credentials it may echo too. Call
    /// [`Self::hide_in_head`] first.
    pub fn for_responses_to(&self, target: &Target, headers: &Headers) -> Self {
        let mut masks = self.clone();
        if self.route.is_some() {
            let values = headers
                .secrets()
                .map(|(_, value)| header_text(value))
                .chain(target.secrets().map(String::from));
            values.take(16).for_each(|value| add_header(&mut masks.in_responses, &value, SHORTEST_SECRET));
        }
        masks
    }

    /// Takes in what went out in an attempt, whose URL may be no destination's any more.
    pub fn add_attempt(&mut self, url: &str, sent: Option<&SentRequest>) {
        let Some(url) = self.route.and_then(|_| DestinationUrl::parse(url).ok()) else { return };
        let known = &mut self.in_responses;
        add_url(known, &url);
        if let Some(SentRequest { path, query, headers, .. }) = sent {
            add_path_and_query(known, path, query);
            let credentials = headers.iter().filter(|[name, _]| names_credential(name)).take(16);
            credentials.for_each(|[_, value]| add_header(known, value, SHORTEST_SECRET));
        }
    }

    /// For a response, or an error that may quote one.
    pub fn hide_in_response(&self, text: &mut String) {
        mask_own_tokens(text, self.admin_token);
        hide(&self.in_responses, text);
        if self.route.is_some()
            && let Some(masked) = self.masked_body(text.as_bytes())
        {
            *text = String::from_utf8_lossy(&masked).into();
        }
    }

    pub fn hide_in_history(mut self, Details { forwards, attempt_history, .. }: &mut Details) {
        attempt_history.iter().for_each(|attempt| self.add_attempt(&attempt.url, attempt.sent.as_ref()));
        for forward in forwards {
            forward.url.iter_mut().for_each(|url| self.hide_url(url));
            forward.error.iter_mut().for_each(|error| self.hide_in_response(error));
        }
        for Attempt { url, error, response_headers, response_body, message, sent, .. } in attempt_history {
            self.hide_url(url);
            error.iter_mut().chain(&mut *response_body).for_each(|text| self.hide_in_response(text));
            if self.route.is_some() {
                // The line is found again, since it may have been cut in the middle of a secret.
                *message = message.take().and_then(|_| error_line(response_body.as_deref()?));
            }
            self.hide_in_pairs(response_headers, names_credential);
            sent.iter_mut().for_each(|sent| self.hide_in_sent(sent));
        }
    }

    fn hide_url(&self, url: &mut String) {
        if let Some(parsed) = self.route.and_then(|_| DestinationUrl::parse(url).ok()) {
            *url = parsed.shown_origin().to_string();
        }
    }

    fn hide_in_pairs(&self, pairs: &mut HeaderPairs, is_secret: impl Fn(&str) -> bool) {
        for [name, value] in pairs {
            if (self.route.is_some() && is_secret(name))
                || value.contains(hookshelf_base::credentials::SESSION_COOKIE)
            {
                *value = MASK.into();
            }
            self.hide_in_response(value);
        }
    }

    /// Any part of what a script made may be a key that stands in the script.
    fn hide_in_sent(&self, SentRequest { path, query, headers, body_text, logs, .. }: &mut SentRequest) {
        self.hide_in_pairs(headers, |name| name != "content-type" && !name.starts_with("x-hookshelf-"));
        if self.route.is_some() {
            let texts = [path, query].into_iter().chain(body_text).chain(logs);
            texts.filter(|text| !text.is_empty()).for_each(|text| *text = MASK.into());
        }
    }
}
