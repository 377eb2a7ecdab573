//! An HTTP/1.1 client that follows nothing in an answer, and adds to a request only a missing `Date`,
//! which awc insists on.

use std::time::Duration;

use crate::model::DestinationUrl;
use actix_service::fn_service;
use actix_tls::connect::{self, ConnectInfo, Connection};
use awc::error::{ConnectError, SendRequestError};
use awc::http::header::{AUTHORIZATION, HOST};
use awc::http::{Method, Uri};

use super::dial::{DialError, Dialer};

/// Shorter than the idle timeout of common servers: a connection that one closes just as it is
/// reused costs an attempt.
const KEEP_ALIVE: Duration = Duration::from_secs(1);
/// Callers time the whole exchange; awc's own timeouts cover only parts of it.
const NO_TIMEOUT: Duration = Duration::from_secs(2 * 24 * 60 * 60);

/// awc speaks plain HTTP over what the [`Dialer`] gives it, so that answers can be mended after
/// decryption. The two schemes therefore have a pool each.
pub struct Client {
    plain: awc::Client,
    tls: awc::Client,
}

impl Client {
    pub(crate) fn with(dialer: &Dialer) -> Self {
        let client = |tls: bool| {
            let dialer = dialer.clone();
            let connect = fn_service(move |info: ConnectInfo<Uri>| {
                let dialer = dialer.clone();
                async move {
                    match dialer.dial(info.hostname(), info.port(), tls).await {
                        Ok(wire) => Ok(Connection::new(info.request().clone(), wire)),
                        Err(error) => Err(connect::ConnectError::Io(std::io::Error::other(error))),
                    }
                }
            });
            let connector = awc::Connector::new()
                .connector(connect)
                .timeout(NO_TIMEOUT)
                .conn_keep_alive(KEEP_ALIVE)
                .conn_lifetime(Duration::from_secs(60))
                .limit(1 << 16);
            awc::Client::builder()
                .connector(connector)
                .disable_redirects()
                .disable_timeout()
                .no_default_headers()
                .finish()
        };
        Self { plain: client(false), tls: client(true) }
    }

    /// Why a request got no answer, in a few words.
    pub fn cause(error: &SendRequestError) -> String {
        let SendRequestError::Connect(ConnectError::Io(io)) = error else { return error.to_string() };
        match io.get_ref().and_then(|inner| inner.downcast_ref()) {
            Some(DialError::Refused(_)) => "connection refused".into(),
            Some(DialError::Unresolved(_)) => "its name does not resolve".into(),
            Some(DialError::Unreachable(_, cause) | DialError::Tls(cause)) => cause.to_string(),
            _ => io.to_string(),
        }
    }

    /// A request for `path_and_query` at the URL's host, with the URL's credentials.
    pub fn request(&self, method: Method, url: &DestinationUrl, path_and_query: &str) -> awc::ClientRequest {
        let client = if url.is_https() { &self.tls } else { &self.plain };
        let request = client
            .request(method, format!("http://{}{path_and_query}", url.socket()))
            .no_decompress()
            .insert_header((HOST, url.host()));
        match url.basic_authorization() {
            Some(credentials) => request.insert_header((AUTHORIZATION, credentials)),
            None => request,
        }
    }
}

impl Default for Client {
    fn default() -> Self {
        Self::with(&Dialer::default())
    }
}
