//! A destination: an app that an endpoint's deliveries go to.

use serde::{Deserialize, Serialize};

use super::endpoint::check_secret;
use super::{DestinationId, DestinationUrl, EndpointKey, EndpointSettings, Invalid, Secret, Signing};
use crate::signature::Verifier;

/// The name of the destination that `forwardUrl` stands for.
pub const DEFAULT_DESTINATION: &str = "default";

#[derive(Clone, Debug)]
pub struct Destination {
    pub id: DestinationId,
    pub endpoint: EndpointKey,
    /// `None` for the URL of a one-off replay, which gets nothing else and is not listed.
    pub name: Option<String>,
    pub deleted: bool,
    /// How many of its forwards are pending.
    pub pending: i64,
    pub settings: DestinationSettings,
}

/// Serializes as the store's format, secrets included: never put it in a reply.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DestinationSettings {
    #[serde(serialize_with = "DestinationUrl::store")]
    pub url: DestinationUrl,
    #[serde(flatten)]
    pub shorthand: Shorthand,
}

/// The settings of a destination that its endpoint offers too, for the one named `default`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Shorthand {
    pub signing: Signing,
    #[serde(serialize_with = "Secret::store")]
    pub signing_secret: Option<Secret>,
}

impl Shorthand {
    pub fn check(&self, endpoint: &EndpointSettings) -> Result<(), Invalid> {
        endpoint.check_signing(Some(self.signing))?;
        let (Some(secret), Some(provider)) = (&self.signing_secret, endpoint.provider) else { return Ok(()) };
        check_secret("signingSecret", provider, secret)?;
        if self.signing == Signing::Refresh
            && !self.signer(endpoint).is_some_and(|signer| signer.can_resign())
        {
            return Err(Invalid::new("signingSecret", "must be a shared secret, not a public key"));
        }
        Ok(())
    }

    /// What makes new signatures for this destination.
    pub fn signer<'a>(&'a self, endpoint: &'a EndpointSettings) -> Option<Verifier<'a>> {
        let verifier = endpoint.verifier().filter(Verifier::can_resign)?;
        Some(Verifier {
            secret: self.signing_secret.as_ref().map_or(verifier.secret, Secret::expose),
            ..verifier
        })
    }
}

impl DestinationSettings {
    pub fn new(url: DestinationUrl) -> Self {
        Self { url, shorthand: Shorthand::default() }
    }
}

impl Destination {
    pub fn is_default(&self) -> bool {
        self.name.as_deref() == Some(DEFAULT_DESTINATION)
    }
}
