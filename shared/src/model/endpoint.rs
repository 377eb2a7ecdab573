//! An endpoint: one URL that a provider calls, and the rules for what arrives there.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    CustomResponse, EndpointId, EndpointKey, Invalid, LARGEST_BODY, RetryPolicy, Secret, Shorthand, Signing,
    Time, check_range,
};
use crate::signature::{CustomScheme, Provider, Reply, Verifier};

const MAX_NAME_CHARS: usize = 200;
const MAX_SECRET_BYTES: usize = 4096;
const YEAR_SECONDS: u32 = 366 * 24 * 60 * 60;

#[derive(Clone, Debug)]
pub struct Endpoint {
    pub key: EndpointKey,
    pub id: EndpointId,
    /// Goes up with each change of settings.
    pub revision: i64,
    pub created_at: Time,
    pub settings: EndpointSettings,
    /// Set if this release cannot read its stored settings; it says why. `settings` then has only the name.
    pub set_aside: Option<String>,
}

/// Serializes as the store's format, secrets included: never put it in a reply.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct EndpointSettings {
    pub name: String,
    pub provider: Option<&'static Provider>,
    #[serde(serialize_with = "Secret::store")]
    pub secret: Option<Secret>,
    #[serde(serialize_with = "Secret::store")]
    pub previous_secret: Option<Secret>,
    #[serde(serialize_with = "Secret::store")]
    pub verify_token: Option<Secret>,
    pub scheme: Option<CustomScheme>,
    pub response: Option<CustomResponse>,
    pub retry: RetryPolicy,
    pub max_body_bytes: Option<usize>,
    pub tolerance_seconds: Option<u32>,
    pub dedupe: Dedupe,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expect_every_seconds: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retention_seconds: Option<u32>,
    /// Kept here while there is no `default` destination, which takes them over once there is.
    pub for_default: Shorthand,
}

/// What to do with an event id that was seen before.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Dedupe {
    #[default]
    Always,
    UnlessFailed,
    Off,
}

/// An endpoint's stored deliveries by status.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Counts {
    pub captured: i64,
    pub pending: i64,
    pub duplicate: i64,
    pub delivered: i64,
    pub failed: i64,
    pub dead: i64,
    /// Those among the failed and the dead that have not been replayed.
    pub unresolved: i64,
    /// Those among the captured whose sender got an error, and that have not been recovered.
    pub refused: i64,
    /// Requests that were answered and not stored, past `HOOKSHELF_MAX_UNVERIFIED_BYTES`, since the deliveries were
    /// last deleted.
    pub dropped: i64,
}

