//! Makes one attempt and reports how it went.

use std::cell::RefCell;
use std::collections::HashMap;
use std::convert::Infallible;
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use awc::body::SizedStream;
use awc::error::{ConnectError, SendRequestError};
use awc::http::Method;
use awc::http::header::{AUTHORIZATION, HeaderName, HeaderValue};
use futures_util::{StreamExt, stream};
use hookshelf_base::{Headers, Time};
use hookshelf_core::model::{AppResponse, AttemptReport, Auth, Tls, Verdict};
use hookshelf_core::outbound::{Outbound, SendOptions, judge_queue};
use hookshelf_process::clock;
use hookshelf_process::settings::Egress;
use tokio::time::{Instant, timeout_at};

use super::Client;
use super::auth::Authority;
use super::error::{CLIENT_CERTIFICATE, DialError, ONLY_HTTP_2, PROXY_WANTS_PASSWORD};
use super::verdict::judge;

/// Past this many different `tls` settings, their pools start afresh.
const MOST_CLIENTS: usize = 256;
/// awc copies whatever it is given, so a large body is given in pieces.
const PIECE_BYTES: usize = 64 << 10;
/// Reading a response to its end saves the connection; past this much, a new one is cheaper.
const READ_BODY_BYTES: usize = 64 << 10;
/// How long to read a response's body. The status has already decided the result, so a slow body must not hold the
/// slot.
const BODY_PATIENCE: Duration = Duration::from_secs(2);

const OUTDATED: &str = "Its signature covers a time that has passed or another URL, so an app that verifies must \
    refuse it. Set signing to refresh, on the destination or on a replay.";

const NO_CREDENTIALS_IN_TIME: &str =
    "Nothing was sent: the server that gives the credentials for auth did not respond in time.";

pub struct Sender {
    egress: Egress,
    usual: Rc<Client>,
    by_tls: RefCell<HashMap<Tls, Rc<Client>>>,
}

struct Received {
    status: u16,
    headers: Headers,
    body: Vec<u8>,
    is_whole: bool,
}

/// Why there is no response, and what that calls for.
struct SendFailure(Verdict, String);

impl Sender {
    pub fn new(egress: Egress) -> Self {
        Self { usual: Client::new(egress.clone(), Tls::default()).into(), egress, by_tls: RefCell::default() }
    }

    pub async fn send(&self, outbound: Outbound, timeout: Duration) -> AttemptReport {
        self.send_with(outbound, &SendOptions::default(), timeout).await.0
    }

    /// Makes one attempt. It also returns the app's whole response, if the options ask for it and it can be passed on.
    pub async fn send_with(
        &self,
        outbound: Outbound,
        options: &SendOptions,
        timeout: Duration,
    ) -> (AttemptReport, Option<AppResponse>) {
        let (started, is_outdated) = (Instant::now(), outbound.is_outdated);
        let is_https = outbound.url.is_https();
        let is_proxied = self.egress.proxies.choose(&outbound.url.socket(), is_https).is_some();
        let received = match &options.auth {
            // Boxed, so that an attempt without `auth` does not carry this future's state.
            Some(auth) => Box::pin(self.exchange_with(auth, outbound, options, started, timeout)).await,
            None => self.exchange(outbound, options, started, timeout).await,
        };
        let Received { status, headers, body, is_whole } = match received {
            Ok(response) => response,
            Err(SendFailure(verdict, error)) => {
                return (
                    AttemptReport {
                        duration: started.elapsed(),
                        ..AttemptReport::unsent(verdict, Some(error))
                    },
                    None,
                );
            }
        };
        let now = SystemTime::UNIX_EPOCH + clock::now().since(Time(0));
        let (mut verdict, mut error) = judge(status, &headers, &options.retry_on, now);
        match status {
            407 if is_proxied => {
                (verdict, error) = (Verdict::Retry { after: None }, Some(PROXY_WANTS_PASSWORD.into()))
            }
            // When a client certificate is missing or bad, nginx completes the TLS handshake and then responds with
            // these words.
            400 if is_https && memchr::memmem::find(&body, b"SSL certificate").is_some() => {
                error = Some(CLIENT_CERTIFICATE.into())
            }
            // Node's HTTP/2 server responds so to a client that did not offer `h2`.
            403 | 505 if status == 505 || memchr::memmem::find(&body, b"ALPN Protocol").is_some() => {
                error = Some(format!("The destination responded with {status}. {ONLY_HTTP_2}"))
            }
            400..500 if is_outdated && verdict == Verdict::Failed => {
                error = error.map(|error| format!("{error} {OUTDATED}"))
            }
            _ => {}
        }
        if options.auth.as_ref().is_some_and(Auth::is_for_queue)
            && let Some((own_verdict, own_error)) = judge_queue(status, &body)
        {
            (verdict, error) = (own_verdict, Some(own_error));
        }
        let response_body = Some(body[..body.len().min(AttemptReport::KEPT_BODY_BYTES)].into());
        let duration = started.elapsed();
        let report = AttemptReport {
            verdict,
            duration,
            status_code: Some(status),
            error,
            response_headers: headers,
            response_body,
        };
        let response =
            if options.is_awaited && is_whole { AppResponse::of(&report, body.into()) } else { None };
        (report, response)
    }

    fn client(&self, tls: Option<&Tls>) -> Rc<Client> {
        let Some(tls) = tls else { return self.usual.clone() };
        let mut clients = self.by_tls.borrow_mut();
        if clients.len() >= MOST_CLIENTS && !clients.contains_key(tls) {
            clients.clear();
        }
        clients
            .entry(tls.clone())
            .or_insert_with(|| Client::new(self.egress.clone(), tls.clone()).into())
            .clone()
    }

