//! Makes one attempt and reports how it went.

use std::convert::Infallible;
use std::time::{Duration, SystemTime};

use crate::model::Headers;
use crate::model::Time;
use crate::model::{Report, Verdict};
use crate::outbound::Outbound;
use crate::settings::Egress;
use awc::body::SizedStream;
use awc::error::{ConnectError, SendRequestError};
use awc::http::Method;
use awc::http::header::{AUTHORIZATION, HeaderName, HeaderValue};
use futures_util::{StreamExt, stream};
use tokio::time::{Instant, timeout_at};

use super::Client;
use super::dial::{DialError, Dialer};
use super::verdict::judge;

/// awc copies whatever it is given, so a large body is given in pieces.
const PIECE_BYTES: usize = 64 << 10;
/// Reading an answer to its end saves the connection; past this much, a new one is cheaper.
const READ_BODY_BYTES: usize = 64 << 10;
/// The status line has decided, so a body that drags must not hold the slot.
const BODY_PATIENCE: Duration = Duration::from_secs(2);

const OUTDATED: &str = "Its signature covers a time that has passed or another URL, so an app that verifies must \
    refuse it. Set signing to refresh, on the destination or on a replay.";

pub struct Sender {
    client: Client,
}

struct Answer {
    status: u16,
    headers: Headers,
    body: Vec<u8>,
}

/// Why there is no answer, and what that calls for.
struct Fault(Verdict, String);

impl Sender {
    pub fn new(egress: Egress) -> Self {
        Self { client: Client::with(&Dialer::new(egress)) }
    }

    pub async fn send(&self, outbound: Outbound, timeout: Duration) -> Report {
        let started = Instant::now();
        let is_outdated = outbound.is_outdated;
        let answer = self.exchange(outbound, timeout).await;
        let duration = started.elapsed();
        match answer {
            Ok(Answer { status, headers, body }) => {
                let (verdict, mut error) =
                    judge(status, &headers, SystemTime::UNIX_EPOCH + Time::now().since(Time(0)));
                if is_outdated && verdict == Verdict::Failed && (400..500).contains(&status) {
                    error = error.map(|error| format!("{error} {OUTDATED}"));
                }
                let (status_code, response_body) = (Some(status), Some(body));
                Report { verdict, duration, status_code, error, response_headers: headers, response_body }
            }
            Err(Fault(verdict, error)) => Report {
                verdict,
                duration,
                status_code: None,
                error: Some(error),
                response_headers: Headers::default(),
                response_body: None,
            },
        }
    }

    async fn exchange(&self, outbound: Outbound, timeout: Duration) -> Result<Answer, Fault> {
        let deadline = Instant::now() + timeout;
        let request = self.request(&outbound).map_err(|error| Fault::unsendable(&error))?;
        let is_bodyless = outbound.body.is_empty() && matches!(outbound.method.as_str(), "GET" | "HEAD");
        let sending = if is_bodyless {
            request.send_body(awc::body::None::new())
        } else if outbound.body.len() <= PIECE_BYTES {
            request.send_body(outbound.body)
        } else {
            let (length, body) = (outbound.body.len(), outbound.body);
            let piece = move |at: usize| Ok::<_, Infallible>(body.slice(at..length.min(at + PIECE_BYTES)));
            request.send_body(SizedStream::new(
                length as u64,
                stream::iter((0..length).step_by(PIECE_BYTES).map(piece)),
            ))
        };
        let mut response = timeout_at(deadline, sending).await.map_err(|_| Fault::timeout(timeout))??;

        let mut body = Vec::new();
        let deadline = deadline.min(Instant::now() + BODY_PATIENCE);
        while body.len() < READ_BODY_BYTES
            && let Ok(Some(Ok(chunk))) = timeout_at(deadline, response.next()).await
        {
            body.extend_from_slice(&chunk);
        }
        body.truncate(Report::KEPT_BODY_BYTES);
        let mut headers = Headers::in_wire_order(
            response.headers().iter().map(|(name, value)| (name.as_str(), value.as_bytes())),
        );
        headers.keep_within(Report::KEPT_BODY_BYTES);
        Ok(Answer { status: response.status().as_u16(), headers, body })
    }

    fn request(&self, outbound: &Outbound) -> Result<awc::ClientRequest, awc::error::HttpError> {
        let Outbound { method, url, target, headers, .. } = outbound;
        let mut request =
            self.client.request(Method::from_bytes(method.as_bytes())?, url, &url.request_target(target));
        let has_credentials = request.headers().contains_key(AUTHORIZATION);
        for (name, value) in headers.iter().filter(|(name, _)| !(has_credentials && *name == "authorization"))
        {
            request.headers_mut().append(HeaderName::try_from(name)?, HeaderValue::from_bytes(value)?);
        }
        Ok(request)
    }
}

impl Fault {
    fn retry(error: String) -> Self {
        Self(Verdict::Retry { after: None }, error)
    }

    fn timeout(timeout: Duration) -> Self {
        Self::retry(format!(
            "The attempt timed out: no answer came within {} ms. Have the app answer first and work afterwards, \
             or raise HOOKSHELF_FORWARD_TIMEOUT_MS.",
            timeout.as_millis()
        ))
    }

    fn unsendable(error: &dyn std::fmt::Display) -> Self {
        Self(
            Verdict::Failed,
            format!(
                "The request cannot be written ({error}). Check the destination's URL and the delivery's sub-path."
            ),
        )
    }
}

impl From<SendRequestError> for Fault {
    fn from(error: SendRequestError) -> Self {
        let broken = |cause: &dyn std::fmt::Display| {
            Self::retry(format!(
                "The connection broke before an answer came ({cause}). The app may have received the request; see \
                 whether it crashed or restarted."
            ))
        };
        match error {
            SendRequestError::Url(_) | SendRequestError::Http(_) => Self::unsendable(&error),
            SendRequestError::Connect(ConnectError::Io(error)) => match error.downcast::<DialError>() {
                Ok(error @ DialError::Denied(_)) => Self(Verdict::Failed, error.to_string()),
                Ok(error) => Self::retry(error.to_string()),
                Err(error) => broken(&error),
            },
            SendRequestError::Connect(ConnectError::Disconnected) => broken(&"the app closed it"),
            SendRequestError::Response(error) => match std::error::Error::source(&error) {
                Some(cause) if cause.is::<std::io::Error>() => broken(&cause),
                _ => Self::retry(format!(
                    "The answer is not valid HTTP ({error}). Check the port, and whether it needs https://."
                )),
            },
            error => broken(&error),
        }
    }
}
