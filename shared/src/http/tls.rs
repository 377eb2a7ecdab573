//! Turns a destination's `tls` settings into connections.

use std::cell::Cell;
use std::io;
use std::sync::{Arc, LazyLock};

use rustls::client::ResolvesClientCert;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::sign::CertifiedKey;
use rustls::{ClientConfig, SignatureScheme};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use x509_cert::Certificate;
use x509_cert::der::{Decode, Encode};

use super::error::DialError;
use super::trust::{CertificateVerifier, Trusted};
use super::wire::Wire;
use crate::model::{Invalid, Tls};

const LONGEST_PEM: usize = 64 << 10;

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

/// PEM as people paste it: indented, or with `\n` written out.
fn tidy(field: &str, pem: &str) -> Result<String, Invalid> {
    if pem.len() > LONGEST_PEM {
        return Err(Invalid::new(field, format!("must be at most {LONGEST_PEM} bytes long")));
    }
    Ok(pem
        .replace("\\n", "\n")
        .lines()
        .flat_map(|line| [line.trim_matches([' ', '\t', '\r', '\u{feff}']), "\n"])
        .collect())
}

fn certificates(field: &str, pem: &str) -> Result<Vec<CertificateDer<'static>>, Invalid> {
    // The field is shown to every viewer.
    if pem.contains("PRIVATE KEY") {
        return Err(Invalid::new(field, "has a private key in it; give only the certificates here"));
    }
    let found: Option<Vec<_>> =
        CertificateDer::pem_slice_iter(tidy(field, pem)?.as_bytes()).map(Result::ok).collect();
    found
        .filter(|found| !found.is_empty() && found.iter().all(|it| Certificate::from_der(it).is_ok()))
        .ok_or_else(|| {
            Invalid::new(field, "must be whole certificates as PEM text, from -----BEGIN CERTIFICATE----- on")
        })
}

fn client_identity(tls: &Tls) -> Result<ClientIdentity, Invalid> {
    const KEY: &str = "tls.clientKey";
    let (chain, key) = match (&tls.client_certificate, &tls.client_key) {
        (Some(chain), Some(key)) => (certificates("tls.clientCertificate", chain)?, tidy(KEY, key.expose())?),
        (Some(_), None) => return Err(Invalid::new(KEY, "is needed with a clientCertificate")),
        (None, Some(_)) => return Err(Invalid::new("tls.clientCertificate", "is needed with a clientKey")),
        (None, None) => return Ok(ClientIdentity(None)),
    };
    let key = PrivateKeyDer::from_pem_slice(key.as_bytes())
        .ok()
        .and_then(|key| PROVIDER.key_provider.load_private_key(key).ok());
    let problem = "must be a private key as PEM text, with no passphrase: RSA of 2,048 to 4,096 bits, \
                   P-256, P-384 or Ed25519";
    let key = key.ok_or_else(|| Invalid::new(KEY, problem))?;
    // rustls would make this check too, but refuses the version 1 certificates that `openssl x509 -req` makes.
    let certified =
        Certificate::from_der(&chain[0]).and_then(|it| it.tbs_certificate.subject_public_key_info.to_der());
    if key.public_key().as_deref() != certified.as_deref().ok() {
        return Err(Invalid::new(KEY, "is not the key of the first certificate in clientCertificate"));
    }
    Ok(ClientIdentity(Some(CertifiedKey::new(chain, key).into())))
}

fn own_authorities(tls: &Tls) -> Result<Vec<CertificateDer<'static>>, Invalid> {
    tls.ca.as_ref().map_or(Ok(Vec::new()), |pem| certificates("tls.ca", pem))
}

pub fn check_tls(tls: &Tls) -> Result<(), Invalid> {
    own_authorities(tls).and(client_identity(tls)).map(drop)
}

pub fn connector(tls: &Tls) -> Result<TlsConnector, Invalid> {
    let trusted = [SYSTEM.clone(), Trusted::new(own_authorities(tls)?)];
    let verifier =
        CertificateVerifier::new(trusted, tls.insecure, PROVIDER.signature_verification_algorithms);
    let mut config = ClientConfig::builder_with_provider(PROVIDER.clone())
        .with_safe_default_protocol_versions()
        .expect("ring has ciphers for the default versions")
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_client_cert_resolver(Arc::new(client_identity(tls)?));
    // An app that speaks only HTTP/2 then says so in the handshake.
    config.alpn_protocols = vec![b"http/1.1".into()];
    Ok(Arc::new(config).into())
}

pub async fn shake_hands(connector: &TlsConnector, host: &str, stream: TcpStream) -> Result<Wire, DialError> {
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
