//! What a sender gets in place of the usual acknowledgement: a fixed response, or the app's own.

use std::collections::BTreeMap;

use hookshelf_base::{Invalid, check_header_name, check_header_value, check_range, is_relayed};
use hookshelf_signature::Reply;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

const MAX_BODY_BYTES: usize = 64 << 10;
const MOST_HEADERS: usize = 32;
/// The dashboard may be on the same origin. These would set its cookies, let a page run there, change how a browser
/// reaches it, or have a proxy in front serve something else.
const FORBIDDEN_HEADERS: [&str; 20] = [
    "access-control-allow-credentials",
    "alt-svc",
    "clear-site-data",
    "content-encoding",
    "content-security-policy",
    "cross-origin-opener-policy",
    "link",
    "nel",
    "refresh",
    "report-to",
    "reporting-endpoints",
    "service-worker-allowed",
    "set-cookie",
    "strict-transport-security",
    "www-authenticate",
    "x-accel-",
    "x-content-type-options",
    "x-frame-options",
    "x-reproxy-",
    "x-sendfile",
];

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct CustomResponse {
    #[schema(minimum = 200, maximum = 599)]
    pub status: u16,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content_type: Option<String>,
    /// At most 64 KiB.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body: Option<String>,
    /// At most 32. None may set a cookie, or weaken the dashboard's protection.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub headers: Option<BTreeMap<String, String>>,
}

/// Whether a sender may get a header of this name, which is in lower case.
pub(super) fn may_respond_with(name: &str) -> bool {
    is_relayed(name) && !FORBIDDEN_HEADERS.iter().any(|forbidden| name.starts_with(forbidden))
}

fn check_response_headers(headers: &BTreeMap<String, String>) -> Result<(), Invalid> {
    const FIELD: &str = "response.headers";
    if headers.len() > MOST_HEADERS {
        return Err(Invalid::new(FIELD, format!("give at most {MOST_HEADERS}")));
    }
    for (name, value) in headers {
        check_header_name(FIELD, name).and(check_header_value(FIELD, value))?;
        if !may_respond_with(&name.to_ascii_lowercase()) {
            let problem = format!(
                "{name} cannot be set, since it would change the connection or weaken the dashboard's protection"
            );
            return Err(Invalid::new(FIELD, problem));
        }
    }
    Ok(())
}

/// The sender is kept waiting for this destination's response.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RespondFrom {
    /// Its name. The choice stays with that destination if it is renamed, and ends if it is deleted.
    pub destination: String,
    /// Counted from the request's arrival. By default it fits the provider's deadline. After it the sender gets 503, or
    /// the endpoint's `response`.
    #[schema(minimum = 1, maximum = 30_000, default = 2500)]
    pub within_ms: Option<u32>,
}

impl RespondFrom {
    pub const LONGEST_WAIT: std::time::Duration = std::time::Duration::from_secs(30);
}

impl CustomResponse {
    pub(super) fn check(&self) -> Result<(), Invalid> {
        check_range("response.status", Some(self.status), 200..=599)?;
        check_header_value("response.contentType", self.content_type.as_deref().unwrap_or_default())?;
        self.headers.as_ref().map_or(Ok(()), check_response_headers)?;
        match self.body.as_ref().map_or(0, String::len) {
            1.. if matches!(self.status, 204 | 304) => {
                Err(Invalid::new("response.body", "must be empty with this status"))
            }
            0..=MAX_BODY_BYTES => Ok(()),
            _ => Err(Invalid::new("response.body", format!("must be at most {MAX_BODY_BYTES} bytes long"))),
        }
    }

    pub(super) fn reply(&self) -> Reply {
        let content_type = self.content_type.clone().unwrap_or_else(|| "text/plain; charset=utf-8".into());
        Reply {
            status: self.status,
            headers: vec![("content-type", content_type)],
            body: self.body.clone().unwrap_or_default(),
        }
    }
}
