//! An endpoint: one URL that a provider calls, and the rules for what arrives there.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::response::check_response_headers;
use super::{
    AllowedAddresses, CustomResponse, EndpointId, EndpointKey, FixedResponse, Invalid, LARGEST_BODY,
    RetryPolicy, Secret, SigningAndHold, Time, check_range,
};
use crate::signature::{CustomScheme, Provider, Reply, SchemeSettings};

const MAX_NAME_CHARS: usize = 200;
const USUAL_BODY_LIMIT: usize = 1 << 20;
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
    /// Holds the scheme when it has fields that a `CustomScheme` lacks. At most one of `scheme` and this is set, and
    /// [`Self::whole_scheme`] returns that one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scheme_settings: Option<Box<SchemeSettings>>,
    /// The provider has not shown or sent its secret yet.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub awaiting_secret: bool,
    /// The secret came in a handshake, must be pasted back at the provider, and has not been shown yet.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub can_reveal_secret: bool,
    #[serde(skip_serializing_if = "AllowedAddresses::is_empty")]
    pub allowed_addresses: AllowedAddresses,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub allowed_origins: Vec<String>,
    pub response: Option<CustomResponse>,
    /// The headers that are sent with `response`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub response_headers: BTreeMap<String, String>,
    pub retry: RetryPolicy,
    pub max_body_bytes: Option<usize>,
    pub tolerance_seconds: Option<u32>,
    #[serde(with = "StoredDedupe")]
    pub dedupe: Dedupe,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expect_every_seconds: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retention_seconds: Option<u32>,
    /// Kept here while there is no `default` destination, which takes them over once there is.
    pub for_default: SigningAndHold,
}

/// What to do with an event id that was seen before.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Dedupe {
    Always,
    #[default]
    UnlessFailed,
    Off,
}

/// `always` was stored as the default, so it is read as the present default.
#[derive(Serialize, Deserialize)]
#[serde(remote = "Dedupe", rename_all = "kebab-case")]
enum StoredDedupe {
    #[serde(rename = "always-by-choice")]
    Always,
    #[serde(alias = "always")]
    UnlessFailed,
    Off,
}

/// The largest bodies that an endpoint keeps.
#[derive(Clone, Copy)]
pub struct BodyLimit {
    pub verified: usize,
    pub unverified: usize,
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
    /// Requests that got a response but were not stored, because `HOOKSHELF_MAX_UNVERIFIED_BYTES` was used up.
    /// Deleting all the endpoint's deliveries resets the count.
    pub dropped: i64,
}

impl Endpoint {
    /// Its id for metrics, alerts and monitors: the alias, if whoever knows the id can send to it or set its secret.
    pub fn label(&self) -> EndpointId {
        let is_guarded =
            self.settings.provider.is_some_and(|it| !(self.settings.awaiting_secret && it.learns_secret()));
        if is_guarded { self.id } else { self.id.alias() }
    }
}

impl EndpointSettings {
    pub fn fixed_response(&self) -> Option<FixedResponse> {
        let CustomResponse { status, content_type, body } = self.response.clone()?;
        let headers = Some(self.response_headers.clone()).filter(|headers| !headers.is_empty());
        Some(FixedResponse { status, content_type, body, headers })
    }

    pub(crate) fn set_fixed_response(&mut self, response: Option<FixedResponse>) {
        self.response_headers = response.as_ref().and_then(|it| it.headers.clone()).unwrap_or_default();
        self.response = response.map(|FixedResponse { status, content_type, body, .. }| CustomResponse {
            status,
            content_type,
            body,
        });
    }

    /// `of_server` is `HOOKSHELF_MAX_BODY_BYTES`. Unless the user has set a limit, a provider may send its largest
    /// bodies, and a stranger may not.
    pub fn body_limit(&self, of_server: Option<usize>) -> BodyLimit {
        let chosen = self.max_body_bytes.or(of_server);
        let verified =
            chosen.or(self.provider.map(|provider| provider.largest_body)).unwrap_or(USUAL_BODY_LIMIT);
        BodyLimit { verified, unverified: chosen.unwrap_or(USUAL_BODY_LIMIT) }
    }

    /// What `Access-Control-Allow-Origin` is for a page of this origin, if it may post here.
    pub fn allowed_origin(&self, origin: &[u8]) -> Option<&str> {
        self.allowed_origins
            .iter()
            .map(String::as_str)
            .find(|allowed| *allowed == "*" || allowed.as_bytes() == origin)
    }

    /// The response to an accepted request, if it is not the usual JSON.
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
        check_response_headers(&self.response_headers)?;
        self.check_verification()
    }

    /// Likely mistakes that do not stop the endpoint from being saved.
    pub fn warnings(&self, server_body_limit: Option<usize>) -> Vec<String> {
        let mut warnings = Vec::new();
        if let (Some(provider), Some(secret)) = (self.provider, &self.secret) {
            warnings.extend(provider.secret_warning(secret.expose()));
            let limit = self.body_limit(server_body_limit).verified;
            if provider.never_retries && limit < provider.largest_body {
                warnings.push(format!(
                    "{} sends bodies of up to 25 MB and does not retry, but this endpoint takes {limit} bytes. Unset \
                     maxBodyBytes and HOOKSHELF_MAX_BODY_BYTES so that none is lost.",
                    provider.name,
                ));
            }
        }
        warnings.extend(self.verification_warnings());
        if let Some(response) = self.response.as_ref().filter(|response| response.status >= 300) {
            warnings.push(format!(
                "Senders get {} for requests that were accepted; clear response to end that.",
                response.status
            ));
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
