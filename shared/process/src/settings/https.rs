//! The settings with which a receiver serves HTTPS itself.

use std::path::PathBuf;

use url::{Host, Url};

use super::variables::Variables;
use super::{Address, HOST, SettingError, parse_host, parse_public_url};

const LETS_ENCRYPT: &str = "https://acme-v02.api.letsencrypt.org/directory";
const USUAL_PORT: u16 = 443;

#[derive(Clone, Debug)]
pub struct Https {
    /// `None` stands for all addresses.
    pub host: Option<String>,
    pub port: u16,
    pub source: CertificateSource,
    pub(super) public_url: Option<String>,
}

#[derive(Clone, Debug)]
pub enum CertificateSource {
    Acme { domain: String, directory: String },
    Files { certificate: PathBuf, key: PathBuf },
}

/// Takes a name as people copy it from a browser too, with `https://` or a final slash.
fn parse_domain(text: &str) -> Option<String> {
    let url = Url::parse(&format!("https://{}", text.strip_prefix("https://").unwrap_or(text))).ok()?;
    let Some(Host::Domain(name)) = url.host().filter(|host| url.as_str() == format!("https://{host}/"))
    else {
        return None;
    };
    parse_host(name.trim_end_matches('.'))
}

pub(super) fn read(
    variables: &mut Variables,
    warnings: &mut Vec<String>,
) -> Result<Option<Https>, SettingError> {
    let domain = variables.parsed(
        "DOMAIN",
        "one host name, such as hooks.example.com, without a port or a path",
        parse_domain,
    )?;
    let host = variables.parsed("HTTPS_HOST", HOST, parse_host)?;
    let port = variables.number("HTTPS_PORT", 1..=u16::MAX)?;
    let directory = variables.parsed("ACME_DIRECTORY", "the URL of an ACME directory", parse_public_url)?;
    let source = match (variables.path("TLS_CERT_FILE")?, variables.path("TLS_KEY_FILE")?, domain.clone()) {
        (Some(certificate), Some(key), _) => {
            warnings.extend(directory.map(|_| {
                "HOOKSHELF_ACME_DIRECTORY is not used, since HOOKSHELF_TLS_CERT_FILE is set".into()
            }));
            CertificateSource::Files { certificate, key }
        }
        (Some(_), None, _) => {
            return Err(SettingError::new("TLS_KEY_FILE", "set along with HOOKSHELF_TLS_CERT_FILE"));
        }
        (None, Some(_), _) => {
            return Err(SettingError::new("TLS_CERT_FILE", "set along with HOOKSHELF_TLS_KEY_FILE"));
        }
        (None, None, Some(domain)) => {
            CertificateSource::Acme { domain, directory: directory.unwrap_or(LETS_ENCRYPT.into()) }
        }
        (None, None, None) => {
            if host.is_some() || port.is_some() || directory.is_some() {
                warnings.push("there is no HTTPS without HOOKSHELF_DOMAIN or HOOKSHELF_TLS_CERT_FILE".into());
            }
            return Ok(None);
        }
    };
    let port = port.unwrap_or(USUAL_PORT);
    // Let's Encrypt calls only the usual port, so that one must lead here.
    let is_usual = port == USUAL_PORT
        || matches!(&source, CertificateSource::Acme { directory, .. } if directory == LETS_ENCRYPT);
    let authority = domain.map(|host| if is_usual { host } else { Address { host, port }.to_string() });
    Ok(Some(Https {
        host,
        port,
        source,
        public_url: authority.map(|authority| format!("https://{authority}")),
    }))
}
