//! Extra data that is stored with an attempt: the request that a transform made, and the app's whole response if the
//! sender is waiting for it (`respondFrom`).

use bytes::Bytes;
use hookshelf_base::{HeaderPairs, Headers};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::response::may_respond_with;
use super::{AttemptReport, Verdict};

#[derive(Clone, Debug, Default)]
pub struct Attachments {
    pub sent: Option<SentRequest>,
    /// Set if the delivery's sender may be waiting for it, or may send the event again.
    pub response: Option<AppResponse>,
}

/// The request that a transform made.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct SentRequest {
    pub method: String,
    /// What follows the destination's own path.
    pub path: String,
    pub query: String,
    /// `[name, value]` pairs. Secrets, and signatures that hookshelf made, show as `***`.
    #[schema(value_type = Vec<Vec<String>>)]
    pub headers: HeaderPairs,
    /// `null` unless it is UTF-8. The history keeps the first 32 KiB.
    pub body_text: Option<String>,
    /// Of the whole body.
    pub size: usize,
    /// The script asked for nothing to be sent.
    pub cancelled: bool,
    /// What the script wrote with `console.log`.
    pub logs: Vec<String>,
}

/// An app's whole response, to pass on to the sender.
#[derive(Clone, Debug)]
pub struct AppResponse {
    pub status: u16,
    /// Those that a fixed response may have too, and `Content-Encoding`.
    pub headers: Headers,
    pub body: Bytes,
}

impl Attachments {
    pub fn is_empty(&self) -> bool {
        self.sent.is_none() && self.response.is_none()
    }
}

impl AppResponse {
    pub const LARGEST_BODY: usize = 1 << 20;

    /// Builds the response to pass on. Returns `None` unless the result is final (a 2xx, or a 4xx that is not
    /// retried) and the body is within [`Self::LARGEST_BODY`].
    pub fn of(report: &AttemptReport, body: Bytes) -> Option<Self> {
        let status = report.status_code?;
        let is_final =
            matches!((report.verdict, status), (Verdict::Delivered, 200..300) | (Verdict::Failed, 400..500));
        let mut headers = report.response_headers.end_to_end();
        // A repeat may get it days later, so the receiver sets the date.
        headers.retain(|name| name == "content-encoding" || (may_respond_with(name) && name != "date"));
        (is_final && body.len() <= Self::LARGEST_BODY).then_some(Self { status, headers, body })
    }
}
