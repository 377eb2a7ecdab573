//! How a destination's HTTPS connections are set up.

use std::sync::Arc;

use hookshelf_base::{Invalid, Secret};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SigningKey};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use x509_cert::Certificate;
use x509_cert::der::{Decode, Encode};

const LONGEST_PEM: usize = 64 << 10;

/// Certificates and the key are PEM text, of up to 64 KiB each.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Tls {
    /// Trusted for this destination alone, beside the system's authorities. It may be the app's own certificate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ca: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_certificate: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, format = Password)]
    pub client_key: Option<Secret>,
    /// Accept any certificate. Whoever is on the way can then read and respond to the deliveries.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub insecure: bool,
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

pub(super) fn private_key(field: &str, pem: &Secret) -> Result<Arc<dyn SigningKey>, Invalid> {
    let key = PrivateKeyDer::from_pem_slice(tidy(field, pem.expose())?.as_bytes()).ok();
    let problem = "must be a private key as PEM text, with no passphrase: RSA of 2,048 to 4,096 bits, P-256, P-384 or Ed25519";
    key.and_then(|key| rustls::crypto::ring::sign::any_supported_type(&key).ok())
        .ok_or_else(|| Invalid::new(field, problem))
}

impl Tls {
    pub fn check(&self) -> Result<(), Invalid> {
        self.authorities().and(self.client_identity()).map(drop)
    }

    pub fn authorities(&self) -> Result<Vec<CertificateDer<'static>>, Invalid> {
        self.ca.as_ref().map_or(Ok(Vec::new()), |pem| certificates("tls.ca", pem))
    }

    pub fn client_identity(&self) -> Result<Option<Arc<CertifiedKey>>, Invalid> {
        const KEY: &str = "tls.clientKey";
        let (chain, key) = match (&self.client_certificate, &self.client_key) {
            (Some(chain), Some(key)) => {
                (certificates("tls.clientCertificate", chain)?, private_key(KEY, key)?)
            }
            (Some(_), None) => return Err(Invalid::new(KEY, "is needed with a clientCertificate")),
            (None, Some(_)) => {
                return Err(Invalid::new("tls.clientCertificate", "is needed with a clientKey"));
            }
            (None, None) => return Ok(None),
        };

        // rustls would make this check too, but refuses the version 1 certificates that `openssl x509 -req` makes.
        let certified = Certificate::from_der(&chain[0])
            .and_then(|it| it.tbs_certificate.subject_public_key_info.to_der());
        if key.public_key().as_deref() != certified.as_deref().ok() {
            return Err(Invalid::new(KEY, "is not the key of the first certificate in clientCertificate"));
        }
        Ok(Some(CertifiedKey::new(chain, key).into()))
    }
}
