//! The certificate with which a receiver serves HTTPS, and what keeps it current.

mod acme;
mod authority;
mod files;

use std::sync::Arc;
use std::time::Duration;

use actix_web::rt;
use actix_web::web::Data;
use hookshelf_base::Time;
use hookshelf_core::api::CertificateStatus;
use hookshelf_core::model::{Alert, AlertKind};
use hookshelf_process::clock;
use hookshelf_process::settings::CertificateSource;
use parking_lot::{RwLock, RwLockReadGuard};
use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio_rustls::TlsAcceptor;
use x509_cert::der::Decode;

use crate::state::State;

/// The protocol by which an authority asks for the answer to its challenge.
const CHALLENGE_PROTOCOL: &[u8] = b"acme-tls/1";
/// How often a receiver looks for another certificate.
const ROUND: Duration = Duration::from_secs(1);
/// The alert comes this long before the end, or when a sixth of the certificate's life is left, if that is later.
const LONGEST_NOTICE: Duration = Duration::from_secs(14 * 24 * 60 * 60);

#[derive(Debug, Default)]
pub(crate) struct Certificates(RwLock<Served>);

#[derive(Debug, Default)]
struct Served {
    certificate: Option<Certificate>,
    challenge: Option<Arc<CertifiedKey>>,
    /// Why there is no newer certificate, and since when.
    trouble: Option<(String, Time)>,
    next_try_at: Option<Time>,
}

#[derive(Clone, Debug)]
struct Certificate {
    key: Arc<CertifiedKey>,
    starts_at: Time,
    expires_at: Time,
}

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but needs only a C compiler")]
fn provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

impl Certificate {
    fn from_pem(chain: &[u8], key: &[u8]) -> Result<Self, String> {
        let chain: Vec<_> = CertificateDer::pem_slice_iter(chain)
            .collect::<Result<_, _>>()
            .or(Err("the chain is not whole PEM text"))?;
        let leaf = chain
            .first()
            .and_then(|leaf| x509_cert::Certificate::from_der(leaf).ok())
            .ok_or("there is no certificate as PEM text")?;
        let validity = leaf.tbs_certificate.validity;
        let [starts_at, expires_at] =
            [validity.not_before, validity.not_after].map(|time| Time(0) + time.to_unix_duration());
        let key = PrivateKeyDer::from_pem_slice(key)
            .or(Err("there is no private key as PEM text, without a passphrase"))?;
        let key = CertifiedKey::from_der(chain, key, &provider())
            .map_err(|error| format!("the key does not go with the first certificate ({error})"))?;
        Ok(Self { key: key.into(), starts_at, expires_at })
    }

    fn life(&self) -> Duration {
        self.expires_at.since(self.starts_at)
    }
}

/// Loads the certificate that there is, and keeps it current from then on. The error is why the user's own cannot be used.
pub(crate) async fn start(
    state: &Data<State>,
    certificates: &Arc<Certificates>,
    source: CertificateSource,
) -> Result<TlsAcceptor, String> {
    match source {
        CertificateSource::Files { certificate, key } => {
            let mut files = files::Files::new(certificates.clone(), [certificate, key]);
            files.load()?;
            rt::spawn(files.follow());
        }
        CertificateSource::Acme { domain, directory } => {
            acme::start(state, certificates, domain, directory).await
        }
    }
    let mut config = ServerConfig::builder_with_provider(provider().into())
        .with_safe_default_protocol_versions()
        .map_err(|error| error.to_string())?
        .with_no_client_auth()
        .with_cert_resolver(certificates.clone());
    config.alpn_protocols = vec![b"http/1.1".into(), b"http/1.0".into(), CHALLENGE_PROTOCOL.into()];
    Ok(Arc::new(config).into())
}

impl Certificates {
    fn served(&self) -> RwLockReadGuard<'_, Served> {
        self.0.read()
    }

    fn change(&self, change: impl FnOnce(&mut Served)) {
        change(&mut self.0.write());
    }

    fn serve(&self, certificate: Certificate) {
        self.change(|served| {
            if served.certificate.as_ref().is_none_or(|old| old.key.cert != certificate.key.cert) {
                log::info!("HTTPS has a certificate until {}", certificate.expires_at);
            }
            served.certificate = Some(certificate);
        });
    }

    fn note_trouble(&self, error: Option<String>, next_try_at: Option<Time>) {
        self.change(|served| {
            let (before, since) = served.trouble.take().unzip();
            if let Some(error) = error.as_ref().filter(|_| error != before) {
                log::warn!("there is no new certificate: {error}");
            }
            served.trouble = error.map(|error| (error, since.unwrap_or_else(clock::now)));
            served.next_try_at = next_try_at;
        });
    }

    pub(crate) fn status(&self) -> CertificateStatus {
        let Served { certificate, trouble, next_try_at, .. } = &*self.served();
        let waiting =
            certificate.is_none().then(|| "The certificate authority has not responded yet.".into());
        CertificateStatus {
            expires_at: certificate.as_ref().map(|it| it.expires_at),
            error: trouble.as_ref().map(|(error, _)| error.clone()).or(waiting),
            next_try_at: *next_try_at,
        }
    }

    pub(crate) fn alert(&self) -> Option<Alert> {
        let (Served { certificate, trouble, .. }, now) = (&*self.served(), clock::now());
        let (text, since) = match certificate {
            None => ("There is no certificate, so nothing arrives over HTTPS.".into(), trouble.as_ref()?.1),
            Some(it) if it.expires_at <= now => {
                ("The certificate has expired, so nothing arrives over HTTPS.".into(), it.expires_at)
            }
            Some(it) => {
                let since =
                    Some(it.expires_at - LONGEST_NOTICE.min(it.life() / 6)).filter(|since| *since <= now)?;
                (format!("The certificate expires at {}.", it.expires_at), since)
            }
        };
        let text = format!(
            "{text} {}",
            if trouble.is_some() { "`hookshelf status` says why." } else { "Renew it." }
        );
        Some(Alert {
            kind: AlertKind::Certificate,
            endpoint_id: None,
            destination_id: None,
            since,
            count: 0,
            text,
        })
    }
}

impl ResolvesServerCert for Certificates {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let served = self.served();
        if hello.alpn().is_some_and(|mut protocols| protocols.any(|it| it == CHALLENGE_PROTOCOL)) {
            served.challenge.clone()
        } else {
            served.certificate.as_ref().map(|certificate| certificate.key.clone())
        }
    }
}
