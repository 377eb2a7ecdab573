//! An HTTP/1.1 client that follows nothing in a response, and adds to a request only a missing `Date`,
//! which awc insists on.

use std::rc::Rc;
use std::time::Duration;

use actix_service::fn_service;
use actix_tls::connect::{self, ConnectInfo, Connection};
use awc::error::{ConnectError, SendRequestError};
use awc::http::header::{AUTHORIZATION, HOST, PROXY_AUTHORIZATION};
use awc::http::{Method, Uri};
use hookshelf_core::model::{DestinationUrl, Tls};
use hookshelf_process::settings::Egress;

use super::dial::{Dialer, Transport};
use super::error::DialError;

/// Shorter than the idle timeout of common servers: a connection that one closes just as it is
/// reused costs an attempt.
const KEEP_ALIVE: Duration = Duration::from_secs(1);
/// Callers time the whole exchange; awc's own timeouts cover only parts of it.
const NO_TIMEOUT: Duration = Duration::from_secs(2 * 24 * 60 * 60);

/// awc speaks plain HTTP over what the [`Dialer`] gives it, so that responses can be repaired after
/// decryption. Each transport therefore has a pool of its own.
pub struct Client {
    dialer: Rc<Dialer>,
    plain: awc::Client,
    to_proxy: awc::Client,
    tls: awc::Client,
}

impl Client {
    pub fn new(egress: Egress, tls: Tls) -> Self {
        let dialer = Rc::new(Dialer::new(egress, tls));
        let client = |transport: Transport| {
            let dialer = dialer.clone();
            let connect = fn_service(move |info: ConnectInfo<Uri>| {
                let dialer = dialer.clone();
                async move {
                    match dialer.dial(&format!("{}:{}", info.hostname(), info.port()), transport).await {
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
        Self {
            plain: client(Transport::Plain),
            to_proxy: client(Transport::ToProxy),
            tls: client(Transport::Tls),
            dialer,
        }
    }

    /// Why a request got no response, in a few words.
    pub fn cause(error: &SendRequestError) -> String {
        match error {
            SendRequestError::Connect(ConnectError::Io(io)) => {
                let dial_error = io.get_ref().and_then(|inner| inner.downcast_ref());
                dial_error.map_or_else(|| io.to_string(), DialError::cause)
            }
            SendRequestError::Connect(ConnectError::Disconnected) => {
                "the connection was closed without a response".into()
            }
            other => other.to_string(),
        }
    }

    /// A request for `path_and_query` at the URL's host, with the URL's credentials.
    pub fn request(&self, method: Method, url: &DestinationUrl, path_and_query: &str) -> awc::ClientRequest {
        self.request_as(None, method, url, path_and_query)
    }

    /// The same with another `Host` header.
    pub(super) fn request_as(
        &self,
        host: Option<&str>,
        method: Method,
        url: &DestinationUrl,
        path_and_query: &str,
    ) -> awc::ClientRequest {
        let socket = url.socket();
        // A proxy that reads the request would replace that header, or go by it. So such a request takes a tunnel.
        let proxy =
            self.dialer.egress.proxies.choose(&socket, false).filter(|_| !url.is_https() && host.is_none());
        let request = match proxy {
            Some(proxy) => {
                let whole_url = format!("http://{}{path_and_query}", url.host());
                // awc writes only the last part in the request line.
                let uri = Uri::builder().scheme("http").authority(socket).path_and_query(whole_url).build();
                let credentials = proxy.basic_authorization().map(|value| (PROXY_AUTHORIZATION, value));
                credentials
                    .into_iter()
                    .fold(self.to_proxy.request(method, uri.unwrap_or_default()), |request, header| {
                        request.insert_header(header)
                    })
            }
            None if url.is_https() => self.tls.request(method, format!("http://{socket}{path_and_query}")),
            None => self.plain.request(method, format!("http://{socket}{path_and_query}")),
        };
        let request = request.no_decompress().insert_header((HOST, host.unwrap_or(url.host())));
        match url.basic_authorization() {
            Some(credentials) => request.insert_header((AUTHORIZATION, credentials)),
            None => request,
        }
    }
}

impl Default for Client {
    fn default() -> Self {
        Self::new(Egress::default(), Tls::default())
    }
}
