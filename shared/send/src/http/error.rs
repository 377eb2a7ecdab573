//! Why there is no connection. Each message is shown to the user as an attempt's error, so it names the fix.

use std::io;
use std::net::{IpAddr, SocketAddr};

use rustix::io::Errno;
use rustls::{AlertDescription, CertificateError};

pub(crate) const PROXY_WANTS_PASSWORD: &str = "The proxy responded 407: it wants a user name and a password, or \
                                        others than it got. Put them in its URL, in HOOKSHELF_FORWARD_PROXY \
                                        or --proxy.";
pub(crate) const CLIENT_CERTIFICATE: &str = "The app wants a client certificate, and got none or one that it does \
                                      not trust. Set the destination's tls.clientCertificate and \
                                      tls.clientKey.";

pub(crate) const ONLY_HTTP_2: &str = "The app speaks only HTTP/2, and hookshelf sends HTTP/1.1. Allow HTTP/1.1 in the app, or \
                               put a proxy in front of it.";

#[derive(Debug, thiserror::Error)]
pub(super) enum DialError {
    #[error(
        "The destination's host name could not be resolved ({0}). Check its spelling, and that the \
         forwarder's machine or container knows it."
    )]
    Unresolved(io::Error),
    #[error(
        "The connection was refused: nothing listens at {0}. Start the app, or check the port. In a \
         container, localhost is that container unless it uses host networking."
    )]
    Refused(SocketAddr),
    #[error("Could not connect to {0}: {1}. Check the address, and any firewall on the way.")]
    Unreachable(SocketAddr, io::Error),
    #[error(
        "hookshelf could not open a connection ({0}). Raise its limit on open files, or lower maxConcurrency or \
         HOOKSHELF_BATCH_SIZE."
    )]
    OutOfResources(io::Error),
    #[error("{ONLY_HTTP_2}")]
    OnlyHttp2,
    #[error("TLS could not be set up: {0}. {advice}.", advice = tls_advice(.0))]
    Tls(io::Error),
    #[error("{CLIENT_CERTIFICATE}")]
    ClientCertificate,
    #[error(
        "The address {0} is denied by HOOKSHELF_FORWARD_DENY. To permit it, add it to \
         HOOKSHELF_FORWARD_ALLOW, then replay."
    )]
    Denied(IpAddr),
    #[error(
        "The destination's host name could not be resolved here, so HOOKSHELF_FORWARD_DENY cannot judge \
         where the proxy would connect. Make the name known to this machine, or leave the judging to the \
         proxy and unset that."
    )]
    CannotJudge,
    #[error("The proxy cannot be reached ({0}). Check HOOKSHELF_FORWARD_PROXY, or --proxy.")]
    ProxyUnreachable(String),
    #[error("{PROXY_WANTS_PASSWORD}")]
    ProxyPassword,
    #[error(
        "The proxy responded {0} when asked to connect. Check that it allows this host and port, and can \
         reach them. To go around it, add the host to HOOKSHELF_FORWARD_NO_PROXY."
    )]
    ProxyRefused(u16),
}

/// Whether it is this process that lacks something, and not the app.
pub(crate) fn is_out_of_resources(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::MFILE | Errno::NFILE | Errno::NOBUFS | Errno::NOMEM))
}

impl DialError {
    /// In a few words, and without advice about destinations.
    pub(super) fn cause(&self) -> String {
        match self {
            Self::Refused(_) => "connection refused".into(),
            Self::Unresolved(_) => "its name does not resolve".into(),
            Self::Unreachable(_, cause) | Self::Tls(cause) => cause.to_string(),
            _ => self.to_string(),
        }
    }
}

fn tls_advice(error: &io::Error) -> &'static str {
    use CertificateError::{BadEncoding, Expired, ExpiredContext, NotValidForName, NotValidForNameContext};
    match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(NotValidForNameContext { presented, .. }))
            if presented.is_empty() =>
        {
            "The app's certificate has no subjectAltName, and a common name counts only if it is the URL's host and \
             the certificate or its authority is in tls.ca. Make one with a subjectAltName"
        }
        Some(rustls::Error::InvalidCertificate(NotValidForName | NotValidForNameContext { .. })) => {
            "The app's certificate is for another name. Use that name in the URL, or get one for this name"
        }
        Some(rustls::Error::InvalidCertificate(Expired | ExpiredContext { .. })) => {
            "The app's certificate has expired; renew it"
        }
        Some(rustls::Error::InvalidCertificate(BadEncoding)) => {
            "The app's certificate is malformed, or is of X.509 version 1 and so has no subjectAltName. Make one with a \
             subjectAltName, or give this very certificate as tls.ca"
        }
        Some(rustls::Error::InvalidCertificate(_)) => {
            "The app's certificate is not trusted. Give it, or its authority's, as the destination's tls.ca \
             or in SSL_CERT_FILE; with hookshelf listen, as --ca-file"
        }
        Some(rustls::Error::AlertReceived(AlertDescription::ProtocolVersion)) => {
            "The app must offer TLS 1.2 or later"
        }
        _ => "If the app speaks plain HTTP, use http://",
    }
}
