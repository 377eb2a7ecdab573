//! A scheme that a user describes, for the providers `hmac` and `token`.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Provider;
use super::key::{Algorithm, Encoding};
use super::scheme::{Proof, Scheme};
use super::source::Source;
use crate::base::{Invalid, check_header_name};

/// `hmac` signs the body, with SHA-256 in hex unless it says otherwise. `token` takes only the headers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct CustomScheme {
    /// The header that holds the signature or the token.
    pub header: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub algorithm: Option<Algorithm>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub encoding: Option<Encoding>,
    /// What stands before the signature, such as `sha256=`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prefix: Option<String>,
    /// The header whose value tells repeats of one event.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub event_id_header: Option<String>,
}

impl Provider {
    /// Whether the user must describe its scheme.
    pub fn is_custom(&self) -> bool {
        matches!(self.scheme.signature, Source::Header(""))
    }

    pub fn check_custom(&self, custom: Option<&CustomScheme>) -> Result<(), Invalid> {
        match (self.is_custom(), custom) {
            (true, Some(custom)) => custom.check(self.scheme.proof),
            (true, None) => {
                Err(Invalid::new("scheme", r#"is needed for this provider, as in {"header":"X-Signature"}"#))
            }
            (false, Some(_)) => {
                Err(Invalid::new("scheme", "is only for the providers hmac and token; clear it"))
            }
            (false, None) => Ok(()),
        }
    }
}

impl CustomScheme {
    fn check(&self, proof: Proof) -> Result<(), Invalid> {
        check_header_name("scheme.header", &self.header)?;
        if let Some(name) = &self.event_id_header {
            check_header_name("scheme.eventIdHeader", name)?;
            if name.eq_ignore_ascii_case(&self.header) {
                return Err(Invalid::new(
                    "scheme.eventIdHeader",
                    "must not be the header that holds the proof",
                ));
            }
        }
        if proof == Proof::Token
            && (self.algorithm.is_some() || self.encoding.is_some() || self.prefix.is_some())
        {
            return Err(Invalid::new(
                "scheme",
                "a token has no algorithm, encoding or prefix; put a prefix in the secret",
            ));
        }
        let prefix = self.prefix.as_deref().unwrap_or_default();
        if prefix.len() > 100 || prefix.starts_with(' ') || prefix.contains(char::is_control) {
            return Err(Invalid::new(
                "scheme.prefix",
                "must be one line of at most 100 bytes, with no space first",
            ));
        }
        Ok(())
    }

    pub(super) fn over<'a>(&'a self, base: Scheme<'a>) -> Scheme<'a> {
        Scheme {
            signature: Source::Header(&self.header),
            proof: self.algorithm.map_or(base.proof, Proof::Hmac),
            encoding: self.encoding.unwrap_or(base.encoding),
            ..base.prefixed(self.prefix.as_deref().unwrap_or_default())
        }
    }
}
