//! Made-up events, signed as the provider would sign them.

use hookshelf_base::json::{ANY_ITEM, pointer_steps};
use hookshelf_base::{Headers, Time};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::source::Source;
use super::{Request, Verifier};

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
        self.set_at(path.split('.').map(String::from), value)
    }

    pub(super) fn request<'r>(&'r self, url: &'r str) -> Request<'r> {
        Request::new("POST", url, &self.headers, self.body.as_bytes())
    }

    fn set_at(&mut self, mut steps: impl Iterator<Item = String>, value: Value) -> Option<()> {
        let mut body: Value = serde_json::from_str(&self.body).ok()?;
        let place = steps.try_fold(&mut body, |parent, name| {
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
        let made_up = || match (provider.sample_body, provider.item_types) {
            (Some(make), _) => make(kind, serial),
            (None, [pointer, ..]) => batch_of_one(pointer, kind).to_string(),
            (None, []) => json!({ "sample": true }).to_string(),
        };
        let mut sample = Sample::unsigned(None, Some(body.unwrap_or_else(made_up)));
        for (source, value) in
            [(self.event_id_source(), format!("sample_{serial}")), (self.event_type_source(), kind.into())]
        {
            source.write(&mut sample.headers, value.as_bytes());
            if is_made_up && source.read(&sample.request(url)).is_none() {
                match source {
                    Source::Body(path) => sample.set(path, value.into())?,
                    Source::Pointer(pointer) => sample.set_at(pointer_steps(pointer), value.into())?,
                    _ => {}
                }
            }
        }
        let scheme = self.configured_scheme();
        if let Source::Query(name) = scheme.signature {
            sample.query = format!("?{}", form([(name, self.secret)]));
        }
        // A user's scheme may sign headers that only the real sender knows.
        for source in scheme.needed_beside() {
            if source.read(&sample.request(url)).is_none() {
                source.write(&mut sample.headers, format!("sample_{serial}").as_bytes());
            }
        }
        if let Some(complete) = provider.complete_sample {
            complete(&mut sample, self, now)?;
        }
        let url = format!("{url}{}", sample.query);
        sample.headers = self.sign(&sample.request(&url), now)?;
        Some(sample)
    }
}

/// A body in which the pointer leads to this event type.
fn batch_of_one(pointer: &str, kind: &str) -> Value {
    let wrap =
        |inner: Value, step: &str| if step == ANY_ITEM { json!([inner]) } else { json!({ step: inner }) };
    pointer[1..].rsplit('/').fold(kind.into(), wrap)
}

pub(super) fn form<'f>(fields: impl IntoIterator<Item = (&'f str, &'f str)>) -> String {
    form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish()
}
