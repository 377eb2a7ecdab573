//! Opens a connection: resolves the name, tries each address, and sets up TLS.

use std::cell::OnceCell;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use crate::settings::Egress;
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, RootCertStore};
use tokio::net::{TcpStream, lookup_host};
use tokio_rustls::TlsConnector;

use super::wire::Wire;

/// How long one address may stay silent while there is another to try.
const PATIENCE_PER_ADDRESS: Duration = Duration::from_secs(2);

/// Each message is shown to the user as an attempt's error.
#[derive(Debug, thiserror::Error)]
pub enum DialError {
    #[error(
        "The destination's host name could not be resolved ({0}). Check its spelling, and that the forwarder's \
         machine or container knows it."
    )]
    Unresolved(io::Error),
    #[error(
        "The connection was refused: nothing listens at {0}. Start the app, or check the port. In a container, \
         localhost is that container unless it uses host networking."
    )]
    Refused(SocketAddr),
    #[error("Could not connect to {0}: {1}. Check the address, and any firewall on the way.")]
    Unreachable(SocketAddr, io::Error),
    #[error(
        "TLS could not be set up: {0}. If the app speaks plain HTTP, use http://. To trust a private certificate \
         authority, name its certificate in SSL_CERT_FILE."
    )]
    Tls(io::Error),
    #[error(
        "The address {0} is denied by HOOKSHELF_FORWARD_DENY. To permit it, add it to HOOKSHELF_FORWARD_ALLOW, then replay."
    )]
    Denied(IpAddr),
}

#[derive(Clone, Default)]
pub struct Dialer {
    egress: Rc<Egress>,
    /// The roots are read at the first HTTPS connection.
    tls: Rc<OnceCell<TlsConnector>>,
}

impl Dialer {
    pub fn new(egress: Egress) -> Self {
        Self { egress: egress.into(), tls: Rc::default() }
    }

    pub async fn dial(&self, host: &str, port: u16, tls: bool) -> Result<Wire, DialError> {
        let host = host.trim_matches(['[', ']']);
        let (addresses, denied): (Vec<SocketAddr>, Vec<SocketAddr>) = lookup_host((host, port))
            .await
            .map_err(DialError::Unresolved)?
            .partition(|address| self.egress.permits(address.ip()));
        if let ([], [denied, ..]) = (&addresses[..], &denied[..]) {
            return Err(DialError::Denied(denied.ip()));
        }
        let stream = connect(&addresses).await?;
        if !tls {
            return Ok(Wire::new(stream));
        }
        let name =
            ServerName::try_from(host.to_owned()).map_err(|error| DialError::Tls(io::Error::other(error)))?;
        Ok(Wire::new(
            self.tls.get_or_init(tls_connector).connect(name, stream).await.map_err(DialError::Tls)?,
        ))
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
            Err(error) => DialError::Unreachable(address, error),
        };
        // A refusal says most: `localhost` often has an IPv6 address that the machine cannot use.
        if first_error.is_none() || matches!(error, DialError::Refused(_)) {
            first_error = Some(error);
        }
    }
    Err(first_error.unwrap_or_else(|| DialError::Unresolved(io::Error::other("it has no address"))))
}

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but needs only a C compiler")]
fn tls_connector() -> TlsConnector {
    let found = rustls_native_certs::load_native_certs();
    for error in &found.errors {
        log::warn!("cannot read root certificates: {error}");
    }
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(found.certs);
    if openssl_probe::has_ssl_cert_env_vars() {
        // The variables would otherwise replace the system's roots, not add to them.
        for folder in openssl_probe::candidate_cert_dirs() {
            roots.add_parsable_certificates(
                rustls_native_certs::load_certs_from_paths(None, Some(folder)).certs,
            );
        }
    }
    let config = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()))
        .with_safe_default_protocol_versions()
        .expect("ring has ciphers for the default versions")
        .with_root_certificates(roots)
        .with_no_client_auth();
    TlsConnector::from(Arc::new(config))
}
