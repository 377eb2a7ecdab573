//! Opens a connection: resolves the name, judges its addresses, goes through any proxy, and sets up TLS.

use std::cell::{OnceCell, RefCell};
use std::collections::HashSet;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::rc::Rc;
use std::time::Duration;

use hookshelf_base::Invalid;
use hookshelf_core::model::{DestinationUrl, Tls};
use hookshelf_process::settings::Egress;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, lookup_host};
use tokio_rustls::TlsConnector;

use super::error::{DialError, is_out_of_resources};
use super::wire::Wire;
use super::{response_headers, tls};

/// How long one address may stay silent while there is another to try.
const PATIENCE_PER_ADDRESS: Duration = Duration::from_secs(2);
const LONGEST_PROXY_RESPONSE: usize = 16 << 10;

/// Connections of different kinds are never shared.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Transport {
    /// Plain HTTP, straight to the app or through a proxy's tunnel.
    Plain,
    /// Plain HTTP to a proxy, which reads each request's whole URL.
    ToProxy,
    Tls,
}

pub(super) struct Dialer {
    pub egress: Egress,
    tls: Tls,
    /// The hosts and ports whose apps have written past the end of a response. Their connections are not used again.
    overrunning: Rc<RefCell<HashSet<String>>>,
    /// The system's roots are read at the first HTTPS connection.
    connector: OnceCell<Result<TlsConnector, Invalid>>,
}

impl Dialer {
    pub(super) fn new(egress: Egress, tls: Tls) -> Self {
        Self { egress, tls, overrunning: Rc::default(), connector: OnceCell::new() }
    }

    /// `socket` is a host and a port.
    pub(crate) async fn dial(&self, socket: &str, transport: Transport) -> Result<Wire, DialError> {
        let stream = match self.egress.proxies.choose(socket, transport == Transport::Tls) {
            None => connect(&self.permitted_addresses(socket).await?).await?,
            Some(proxy) => {
                self.judge_for_proxy(socket).await?;
                let stream = async { connect(&resolve(&proxy.socket()).await?).await }.await;
                let mut stream = stream.map_err(|error| match error {
                    DialError::OutOfResources(_) => error,
                    error => DialError::ProxyUnreachable(error.cause()),
                })?;
                if transport != Transport::ToProxy {
                    open_tunnel(&mut stream, proxy, socket).await?;
                }
                stream
            }
        };
        let wire = match transport {
            Transport::Plain => Wire::new(stream),
            Transport::ToProxy => Wire::to_proxy(stream),
            Transport::Tls => match self.connector.get_or_init(|| tls::connector(&self.tls)) {
                Ok(connector) => tls::shake_hands(connector, split(socket).0, stream).await?,
                Err(invalid) => return Err(DialError::Tls(io::Error::other(invalid.to_string()))),
            },
        };
        Ok(wire.for_app(socket, self.overrunning.clone()))
    }

    async fn permitted_addresses(&self, socket: &str) -> Result<Vec<SocketAddr>, DialError> {
        let (permitted, denied): (Vec<SocketAddr>, Vec<SocketAddr>) =
            resolve(socket).await?.into_iter().partition(|address| self.egress.permits(address.ip()));
        match denied.first() {
            Some(denied) if permitted.is_empty() => Err(DialError::Denied(denied.ip())),
            _ => Ok(permitted),
        }
    }

    /// Applies the address rules to a connection through a proxy. The proxy may pick any of the name's addresses, so
    /// all must be permitted. Behind many company proxies outside names do not resolve, so that is an error only if the
    /// user has denied more than the default.
    async fn judge_for_proxy(&self, socket: &str) -> Result<(), DialError> {
        match resolve(socket).await {
            Ok(addresses) => {
                let denied = addresses.iter().find(|address| !self.egress.permits(address.ip()));
                denied.map_or(Ok(()), |denied| Err(DialError::Denied(denied.ip())))
            }
            Err(_) if self.egress.is_strict => Err(DialError::CannotJudge),
            Err(_) => Ok(()),
        }
    }
}

fn split(socket: &str) -> (&str, u16) {
    let (host, port) = socket.rsplit_once(':').unwrap_or((socket, ""));
    (host.trim_matches(['[', ']']), port.parse().unwrap_or(0))
}

async fn resolve(socket: &str) -> Result<Vec<SocketAddr>, DialError> {
    let (host, port) = split(socket);
    // Many machines know `localhost` by only one of its addresses, and an app may listen on the other alone.
    if host.trim_end_matches('.').rsplit('.').next() == Some("localhost") {
        return Ok(vec![(Ipv4Addr::LOCALHOST, port).into(), (Ipv6Addr::LOCALHOST, port).into()]);
    }
    // A resolver that cannot open its own files says that the name is unknown.
    let explain = |error: io::Error| match std::fs::File::open("/dev/null") {
        _ if is_out_of_resources(&error) => DialError::OutOfResources(error),
        Err(cause) if is_out_of_resources(&cause) => DialError::OutOfResources(cause),
        _ => DialError::Unresolved(error),
    };
    Ok(lookup_host((host, port)).await.map_err(explain)?.collect())
}

async fn open_tunnel(stream: &mut TcpStream, proxy: &DestinationUrl, socket: &str) -> Result<(), DialError> {
    let broken = |error: io::Error| DialError::ProxyUnreachable(error.to_string());
    let credentials =
        proxy.basic_authorization().map(|it| format!("Proxy-Authorization: {it}\r\n")).unwrap_or_default();
    let request = format!("CONNECT {socket} HTTP/1.1\r\nHost: {socket}\r\n{credentials}\r\n");
    stream.write_all(request.as_bytes()).await.map_err(broken)?;
    // The app says nothing before it is spoken to, so all that comes now is the proxy's.
    let mut response = Vec::new();
    while response_headers::length(&response).is_none()
        && response.len() < LONGEST_PROXY_RESPONSE
        && stream.read_buf(&mut response).await.map_err(broken)? > 0
    {}
    match response_headers::status(&response) {
        Some(200..300) => Ok(()),
        Some(407) => Err(DialError::ProxyPassword),
        Some(status) => Err(DialError::ProxyRefused(status)),
        None => Err(DialError::ProxyUnreachable("it does not speak HTTP".into())),
    }
}

async fn connect(addresses: &[SocketAddr]) -> Result<TcpStream, DialError> {
    let mut first_error = None;
    for &address in addresses {
        let patience = if Some(&address) == addresses.last() { Duration::MAX } else { PATIENCE_PER_ADDRESS };
        let connected = tokio::time::timeout(patience, TcpStream::connect(address)).await;
        let error = match connected.unwrap_or_else(|elapsed| Err(elapsed.into())) {
            Ok(stream) => {
                let _ = stream.set_nodelay(true);
                return Ok(stream);
            }
            Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => DialError::Refused(address),
            Err(error) if is_out_of_resources(&error) => return Err(DialError::OutOfResources(error)),
            Err(error) => DialError::Unreachable(address, error),
        };
        // Prefer to report a refusal. Other errors often just mean that `localhost` has an IPv6 address that is
        // unusable here.
        if first_error.is_none()
            || (matches!(error, DialError::Refused(_)) && !matches!(first_error, Some(DialError::Refused(_))))
        {
            first_error = Some(error);
        }
    }
    Err(first_error.unwrap_or_else(|| DialError::Unresolved(io::Error::other("it has no address"))))
}
