//! Responses that providers need in place of hookshelf's usual one.

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reply {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: String,
}

impl Reply {
    pub fn empty(status: u16) -> Self {
        Self { status, headers: Vec::new(), body: String::new() }
    }

    pub(super) fn with_header(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    pub(super) fn typed(content_type: &str, body: impl Into<String>) -> Self {
        Self { status: 200, headers: vec![("content-type", content_type.into())], body: body.into() }
    }

    pub(super) fn text(body: impl Into<String>) -> Self {
        Self::typed("text/plain; charset=utf-8", body)
    }

    pub(super) fn json(body: &serde_json::Value) -> Self {
        Self::typed("application/json", body.to_string())
    }
}