    /// Whatever keeps it from getting credentials is an outage. After a 401 it tries once more, with a new token.
    async fn exchange_with(
        &self,
        auth: &Auth,
        outbound: Outbound,
        options: &SendOptions,
        started: Instant,
        timeout: Duration,
    ) -> Result<Received, SendFailure> {
        let client = self.client(options.tls.as_ref());
        let (authority, mut is_first) = (Authority::new(auth, &client), true);
        loop {
            let grant = timeout_at(started + timeout, authority.grant(timeout / 2)).await;
            let grant =
                grant.unwrap_or_else(|_| Err(NO_CREDENTIALS_IN_TIME.into())).map_err(SendFailure::retry)?;
            let mut request = outbound.clone();
            authority
                .add(&grant, &mut request, options.host.as_deref())
                .map_err(|error| SendFailure::unsendable(&error))?;
            let mut received = self.exchange(request, options, started, timeout).await?;
            let is_refused_again = !std::mem::take(&mut is_first) && received.status == 401;
            if is_refused_again || !authority.should_repeat(&grant, received.status).await {
                received.body = grant.masked(&received.body).unwrap_or(received.body);
                received.headers = grant.masked(&received.headers.0).map_or(received.headers, Headers);
                return Ok(received);
            }
        }
    }

    async fn exchange(
        &self,
        outbound: Outbound,
        options: &SendOptions,
        started: Instant,
        timeout: Duration,
    ) -> Result<Received, SendFailure> {
        let deadline = started + timeout;
        let request = self.request(&outbound, options).map_err(|error| SendFailure::unsendable(&error))?;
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
        let mut response =
            timeout_at(deadline, sending).await.map_err(|_| SendFailure::timeout(timeout))??;

        let (mut body, mut is_whole) = (Vec::new(), false);
        let (wanted, deadline) = if options.is_awaited {
            (AppResponse::LARGEST_BODY, deadline)
        } else {
            (READ_BODY_BYTES, deadline.min(Instant::now() + BODY_PATIENCE))
        };
        while body.len() <= wanted && !is_whole {
            match timeout_at(deadline, response.next()).await {
                Ok(Some(Ok(chunk))) => body.extend_from_slice(&chunk),
                Ok(None) => is_whole = true,
                _ => break,
            }
        }
        let mut headers = Headers::in_wire_order(
            response.headers().iter().map(|(name, value)| (name.as_str(), value.as_bytes())),
        );
        headers.keep_within(AttemptReport::KEPT_BODY_BYTES);
        Ok(Received { status: response.status().as_u16(), headers, body, is_whole })
    }

    fn request(
        &self,
        outbound: &Outbound,
        options: &SendOptions,
    ) -> Result<awc::ClientRequest, awc::error::HttpError> {
        let Outbound { method, url, target, headers, .. } = outbound;
        let (client, method) = (self.client(options.tls.as_ref()), Method::from_bytes(method.as_bytes())?);
        let mut request =
            client.request_as(options.host.as_deref(), method, url, &url.request_target(target));
        if options.title_case_headers {
            request = request.camel_case();
        }
        let has_credentials = request.headers().contains_key(AUTHORIZATION);
        for (name, value) in headers.iter().filter(|(name, _)| !(has_credentials && *name == "authorization"))
        {
            request.headers_mut().append(HeaderName::try_from(name)?, HeaderValue::from_bytes(value)?);
        }
        Ok(request)
    }
}

impl SendFailure {
    fn retry(error: String) -> Self {
        Self(Verdict::Retry { after: None }, error)
    }

    fn timeout(timeout: Duration) -> Self {
        Self::retry(format!(
            "The attempt timed out: no response came within {} ms. Have the app respond first and work afterwards, \
             or raise the destination's timeoutMs or HOOKSHELF_FORWARD_TIMEOUT_MS; with hookshelf listen, --timeout.",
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

/// What the [`Wire`](super::wire::Wire) found out after the connection was made.
fn diagnosis(error: &std::io::Error) -> Option<&DialError> {
    error.get_ref()?.downcast_ref()
}

impl From<SendRequestError> for SendFailure {
    fn from(error: SendRequestError) -> Self {
        let broken = |cause: &dyn std::fmt::Display| {
            Self::retry(format!(
                "The connection broke before a response came ({cause}). The app may have received the request; see \
                 whether it crashed or restarted."
            ))
        };
        match error {
            SendRequestError::Url(_) | SendRequestError::Http(_) => Self::unsendable(&error),
            SendRequestError::Connect(ConnectError::Io(error)) => match error.downcast::<DialError>() {
                Ok(error @ DialError::Denied(_)) => Self(Verdict::Failed, error.to_string()),
                Ok(error @ DialError::OutOfResources(_)) => Self(Verdict::RETRY_UNSENT, error.to_string()),
                Ok(error) => Self::retry(error.to_string()),
                Err(error) => broken(&error),
            },
            SendRequestError::Connect(ConnectError::Disconnected) => broken(&"the app closed it"),
            SendRequestError::Response(error) => match std::error::Error::source(&error) {
                Some(cause) if cause.downcast_ref().and_then(diagnosis).is_some() => {
                    Self::retry(cause.to_string())
                }
                Some(cause) if cause.is::<std::io::Error>() => broken(&cause),
                _ => Self::retry(format!(
                    "The response is not valid HTTP ({error}). Check the port, and whether it needs https://."
                )),
            },
            SendRequestError::Send(error) if diagnosis(&error).is_some() => Self::retry(error.to_string()),
            error => broken(&error),
        }
    }
}
