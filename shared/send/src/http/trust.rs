//! Decides whether an app's certificate is good. Beyond the web's rules, it takes what curl takes from a private app:
//! a certificate that was itself given as trusted, and a name that is only in the subject.

use std::sync::Arc;

use hookshelf_base::handshake::{verify_tls12_signature, verify_tls13_signature};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::WebPkiSupportedAlgorithms;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use x509_cert::der::Decode;
use x509_cert::der::oid::db::rfc4519::COMMON_NAME;
use x509_cert::der::oid::db::rfc5280::ID_CE_SUBJECT_ALT_NAME;
use x509_cert::{Certificate, TbsCertificate};

#[derive(Debug)]
pub(super) struct CertificateVerifier {
    /// The system's, and the destination's own.
    trusted: [Arc<Trusted>; 2],
    is_insecure: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

#[derive(Debug)]
pub(super) struct Trusted {
    certificates: Vec<CertificateDer<'static>>,
    roots: RootCertStore,
}

impl Trusted {
    pub(super) fn new(certificates: Vec<CertificateDer<'static>>) -> Arc<Self> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates.iter().cloned());
        Arc::new(Self { certificates, roots })
    }
}

fn fields_of(certificate: &CertificateDer<'_>) -> Result<TbsCertificate, Error> {
    Ok(Certificate::from_der(certificate).map_err(|_| CertificateError::BadEncoding)?.tbs_certificate)
}

fn check_dates(fields: &TbsCertificate, now: UnixTime) -> Result<(), Error> {
    let [start, end] =
        [fields.validity.not_before, fields.validity.not_after].map(|it| it.to_unix_duration().as_secs());
    match now.as_secs() {
        now if now < start => Err(CertificateError::NotValidYet.into()),
        now if now > end => Err(CertificateError::Expired.into()),
        _ => Ok(()),
    }
}

/// The subject counts only in a certificate that lists no names.
fn has_name_in_subject(fields: &TbsCertificate, name: &ServerName<'_>) -> bool {
    let mut attributes = fields.subject.0.iter().flat_map(|part| part.0.iter());
    !fields.extensions.iter().flatten().any(|extension| extension.extn_id == ID_CE_SUBJECT_ALT_NAME)
        && attributes.any(|it| {
            it.oid == COMMON_NAME && it.value.value().eq_ignore_ascii_case(name.to_str().as_bytes())
        })
}

impl CertificateVerifier {
    pub(super) fn new(
        trusted: [Arc<Trusted>; 2],
        is_insecure: bool,
        algorithms: WebPkiSupportedAlgorithms,
    ) -> Self {
        Self { trusted, is_insecure, algorithms }
    }
}

impl ServerCertVerifier for CertificateVerifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if self.is_insecure {
            return Ok(ServerCertVerified::assertion());
        }
        let is_pinned = self.trusted.iter().any(|trusted| trusted.certificates.contains(certificate));
        let Ok(parsed) = ParsedCertificate::try_from(certificate) else {
            // No chain can be built from a certificate of version 1, but one that is itself trusted needs none.
            let fields =
                Some(fields_of(certificate)?).filter(|fields| is_pinned && has_name_in_subject(fields, name));
            return check_dates(&fields.ok_or(CertificateError::BadEncoding)?, now)
                .map(|()| ServerCertVerified::assertion());
        };
        let [system, own] = &self.trusted;
        let chains_to = |trusted: &Trusted| {
            verify_server_cert_signed_by_trust_anchor(
                &parsed,
                &trusted.roots,
                intermediates,
                now,
                self.algorithms.all,
            )
        };
        let is_private = if is_pinned {
            check_dates(&fields_of(certificate)?, now).map(|()| true)?
        } else {
            chains_to(own).map(|()| true).or_else(|_| chains_to(system).map(|()| false))?
        };
        match verify_server_name(&parsed, name) {
            Err(_) if is_private && has_name_in_subject(&fields_of(certificate)?, name) => {}
            result => result?,
        }
        Ok(ServerCertVerified::assertion())
    }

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
