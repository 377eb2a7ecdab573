//! What the receiver and `hookshelf listen` say to each other about a pull destination's forwards.

use std::time::Duration;

use data_encoding::BASE64;
use hookshelf_base::{HeaderPairs, Headers, Invalid, check_range, header_text};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::{AttemptReport, DeliveryId, DestinationUrl, Target, Verdict};
use crate::outbound::{Outbound, SendOptions};

const DAY_MS: u64 = 24 * 60 * 60 * 1000;

/// A leased attempt: the request exactly as the app is to get it, secrets included.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Pulled {
    pub delivery_id: DeliveryId,
    pub attempt: u32,
    pub event_type: Option<String>,
    /// How long the lease lasts, counted from the request for it.
    pub lease_ms: u64,
    /// How long the attempt may take.
    pub timeout_ms: u64,
    pub method: String,
    /// The path and query as they arrived, from `/in/` on.
    pub target: String,
    /// `[name, value]` pairs, each value in base64.
    #[schema(value_type = Vec<Vec<String>>)]
    pub headers_base64: HeaderPairs,
    pub body_base64: String,
    /// Whether its signature covers a time long past, or another URL.
    pub is_outdated: bool,
    /// It failed verification, so the credentials of the client's URL must not go with it.
    #[serde(default)]
    pub is_unverified: bool,
    #[serde(flatten)]
    pub options: SendOptions,
}

impl Pulled {
    pub fn encode_headers(headers: &Headers) -> HeaderPairs {
        headers.iter().map(|(name, value)| [name.into(), BASE64.encode(value)]).collect()
    }

    /// `None` if it is not well formed.
    pub fn outbound(&self, url: DestinationUrl) -> Option<Outbound> {
        let decode = |text: &String| BASE64.decode(text.as_bytes()).ok();
        Some(Outbound {
            method: self.method.clone(),
            url: if self.is_unverified { url.without_credentials() } else { url },
            target: Target(self.target.clone()),
            headers: self
                .headers_base64
                .iter()
                .map(|[name, value]| Some((name, decode(value)?)))
                .collect::<Option<_>>()?,
            body: decode(&self.body_base64)?.into(),
            is_outdated: self.is_outdated,
        })
    }
}

#[derive(Clone, Copy, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum PullResult {
    Delivered,
    Failed,
    Retry,
    /// Nothing was sent. The attempt does not count, and the next claim reuses its number.
    NotStarted,
}

/// How a leased attempt ended.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct PullReport {
    pub delivery_id: DeliveryId,
    pub attempt: u32,
    pub result: PullResult,
    pub retry_after_ms: Option<u64>,
    pub duration_ms: Option<u64>,
    pub status_code: Option<u16>,
    pub error: Option<String>,
    #[serde(default)]
    #[schema(value_type = Vec<Vec<String>>)]
    pub response_headers: HeaderPairs,
    pub response_body: Option<String>,
    /// The exact bytes of a body of up to 1 MiB, for a claim with `isAwaited`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub whole_response_base64: Option<String>,
}

impl PullReport {
    /// `report` is `None` for an attempt that was not started.
    pub fn new(pulled: &Pulled, report: Option<&AttemptReport>) -> Self {
        let (result, after) = match report.map(|report| report.verdict) {
            Some(Verdict::Delivered | Verdict::Cancelled) => (PullResult::Delivered, None),
            Some(Verdict::Failed) => (PullResult::Failed, None),
            Some(Verdict::Retry { after }) => (PullResult::Retry, after),
            None => (PullResult::NotStarted, None),
        };
        let headers = report.iter().flat_map(|report| report.response_headers.masked());
        Self {
            delivery_id: pulled.delivery_id,
            attempt: pulled.attempt,
            result,
            retry_after_ms: after.map(|after| after.as_millis() as u64),
            duration_ms: report.map(|report| report.duration.as_millis() as u64),
            status_code: report.and_then(|report| report.status_code),
            error: report.and_then(|report| report.error.clone()),
            response_headers: headers.map(|(name, value)| [name.into(), header_text(value)]).collect(),
            response_body: report.and_then(|it| {
                Some(AttemptReport::body_text(&it.response_headers, it.response_body.as_deref()?))
            }),
            whole_response_base64: None,
        }
    }

    pub fn into_report(self) -> Result<Option<AttemptReport>, Invalid> {
        check_range("retryAfterMs", self.retry_after_ms, 0..=DAY_MS)?;
        check_range("durationMs", self.duration_ms, 0..=2 * DAY_MS)?;
        check_range("statusCode", self.status_code, 100..=999)?;
        if self
            .response_headers
            .iter()
            .any(|[name, value]| name.contains([':', '=', '\n']) || value.contains('\n'))
        {
            return Err(Invalid::new(
                "responseHeaders",
                "each must be a header's name and a value of one line",
            ));
        }
        let verdict = match self.result {
            PullResult::Delivered => Verdict::Delivered,
            PullResult::Failed => Verdict::Failed,
            PullResult::Retry => Verdict::Retry { after: self.retry_after_ms.map(Duration::from_millis) },
            PullResult::NotStarted => return Ok(None),
        };
        let mut response_headers: Headers =
            self.response_headers.into_iter().map(|[name, value]| (name, value)).collect();
        response_headers.keep_within(AttemptReport::KEPT_BODY_BYTES);
        Ok(Some(AttemptReport {
            verdict,
            duration: Duration::from_millis(self.duration_ms.unwrap_or(0)),
            status_code: self.status_code,
            error: self.error,
            response_headers,
            response_body: self
                .response_body
                .map(|body| body.bytes().take(AttemptReport::KEPT_BODY_BYTES).collect()),
        }))
    }
}
