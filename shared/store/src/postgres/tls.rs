//! Checks a server's certificate as far as `sslmode` asks.

use std::sync::Arc;

use hookshelf_base::handshake::{verify_tls12_signature, verify_tls13_signature};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::WebPkiSupportedAlgorithms;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::{Result, StoreError};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Check {
    Nothing,
    Authority,
    AuthorityAndName,
}

#[derive(Debug)]
struct Verifier {
    check: Check,
    trusted: Vec<CertificateDer<'static>>,
    roots: RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
}

fn unreadable(parameter: &str, path: &str, cause: impl std::fmt::Display) -> StoreError {
    StoreError::Other(format!("cannot read {parameter} {path}: {cause}"))
}

fn certificates(parameter: &str, path: &str) -> Result<Vec<CertificateDer<'static>>> {
    match CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(found) if found.is_empty() => Err(unreadable(parameter, path, "it holds no PEM certificate")),
        found => found.map_err(|error| unreadable(parameter, path, error)),
    }
}

/// The three paths are those of `sslrootcert`, `sslcert` and `sslkey`.
#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but needs only a C compiler")]
pub(crate) fn connector(
    check: Check,
    roots: Option<&str>,
    certificate: Option<&str>,
    key: Option<&str>,
) -> Result<MakeRustlsConnect> {
    let trusted = match roots.filter(|path| *path != "system") {
        Some(path) => certificates("sslrootcert", path)?,
        None if check == Check::Nothing => Vec::new(),
        None => rustls_native_certs::load_native_certs().certs,
    };
    let (provider, mut roots) = (rustls::crypto::ring::default_provider(), RootCertStore::empty());
    roots.add_parsable_certificates(trusted.iter().cloned());
    let verifier = Verifier { check, trusted, roots, algorithms: provider.signature_verification_algorithms };
    let builder = ClientConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()
        .map_err(|error| StoreError::Other(error.to_string()))?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let mut config = match (certificate, key) {
        (None, None) => builder.with_no_client_auth(),
        (Some(certificate), Some(path)) => {
            let key =
                PrivateKeyDer::from_pem_file(path).map_err(|error| unreadable("sslkey", path, error))?;
            let chain = certificates("sslcert", certificate)?;
            builder.with_client_auth_cert(chain, key).map_err(|error| unreadable("sslkey", path, error))?
        }
        _ => return Err(StoreError::Other("a client certificate needs both sslcert and sslkey".into())),
    };
    config.alpn_protocols = vec![b"postgresql".into()];
    Ok(MakeRustlsConnect::new(config))
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let is_enough = self.check == Check::Authority && self.trusted.contains(certificate);
        if self.check != Check::Nothing && !is_enough {
            let parsed = ParsedCertificate::try_from(certificate)
                .map_err(|_| rustls::CertificateError::BadEncoding)?;
            // A self-signed certificate is commonly marked as an authority, which no chain may end in.
            if !self.trusted.contains(certificate) {
                verify_server_cert_signed_by_trust_anchor(
                    &parsed,
                    &self.roots,
                    intermediates,
                    now,
                    self.algorithms.all,
                )?;
            }
            if self.check == Check::AuthorityAndName {
                verify_server_name(&parsed, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    /// Checked whatever `sslmode` is: channel binding rests on the server's holding this key.
    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