impl EndpointSettings {
    pub fn verifier(&self) -> Option<Verifier<'_>> {
        let verifier = Verifier::new(self.provider?, self.secret.as_ref()?.expose());
        Some(Verifier {
            previous_secret: self.previous_secret.as_ref().map(Secret::expose),
            verify_token: self.verify_token.as_ref().map(Secret::expose),
            custom: self.scheme.as_ref(),
            tolerance_seconds: self.tolerance_seconds,
            ..verifier
        })
    }

    /// The answer to an accepted request, if it is not the usual JSON.
    pub fn reply(&self) -> Option<Reply> {
        self.response.as_ref().map(CustomResponse::reply).or_else(|| self.provider?.reply())
    }

    pub fn check(&self) -> Result<(), Invalid> {
        check_name(&self.name)?;
        self.retry.check()?;
        check_range("maxBodyBytes", self.max_body_bytes, 1..=LARGEST_BODY)?;
        check_range("expectEverySeconds", self.expect_every_seconds, 1..=YEAR_SECONDS)?;
        check_range("retentionSeconds", self.retention_seconds, 1..=100 * YEAR_SECONDS)?;
        self.response.as_ref().map_or(Ok(()), CustomResponse::check)?;
        self.check_verification()
    }

    pub fn check_signing(&self, signing: Option<Signing>) -> Result<(), Invalid> {
        if signing == Some(Signing::Refresh) && !self.verifier().is_some_and(|verifier| verifier.can_resign())
        {
            let problem =
                "refresh needs a provider that signs the content with a shared secret; use original";
            return Err(Invalid::new("signing", problem));
        }
        Ok(())
    }

    pub fn check_verification(&self) -> Result<(), Invalid> {
        if self
            .verify_token
            .as_ref()
            .is_some_and(|token| !(1..=MAX_SECRET_BYTES).contains(&token.expose().len()))
        {
            return Err(Invalid::new("verifyToken", format!("must be 1 to {MAX_SECRET_BYTES} bytes long")));
        }
        match (self.provider, &self.secret) {
            (Some(provider), Some(secret)) => {
                check_secret("secret", provider, secret)?;
                self.previous_secret
                    .as_ref()
                    .map_or(Ok(()), |old| check_secret("previousSecret", provider, old))?;
                provider.check_custom(self.scheme.as_ref())
            }
            (None, None) if self.previous_secret.is_some() => {
                Err(Invalid::new("previousSecret", "needs a provider and a secret"))
            }
            (None, None) if self.scheme.is_some() => {
                Err(Invalid::new("scheme", "needs the provider hmac or token"))
            }
            (Some(provider), None) => Err(Invalid::new(
                "secret",
                format!("is needed with a provider; to verify nothing, clear both. {}", provider.secret_hint),
            )),
            (None, Some(_)) => {
                Err(Invalid::new("provider", "is needed with a secret; to verify nothing, clear both"))
            }
            (None, None) => Ok(()),
        }
    }

    /// Likely mistakes that do not stop the endpoint from being saved.
    pub fn warnings(&self, default_body_limit: usize) -> Vec<String> {
        let mut warnings = Vec::new();
        if let (Some(provider), Some(secret)) = (self.provider, &self.secret) {
            warnings.extend(provider.secret_warning(secret.expose()));
            let limit = self.max_body_bytes.unwrap_or(default_body_limit);
            if let Some(largest) = provider.largest_body.filter(|largest| *largest > limit) {
                warnings.push(format!(
                    "{} sends bodies of up to {} MB and does not retry, but this endpoint takes {limit} bytes. \
                     Set maxBodyBytes to 26214400 so that none is lost.",
                    provider.name,
                    largest / 1_000_000,
                ));
            }
        }
        match (self.provider.is_some_and(|provider| provider.id == "meta"), &self.verify_token) {
            (true, None) => warnings.push("Meta's handshake is refused until verifyToken is set.".into()),
            (false, Some(_)) => {
                warnings.push("verifyToken has no effect: only Meta's handshake has one.".into())
            }
            _ => {}
        }
        if let Some(response) = self.response.as_ref().filter(|response| response.status >= 300) {
            warnings.push(format!(
                "Senders get {} for requests that were accepted; clear response to end that.",
                response.status
            ));
        }
        if self.tolerance_seconds.is_some() && !self.provider.is_some_and(Provider::signs_time) {
            warnings.push("toleranceSeconds has no effect: this endpoint checks no signed time.".into());
        }
        warnings
    }
}

pub(super) fn check_name(name: &str) -> Result<(), Invalid> {
    if name.is_empty() || name.chars().count() > MAX_NAME_CHARS || name.contains(char::is_control) {
        return Err(Invalid::new("name", format!("give one line of 1 to {MAX_NAME_CHARS} characters")));
    }
    Ok(())
}

pub(super) fn check_secret(field: &str, provider: &Provider, secret: &Secret) -> Result<(), Invalid> {
    let secret = secret.expose();
    if secret.len() > MAX_SECRET_BYTES {
        return Err(Invalid::new(field, format!("must be at most {MAX_SECRET_BYTES} bytes long")));
    }
    provider
        .check_secret(secret)
        .map_err(|problem| Invalid::new(field, format!("{problem}. {}", provider.secret_hint)))
}
