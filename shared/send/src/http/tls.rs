//! Turns a destination's `tls` settings into connections.

use std::cell::Cell;
use std::io;
use std::sync::{Arc, LazyLock};

use hookshelf_base::Invalid;
use hookshelf_core::model::Tls;
use rustls::client::ResolvesClientCert;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::ServerName;
use rustls::sign::CertifiedKey;
use rustls::{ClientConfig, SignatureScheme};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::error::DialError;
use super::trust::{CertificateVerifier, Trusted};
use super::wire::Wire;

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but needs only a C compiler")]
static PROVIDER: LazyLock<Arc<CryptoProvider>> =
    LazyLock::new(|| rustls::crypto::ring::default_provider().into());

static SYSTEM: LazyLock<Arc<Trusted>> = LazyLock::new(|| {
    let mut found = rustls_native_certs::load_native_certs();
    for error in &found.errors {
        log::warn!("cannot read root certificates: {error}");
    }
    if openssl_probe::has_ssl_cert_env_vars() {
        // The variables would otherwise replace the system's roots, not add to them.
        for folder in openssl_probe::candidate_cert_dirs() {
            found.certs.extend(rustls_native_certs::load_certs_from_paths(None, Some(folder)).certs);
        }
    }
    Trusted::new(found.certs)
});

tokio::task_local! {
    /// Set during a handshake in which the app asks for a client certificate.
    static WAS_ASKED: Cell<bool>;
}

#[derive(Debug)]
struct ClientIdentity(Option<Arc<CertifiedKey>>);

impl ResolvesClientCert for ClientIdentity {
    fn resolve(&self, _authorities: &[&[u8]], _: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        let _ = WAS_ASKED.try_with(|was_asked| was_asked.set(true));
        self.0.clone()
    }

    fn has_certs(&self) -> bool {
        self.0.is_some()
    }
}

pub(super) fn connector(tls: &Tls) -> Result<TlsConnector, Invalid> {
    let trusted = [SYSTEM.clone(), Trusted::new(tls.authorities()?)];
    let verifier =
        CertificateVerifier::new(trusted, tls.insecure, PROVIDER.signature_verification_algorithms);
    let mut config = ClientConfig::builder_with_provider(PROVIDER.clone())
        .with_safe_default_protocol_versions()
        .expect("ring has ciphers for the default versions")
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_client_cert_resolver(Arc::new(ClientIdentity(tls.client_identity()?)));
    // An app that speaks only HTTP/2 then says so in the handshake.
    config.alpn_protocols = vec![b"http/1.1".into()];
    Ok(Arc::new(config).into())
}

pub(crate) async fn shake_hands(
    connector: &TlsConnector,
    host: &str,
    stream: TcpStream,
) -> Result<Wire, DialError> {
    let name =
        ServerName::try_from(host.to_owned()).map_err(|error| DialError::Tls(io::Error::other(error)))?;
    let handshake = async { (connector.connect(name, stream).await, WAS_ASKED.with(Cell::get)) };
    let is_about_the_app = |error: &io::Error| {
        matches!(
            error.get_ref().and_then(|inner| inner.downcast_ref()),
            Some(rustls::Error::InvalidCertificate(_))
        )
    };
    let (result, was_asked) = WAS_ASKED.scope(Cell::new(false), handshake).await;
    match result {
        Ok(stream) if was_asked => Ok(Wire::new(stream).awaiting_admission()),
        Ok(stream) => Ok(Wire::new(stream)),
        Err(error) if error.to_string().contains("NoApplicationProtocol") => Err(DialError::OnlyHttp2),
        Err(error) if was_asked && !is_about_the_app(&error) => Err(DialError::ClientCertificate),
        Err(error) => Err(DialError::Tls(error)),
    }
}
