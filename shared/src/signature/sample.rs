//! Made-up events, signed as the provider would sign them.

use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::source::Source;
use super::{Request, Verifier};
use crate::base::{Headers, Time};

/// A POST.
pub struct Sample {
    /// Empty, or with its `?`.
    pub query: String,
    pub headers: Headers,
    pub body: String,
}

impl Sample {
    /// For an endpoint that verifies nothing.
    pub fn unsigned(kind: Option<&str>, body: Option<String>) -> Self {
        let body = body.unwrap_or_else(|| {
            json!({ "type": kind.unwrap_or("sample.created"), "sample": true }).to_string()
        });
        let content_type = if serde_json::from_str::<IgnoredAny>(&body).is_ok() {
            "application/json"
        } else if body.contains('=') && !body.contains(char::is_whitespace) {
            "application/x-www-form-urlencoded"
        } else {
            "text/plain; charset=utf-8"
        };
        Self { query: String::new(), headers: Headers::from_iter([("content-type", content_type)]), body }
    }

    /// Sets the field at a dotted path. `None` unless the body is a JSON object with room for it.
    pub(super) fn set(&mut self, path: &str, value: Value) -> Option<()> {
        let mut body: Value = serde_json::from_str(&self.body).ok()?;
        let place = path.split('.').try_fold(&mut body, |parent, name| {
            Some(parent.as_object_mut()?.entry(name).or_insert(json!({})))
        })?;
        *place = value;
        self.body = body.to_string();
        Some(())
    }
}

impl Verifier<'_> {
    /// A sample for the endpoint at `url`. A given body is kept as it is, unless the scheme's proof or
    /// time goes in it. `serial` makes its event id. `None` if the scheme cannot sign it.
    pub fn sample(
        &self,
        url: &str,
        kind: Option<&str>,
        body: Option<String>,
        serial: u64,
        now: Time,
    ) -> Option<Sample> {
        let provider = self.provider;
        let (kind, is_made_up) = (kind.unwrap_or(provider.sample_type), body.is_none());
        let made_up = || {
            provider
                .sample_body
                .map_or_else(|| json!({ "sample": true }).to_string(), |make| make(kind, serial))
        };
        let mut sample = Sample::unsigned(None, Some(body.unwrap_or_else(made_up)));
        for (source, value) in
            [(self.event_id_source(), format!("sample_{serial}")), (provider.event_type, kind.into())]
        {
            source.write(&mut sample.headers, value.as_bytes());
            let is_absent =
                source.read(&Request::new("POST", url, &sample.headers, sample.body.as_bytes())).is_none();
            if let (Source::Body(path), true) = (source, is_made_up && is_absent) {
                sample.set(path, value.into())?;
            }
        }
        if let Some(complete) = provider.complete_sample {
            complete(&mut sample, self.secret, now)?;
        }
        let url = format!("{url}{}", sample.query);
        sample.headers =
            self.sign(&Request::new("POST", &url, &sample.headers, sample.body.as_bytes()), now)?;
        Some(sample)
    }
}
